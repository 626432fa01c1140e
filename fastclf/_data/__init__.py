"""Feature matrices as kernels see them: `Dense` or `Csr` rows."""

from fastclf._data.rows import Csr, Dense, Rows

__all__ = ["Csr", "Dense", "Rows"]
