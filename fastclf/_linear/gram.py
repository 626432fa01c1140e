"""Wide data: under an L2 penalty the optimum is a combination of the rows.

With X X' = L L', the coefficients X' a score the rows as L' a does for the rows of L, and have
the same length. So the square matrix L takes the place of X.
"""

import numpy as np
from numpy.typing import DTypeLike

from fastclf._compute import blas, tile
from fastclf._compute.simd import aligned_empty, lanes, round_up
from fastclf._compute.threads import reduce_rows, thread_count
from fastclf._data import Dense
from fastclf._linear._kernels import gram
from fastclf._linear.dense import PRODUCT_NS
from fastclf._linear.dual import combine_rows
from fastclf._linear.samples import Model, Samples

# By item size: a bound on the rounding of the products, relative to a row's squared length.
_JITTER = {4: 3e-7, 8: 1e-12}


class RowSpan:
    """`samples` has the rows of L. It is None if the products' range or rounding allow no L."""

    def __init__(self, samples: Samples, may_shift: bool, dtype: DTypeLike) -> None:
        self._X = X = samples.X.to_array()
        self._n_threads, self._origin = thread_count(samples.n_jobs), X[0] * may_shift
        n_rows, width = len(X), tile.TILE_VECTORS * lanes(np.dtype(dtype))
        padded = round_up(n_rows, width)
        products = reduce_rows(
            lambda *rest: gram.accumulate(X, self._origin, *rest),
            X.shape[1],
            n_rows * n_rows * PRODUCT_NS / 2,
            (n_rows + tile.TILE_ROWS, padded),
            samples.n_jobs,
            multiple=gram.SLAB,
            scratch=lambda: aligned_empty((padded // width, gram.SLAB, width), dtype),
        )[:n_rows, :n_rows]
        squares, self.samples = products.diagonal().copy(), None
        if not 1e-20 < squares.max() < 1e30:
            return
        self._jitter = _JITTER[np.dtype(dtype).itemsize] * np.maximum(squares, squares.mean())
        np.fill_diagonal(products, squares + self._jitter)
        self._lower, n_good = blas.cholesky(products, self._n_threads)
        if n_good == n_rows:
            self.samples = samples._replace(X=Dense(np.ascontiguousarray(self._lower)), names=None)

    def lift(self, model: Model) -> tuple[Model, float]:
        """The model for X, and how far its scores may lie from those that were fitted."""
        shares = np.array(
            [blas.cho_solve(self._lower, row) for row in blas.matmul(model.coef, self._lower.T)]
        )
        if len(shares) == 1:
            rows = np.arange(len(self._X))
            coef = combine_rows(Dense(self._X), rows, shares[0], self._n_threads)[None]
        else:
            coef = blas.matmul(shares, self._X, self._n_threads)
        coef -= shares.sum(1)[:, None] * self._origin
        intercept = model.intercept - np.einsum("kj,j->k", coef, self._origin)
        return Model(coef, intercept), float(abs(shares * self._jitter).max())
