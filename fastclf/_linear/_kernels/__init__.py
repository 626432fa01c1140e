"""Kernels that apply a linear model."""
