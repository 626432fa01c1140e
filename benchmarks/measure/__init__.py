"""The measurements. Each takes a cell and returns its figures: none, if it cannot be run."""
