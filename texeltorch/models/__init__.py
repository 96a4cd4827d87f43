"""A learned model: making it, using it, and opening old files of it."""
