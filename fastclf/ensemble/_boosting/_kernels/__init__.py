"""Compiled loops of gradient boosting."""
