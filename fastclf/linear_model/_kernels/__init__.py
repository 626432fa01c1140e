"""Kernels that fit logistic regression."""
