"""Scores, and the two papers' protocols."""
