"""Kernels for covariance matrices."""
