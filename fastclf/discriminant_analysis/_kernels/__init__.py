"""Kernels of discriminant analysis."""
