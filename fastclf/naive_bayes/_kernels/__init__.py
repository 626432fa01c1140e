"""Kernels that count features by class and add up log probabilities."""
