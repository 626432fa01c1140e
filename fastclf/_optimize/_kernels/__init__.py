"""The vector and matrix arithmetic of the minimisers."""
