"""Weights and data laid out as the kernels read them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from fastclf._compute import Array, simd
from fastclf._compute.simd import round_up
from fastclf._data import Csr, Rows
from fastclf.neural_network._kernels import layout
from fastclf.neural_network._kernels.layout import LINE_BYTES, STRIP_ROWS, Inputs, Layer, Network

ACTIVATIONS = {
    "identity": layout.IDENTITY,
    "logistic": layout.LOGISTIC,
    "tanh": layout.TANH,
    "relu": layout.RELU,
}
NS_PER_VECTOR = 0.3  # a rough cost of one multiply-add, for sharing out work
_NO_SINGLES, _NO_DOUBLES = np.empty(0, np.float32), np.empty(0)
_NO_INDICES = np.empty(0, np.int32), np.empty(0, np.int64)


def aligned_zeros(size: int, dtype: np.dtype) -> Array:
    array = simd.aligned_empty(size, dtype)
    array.fill(0)
    return array


class Architecture:
    """The layout of a network with the given numbers of units, from the input to the output."""

    def __init__(self, widths: tuple[int, ...], dtype: np.dtype) -> None:
        self.widths, self.dtype = widths, dtype
        value_steps = [self._padded(width + 1) for width in widths]
        # The input's values come last, so that buffers for sparse data can leave them out.
        self.inner_values = sum(value_steps[1:])
        self.all_values = sum(value_steps)
        self.layers = [Layer(widths[0], value_steps[0], self.inner_values)]
        self.n_weights = self.n_transposed = self.n_weight_rows = values_at = 0
        for width, value_step in zip(widths[1:], value_steps[1:], strict=True):
            below, step = self.layers[-1], self._padded(width)
            weights = below.width, step, self.n_weights
            transposed = below.weight_step, self.n_transposed
            self.layers.append(
                Layer(width, value_step, values_at, *weights, *transposed, self.n_weight_rows)
            )
            values_at += value_step
            self.n_weights += (below.width + 1) * step
            self.n_transposed += round_up(width, 4) * below.weight_step
            self.n_weight_rows += round_up(below.width + 1, STRIP_ROWS)
        self.table = np.array(self.layers, np.int64)
        self.vectors = [-(-width // simd.lanes(dtype)) for width in widths]

    def _padded(self, width: int) -> int:
        per_line = LINE_BYTES // self.dtype.itemsize
        lines = -(-width // per_line)
        # Rows a large power of two apart would compete for a few sets of the cache.
        return (lines + (lines % 8 == 0)) * per_line

    def values_per_row(self, X: Rows) -> int:
        return self.inner_values if isinstance(X, Csr) else self.all_values

    def forward_ns(self, X: Rows) -> float:
        """A rough cost of taking one row forward."""
        depths = inputs_per_row(X), *self.widths[1:-1]
        products = (
            (depth + 10) * count for depth, count in zip(depths, self.vectors[1:], strict=True)
        )
        return NS_PER_VECTOR * sum(products) + 10

    def matrices(self, flat: Array) -> list[Array]:
        """A view of each layer's weights, with the biases as the last row."""
        views = []
        for layer in self.layers[1:]:
            padded = flat[layer.weights_at :][: (layer.depth + 1) * layer.weight_step]
            views.append(padded.reshape(-1, layer.weight_step)[:, : layer.width])
        return views

    def pack(self, matrices: Sequence[Array] = ()) -> Array:
        """The reverse of `matrices`; zeros if none is given."""
        flat = aligned_zeros(self.n_weights, self.dtype)
        if matrices:
            with np.errstate(over="ignore"):
                for view, matrix in zip(self.matrices(flat), matrices, strict=True):
                    view[...] = matrix
        return flat


architecture = functools.lru_cache(maxsize=32)(Architecture)


class Weights:
    """A packed network. `coefs` and `intercepts` are views, so edits to them take effect."""

    def __init__(self, shape: Architecture, activation: str, n_classes: int) -> None:
        self.shape, self.flat, self.n_classes = shape, shape.pack(), n_classes
        self.network = Network(shape.table, self.flat, ACTIVATIONS[activation], n_classes)
        matrices = shape.matrices(self.flat)
        self.coefs = tuple(matrix[:-1] for matrix in matrices)
        self.intercepts = tuple(matrix[-1] for matrix in matrices)

    def assign(self, coefs: Sequence[Array], intercepts: Sequence[Array]) -> None:
        views = self.coefs + self.intercepts
        with np.errstate(over="ignore"):
            for view, given in zip(views, (*coefs, *intercepts), strict=True):
                view[...] = given

    def initialise(self, random: np.random.RandomState) -> None:
        """Glorot and Bengio's uniform weights (AISTATS 2010), drawn in scikit-learn's order."""
        gain = 2 if self.network.activation == layout.LOGISTIC else 6
        for coef, intercept in zip(self.coefs, self.intercepts, strict=True):
            bound = math.sqrt(gain / sum(coef.shape))
            coef[...] = random.uniform(-bound, bound, coef.shape)
            intercept[...] = random.uniform(-bound, bound, intercept.shape)


def as_inputs(X: Rows) -> Inputs:
    if isinstance(X, Csr):
        cells, indices = X.data, (X.indices, X.indptr)
    else:
        cells, indices = X.values.ravel(), _NO_INDICES
    by_type = (cells, _NO_DOUBLES) if cells.itemsize == 4 else (_NO_SINGLES, cells)
    return tuple.__new__(Inputs, by_type + indices)  # Inputs(...) shows in one row's time


def inputs_per_row(X: Rows) -> float:
    """The first layer's work for a row, in dense columns."""
    return 4 * X.row_cells if isinstance(X, Csr) else X.row_cells
