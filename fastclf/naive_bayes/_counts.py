"""The two models whose scores are linear in X: counting, and applying their coefficients."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import run_tasks
from fastclf._estimator import features
from fastclf._estimator.progress import Report
from fastclf._gaussian import blocks
from fastclf._gaussian.attributes import read_attribute
from fastclf._gaussian.chunks import UNWEIGHTED, fold_chunks
from fastclf._gaussian.scores import LABELS, LOG_PROBABILITIES, SCORES
from fastclf._linear.scores import linear_argmax, linear_proba, linear_scores
from fastclf.naive_bayes._discrete import (
    COUNTS,
    LOGARITHMS,
    DiscreteNaiveBayes,
    Terms,
    is_integer_matrix,
    normalise,
)
from fastclf.naive_bayes._kernels import counts as kernels

_SPARSE_SLICE = 4_000_000  # stored cells between chances for Ctrl-C
_FEWEST_SHARED_CELLS = 100_000


class Reading(NamedTuple):
    """The values that X may hold, and the threshold above which one counts as 1, if any."""

    lowest: float = 0.0
    highest: float = kernels.LARGEST
    threshold: float | None = None


def _sum_dense(
    rows: tuple[Array, ...], n_classes: int, reading: Reading, n_threads: int, report: Report
) -> Array | None:
    X, codes, weights = rows
    n_rows, n_features = X.shape
    sums = np.zeros((n_classes, (n_features + 15) // 8 * 8))
    is_valid, is_direct = [], is_integer_matrix(X) or blocks.is_readable(X)

    def add_chunk(start: int, stop: int, part: Array) -> None:
        if is_direct:
            is_valid.append(kernels.add_dense(rows, start, stop, tuple(reading), part))
            return
        for span, block in blocks.float_blocks(X, start, stop):
            own = block, codes[span], weights[span]
            is_valid.append(kernels.add_dense(own, 0, len(block), tuple(reading), part))

    fold_chunks(
        add_chunk,
        sums.__iadd__,
        n_rows,
        1.5 + 0.25 * n_features,
        (n_classes, sums.shape[1]),
        n_threads,
        report,
    )
    return sums if all(is_valid) else None


def _sum_sparse(
    rows: tuple[Any, ...], n_classes: int, reading: Reading, n_threads: int, report: Report
) -> Array | None:
    """Threads share out the classes, as a copy of the sums per chunk could outweigh X."""
    X, codes, weights = rows
    n_rows, n_features = X.shape
    rows = (X.data, X.indices, X.indptr), codes, weights
    sums = np.zeros((n_classes, n_features + 1))
    n_threads = min(n_threads, n_classes) if X.nnz > _FEWEST_SHARED_CELLS else 1
    owners = np.arange(n_classes) % n_threads
    is_valid = []

    def add_classes(start: int, stop: int, owner: int, _: int) -> None:
        is_mine = owners == owner
        is_valid.append(kernels.add_sparse(rows, start, stop, tuple(reading), is_mine, sums))

    size = _SPARSE_SLICE * n_rows // (X.nnz + n_rows) + 1
    for start in range(0, n_rows, size):
        stop = min(start + size, n_rows)
        run_tasks(functools.partial(add_classes, start, stop), n_threads, n_threads)
        report(stop)
    return sums if all(is_valid) else None


def apply_linear(X: Any, terms: Terms, form: int, n_threads: int) -> Array | None:
    """None if X holds NaN or infinity."""
    table, constants = terms
    if form == SCORES:
        return linear_scores(X, table, constants, n_threads)
    if len(constants) == 1:  # to the linear kernels, one output means two classes
        scores = linear_scores(X, table, constants, n_threads)
        if scores is None:
            return None
        return scores.argmax(1) if form == LABELS else normalise(scores, form, n_threads)
    if form == LABELS:
        return linear_argmax(X, table, constants, n_threads)
    return linear_proba(X, table, constants, n_threads, form == LOG_PROBABILITIES)


class CountingNaiveBayes(DiscreteNaiveBayes):
    feature_count_: Array
    feature_log_prob_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_batch(self, X: Any, is_first: bool) -> Any:
        if features.is_plain(X) and X.dtype == bool:
            X = X.view(np.uint8)
        if is_integer_matrix(X):
            self._read_features(X[:1], reset=is_first, check_finite=False)
            return np.asarray(X)
        return blocks.read_rows(self, X, is_first, sparse=True)

    def _read_queries(self, X: Any) -> Any:
        return blocks.read_rows(self, X, sparse=True)

    def _reading(self, X: Any) -> Reading:
        raise NotImplementedError

    def _range_error(self, place: str) -> ValueError:
        raise NotImplementedError

    def _absorb(
        self, X: Any, codes: Array, weights: Array | None, is_first: bool, report: Report
    ) -> None:
        reading = self._reading(X)
        rows = X, codes, UNWEIGHTED if weights is None else weights
        add_up = _sum_dense if isinstance(X, np.ndarray) else _sum_sparse
        with np.errstate(over="ignore", invalid="ignore"):
            sums = add_up(rows, len(self.classes_), reading, self._thread_count(), report)
            if sums is None:
                raise self._range_error(self._find_fault(X, reading))
            counts = sums[:, : X.shape[1]]
            self.feature_count_ = counts.copy() if is_first else self.feature_count_ + counts
            self._count_classes(sums[:, -1], is_first)

    def _find_fault(self, X: Any, reading: Reading) -> str:
        names = self.__dict__.get("feature_names_in_")
        blocks.check_finite(X, names)
        at = X.argmin() if X.min() < reading.lowest else X.argmax()
        row, column = divmod(int(at), X.shape[1])
        return f"{X[row, column]:g} in {features.column_title(column, names)}, row {row}"

    def _read_log_probabilities(self) -> Array:
        shape = len(self.classes_), self.n_features_in_
        return read_attribute(self.feature_log_prob_, "feature_log_prob_", shape, LOGARITHMS)

    def _check_state(self) -> None:
        super()._check_state()
        shape = self._read_log_probabilities().shape
        read_attribute(self.feature_count_, "feature_count_", shape, COUNTS)

    def _threads_for(self, X: Any) -> int:
        return 1 if X.shape[0] == 1 else self._thread_count()

    def _try_terms(self, X: Any, terms: Terms, form: int) -> Array | None:
        """None if X holds NaN or infinity."""
        n_threads = self._threads_for(X)
        if blocks.is_readable(X):
            return apply_linear(X, terms, form, n_threads)
        return blocks.map_blocks(lambda rows: apply_linear(rows, terms, form, 1), X, n_threads)

    def _apply(self, X: Any, terms: Terms, form: int) -> Array:
        out = self._try_terms(X, terms, form)
        if out is None:
            blocks.check_finite(X, self.__dict__.get("feature_names_in_"))
        assert out is not None
        return out
