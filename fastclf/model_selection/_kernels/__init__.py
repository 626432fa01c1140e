"""Compiled loops of `TablePreparer`."""
