"""Wide data: under an L2 penalty the optimum is a combination of the rows.

With X X' = L L', the coefficients X' a score the rows as L' a does for the rows of L, and have
the same length. So the square matrix L takes the place of X.
"""

import functools
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from fastclf._compute import Array, blas, tile
from fastclf._compute.simd import aligned_empty, lanes, round_up
from fastclf._compute.threads import map_rows, reduce_rows, thread_count
from fastclf._data import Dense
from fastclf._data.rows import contiguous
from fastclf._linear._kernels import gram
from fastclf._linear.dense import PRODUCT_NS
from fastclf._linear.samples import Model, Samples

# By item size: a bound on the rounding of the products, relative to a row's squared length.
_JITTER = {4: 3e-7, 8: 1e-12}
_LEAST_BLENDED = 4096  # columns: the processor fetches only long runs of a row ahead


def row_products(samples: Samples, origin: Array, dtype: DTypeLike = np.float64) -> Array:
    """The lower half of (X - origin) (X - origin)', multiplied in `dtype`."""
    X, width = samples.values, tile.TILE_VECTORS * lanes(np.dtype(dtype))
    n_rows, padded = len(X), round_up(len(X), width)
    return reduce_rows(
        functools.partial(gram.accumulate, X, origin),
        X.shape[1],
        n_rows * n_rows * PRODUCT_NS / 2,
        (n_rows + tile.TILE_ROWS, padded),
        samples.n_jobs,
        multiple=gram.SLAB,
        scratch=lambda: aligned_empty((padded // width, gram.SLAB, width), dtype),
    )[:n_rows, :n_rows]


def blend_rows(samples: Samples, origin: Array, shares: Array) -> Array:
    """shares @ (X - origin), so that an offset costs no digits."""
    out = np.zeros((len(shares), len(origin)))
    add = functools.partial(gram.blend, samples.values, origin, contiguous(shares), out)
    map_rows(add, len(origin), 0.3 * shares.size, samples.n_jobs, least=_LEAST_BLENDED)
    return out


class RowSpan:
    """`samples` has the rows of L. It is None if the products' range or rounding allow no L."""

    def __init__(self, samples: Samples, may_shift: bool, dtype: DTypeLike) -> None:
        self._given, self._origin = samples, samples.values[0].astype(np.float64) * may_shift
        products = row_products(samples, self._origin, dtype)
        squares, self.samples = products.diagonal().copy(), None
        if not 1e-20 < squares.max() < 1e30:
            return
        self._jitter = _JITTER[np.dtype(dtype).itemsize] * np.maximum(squares, squares.mean())
        np.fill_diagonal(products, squares + self._jitter)
        self._lower, n_good = blas.cholesky(products, thread_count(samples.n_jobs))
        if n_good == len(products):
            self.samples = replace(samples, X=Dense(contiguous(self._lower)), names=None)

    def lift(self, model: Model) -> tuple[Model, float]:
        """The model for X, and how far its scores may lie from those that were fitted."""
        scores = blas.matmul(model.coef, self._lower.T)
        shares = np.array([blas.cho_solve(self._lower, row) for row in scores])
        coef = blend_rows(self._given, self._origin, shares)
        intercept = model.intercept - np.einsum("kj,j->k", coef, self._origin)
        return Model(coef, intercept), float(abs(shares * self._jitter).max())
