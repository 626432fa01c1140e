"""Model files: arrays plus JSON, with no pickle."""

from fastclf._storage.archive import load, save

__all__ = ["load", "save"]
