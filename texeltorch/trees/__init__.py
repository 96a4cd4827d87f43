"""Batches of trees as tensors: belief propagation, Gaussians and subtree matching."""
