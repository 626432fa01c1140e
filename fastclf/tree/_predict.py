"""The walker, for trees whose leaves hold class weights."""

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import cancel_flag
from fastclf._data import Rows
from fastclf._trees.walker import Walker
from fastclf.tree._kernels import permuting
from fastclf.tree._nodes import FittedTrees
from fastclf.tree._trees import topology_of


class Predictor(Walker):
    def __init__(self, model: FittedTrees, n_jobs: int | None) -> None:
        super().__init__(topology_of(model.trees), model.votes(), model.n_classes, True, n_jobs)

    def losses(
        self, tree: int, X: Rows, codes: Array, weights: Array, rows: Array, donors: Array
    ) -> Array:
        """By feature, the weight of right answers that a tree loses to the donors' values."""
        losses = np.zeros(X.shape[1])
        tried_for, root = np.full(len(losses), -1), self.table.roots[tree]
        permuting.add_losses(
            self.table, root, X, codes, weights, rows, donors, tried_for, losses, cancel_flag()
        )
        return losses
