"""Kernels for distances, neighbour searches and votes."""
