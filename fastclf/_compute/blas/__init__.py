"""Dense linear algebra for Python to call, in place of BLAS and LAPACK.

Theirs round differently on each thread count, and their count is a setting of the whole process,
which a library cannot borrow safely while other threads run. These routines give the same bits on
any number of threads, and stop on Ctrl-C.
"""

from fastclf._compute.blas.orthogonal import eigh, qr, qr_triangle
from fastclf._compute.blas.products import add_product, dot, gram, matmul
from fastclf._compute.blas.triangular import cho_solve, cholesky, invert_lower, solve_lower

__all__ = [
    "add_product",
    "cho_solve",
    "cholesky",
    "dot",
    "eigh",
    "gram",
    "invert_lower",
    "matmul",
    "qr",
    "qr_triangle",
    "solve_lower",
]
