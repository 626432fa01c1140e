"""Tiny fits and predictions that between them reach the kernels of each family."""
