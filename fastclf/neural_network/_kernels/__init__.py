"""Compiled forward and backward passes."""
