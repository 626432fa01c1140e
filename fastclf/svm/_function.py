"""The kernel function, and what SMO asks of any kernel matrix."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf.svm._kernels import functions
from fastclf.svm._kernels.functions import Function

RESCALE = "scale the features, for instance with sklearn.preprocessing.StandardScaler"
Fill: TypeAlias = Callable[[Array, Array, Array, int], None]  # wanted, slots, cache, threads


class Kernel(NamedTuple):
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


class KernelRows(NamedTuple):
    """The kernel against some rows: singly by `function`, or in batches by `fill`.

    `panels` gives the precision, and the multiple to which kernel rows are padded.
    """

    function: Function | None
    panels: Array
    diagonal: Array | float
    rounding: Array | float
    fill: Fill
