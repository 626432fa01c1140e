"""Compiled loops of the support vector classifier."""
