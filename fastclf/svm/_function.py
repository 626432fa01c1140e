"""The kernel function, and what SMO asks of any kernel matrix."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf.svm._kernels import functions
from fastclf.svm._kernels.functions import Function
from fastclf.svm._kernels.smo import ROUNDOFF

RESCALE = "scale the features, for instance with sklearn.preprocessing.StandardScaler"
MOST_ROUNDING = 0.02  # of a kernel value in float32
Fill: TypeAlias = Callable[[Array, Array, Array, int], None]  # wanted, slots, cache, threads


class KernelSpec(NamedTuple):
    name: str
    gamma: float
    coef0: float
    degree: int

    def compiled(self) -> Function:
        if self.name == "rbf":
            return functions.Gaussian(self.gamma)
        if self.name == "sigmoid":
            return functions.Sigmoid(self.gamma, self.coef0)
        if self.name == "poly":
            return functions.Polynomial(self.gamma, self.coef0, self.degree)
        return functions.Polynomial(1.0, 0.0, 1)

    def diagonal(self, squared_norms: Array) -> Array | float:
        """K(x, x)."""
        if self.name in ("rbf", "linear"):
            return 1.0 if self.name == "rbf" else squared_norms
        with np.errstate(over="ignore", invalid="ignore"):
            base = self.gamma * squared_norms + self.coef0
            return np.tanh(base) if self.name == "sigmoid" else base**self.degree


def gaussian_rounding(norms: Array, depth: Array | int, by_products: bool) -> Array:
    """For rows z with gamma * |z|^2 in `norms`, a bound on float32's error in K(z, x), for any x.

    With s = |x - z|, rounding the inputs moves s * s by 2us(2|z| + s), and summing the d
    squares by (d + 2)us * s, or the products by 2(d + 6)u|z|(|z| + s) + 3us * s. The kernel
    multiplies these by exp(-s * s); gamma, exp itself and SMO's step add at most 13u.
    """
    lengths, unit = np.sqrt(norms), 1.1 * ROUNDOFF
    if by_products:
        return unit * (depth + 6) * lengths * (2 * lengths + 0.86) + unit * 15
    return unit * 1.72 * lengths + unit * (0.37 * (depth + 4) + 13)


class KernelRows(NamedTuple):
    """The kernel against some rows: singly by `function`, or in batches by `fill`.

    `panels` gives the precision, and the multiple to which kernel rows are padded.
    """

    function: Function | None
    panels: Array
    diagonal: Array | float
    rounding: Array | float
    fill: Fill
