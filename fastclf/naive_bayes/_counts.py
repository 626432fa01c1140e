"""The models whose scores are linear in X: counting, and applying their coefficients."""

from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.softmax import SCORES
from fastclf._compute.threads import reduce_rows
from fastclf._data import Csr, Dense, Rows
from fastclf._data.checks import cell_title
from fastclf._estimator.state import Floats, State
from fastclf._linear.classifier import Coefficients
from fastclf._linear.scores import apply_linear
from fastclf._typing import MatrixLike
from fastclf.naive_bayes._base import Batch
from fastclf.naive_bayes._discrete import LARGEST, DiscreteNaiveBayes, Terms, is_integer_matrix
from fastclf.naive_bayes._kernels import counts as kernels
from fastclf.naive_bayes._kernels.counts import Reading


def _sum_by_class(
    batch: Batch, reading: Reading, n_classes: int, n_jobs: int | None
) -> Array | None:
    """Classes x (features, padding, weight); None if a value is out of range.

    The sums of sparse rows lie feature by feature, as do the coefficients that score such rows.
    """
    X, (n_rows, n_features), is_valid = batch.X, batch.X.shape, []

    add = kernels.add_sparse if isinstance(X, Csr) else kernels.add_dense

    def add_chunk(start: int, stop: int, sums: Array) -> None:
        blocks: Iterable[tuple[slice, Rows]] = X.blocks(start, stop)
        if isinstance(X, Dense) and is_integer_matrix(X.values):
            blocks = [(slice(start, stop), Dense(X.values[start:stop]))]
        for rows, block in blocks:
            cells = block if isinstance(block, Csr) else block.values
            is_valid.append(add(cells, batch.codes[rows], batch.weights[rows], reading, sums))

    if isinstance(X, Csr):
        shape, row_ns = (n_features + 1, n_classes), 5 + 2 * X.row_cells
    else:
        shape, row_ns = (n_classes, (n_features + 15) // 8 * 8), 1.5 + 0.25 * n_features
    sums = reduce_rows(add_chunk, n_rows, row_ns, shape, n_jobs, report=batch.report)
    return None if not all(is_valid) else sums.T if isinstance(X, Csr) else sums


class CountingNaiveBayes(DiscreteNaiveBayes):
    _state = State(
        feature_count_=Floats("classes", "features", least=0),
        feature_log_prob_=Coefficients("classes", "features", most=LARGEST, inf=True),
    )
    _only_sums: ClassVar[bool] = True  # and so minds neither the order of cells nor their repeats
    feature_count_: Array
    feature_log_prob_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._only_sums
        return tags

    def _read_batch(self, X: MatrixLike, is_first: bool) -> Rows:
        rows = self._read_queries(X, is_first)
        if isinstance(rows, Dense) and rows.values.dtype == bool:
            return Dense(rows.values.view(np.uint8))
        return rows

    def _read_queries(self, X: MatrixLike, reset: bool = False) -> Rows:
        return self._read_rows(
            X,
            reset=reset,
            sparse=True,
            any_order=self._only_sums,
            in_blocks=True,
            check_finite=False,
        )

    def _reading(self, X: Rows) -> Reading:
        return Reading()

    def _range_error(self, place: str) -> ValueError:
        return ValueError(
            f"Negative values in data passed to {type(self).__name__} (input X): {place}. It models"
            " counts; use GaussianNB for measurements."
        )

    def _absorb(self, batch: Batch) -> None:
        reading = self._reading(batch.X)
        sums = _sum_by_class(batch, reading, len(self.classes_), self.n_jobs)
        if sums is None:
            raise self._range_error(self._find_fault(batch.X, reading))
        counts = sums[:, : self.n_features_in_]
        with np.errstate(over="ignore", invalid="ignore"):
            if not batch.is_first:
                counts = self.feature_count_ + counts
            self.feature_count_ = counts if counts.flags.forc else counts.copy()
            self._count_classes(sums[:, -1], batch.is_first)

    def _merge(self, other: Self) -> None:
        with np.errstate(over="ignore"):
            self.feature_count_ = self.feature_count_ + other.feature_count_
            self._count_classes(other.class_count_, False)

    def _find_fault(self, X: Rows, reading: Reading) -> str:
        self._check_finite(X)
        cells = X.data if isinstance(X, Csr) else X.values
        at = int(cells.argmin() if cells.min() < reading.lowest else cells.argmax())
        return f"{cells.flat[at]:g} in {cell_title(X, at, self._names)}"

    def _apply(self, X: Rows, terms: Terms, form: int) -> Array:
        table, constants = terms
        is_alone = len(constants) == 1  # one score would stand for two classes
        asked = SCORES if is_alone else form
        answer = apply_linear(X, table, constants, asked, self.n_jobs, self._names)
        return self._in_form(answer, form) if is_alone else answer
