"""Minimisers of smooth functions, which know nothing of rows or losses."""
