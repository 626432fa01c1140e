"""Kernels for the moments and the densities of Gaussian classes."""
