"""Gradient boosting on binned columns."""
