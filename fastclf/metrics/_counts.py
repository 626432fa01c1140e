"""The one count of actual against predicted classes, from which every label metric follows."""

import functools
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import reduce_rows
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._kernels.count import N_TABLES, count_pairs

_SMALL_TABLE = 1024


class Outcomes(NamedTuple):
    """The four counts of each class against the rest, or of each threshold."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array

    def occurring(self) -> Array:
        """Which classes some row of positive weight has or is given."""
        return self.tp + self.fp + self.fn > 0


class ConfusionCells(NamedTuple):
    """A confusion matrix as a list of cells, which may repeat, so its size follows the data's."""

    classes: list[Label]
    actual: Array
    predicted: Array
    counts: Array

    def among(self, labels: VectorLike | None, fault: str) -> "ConfusionCells":
        """Those of these classes only, in their order. `fault` says that none of them is actual."""
        if labels is None:
            return self
        classes = _inputs.read_labels(labels, self.classes)
        places = _inputs.positions(self.classes, classes)
        actual, predicted = places[self.actual], places[self.predicted]
        if actual.min() == len(classes):
            raise ValueError(f"{fault}; check labels.")
        kept = np.maximum(actual, predicted) < len(classes)
        return ConfusionCells(classes, actual[kept], predicted[kept], self.counts[kept])

    def outcomes(self, labels: list[Label] | None = None) -> Outcomes:
        """For `labels`, which need not occur in the data, or else for every class."""
        classes, actual, predicted, counts = self
        size = len(classes) + (labels is not None)
        right = counts * (actual == predicted)
        wrong = counts - right
        tp, fn = np.bincount(actual, right, size), np.bincount(actual, wrong, size)
        fp = np.bincount(predicted, wrong, size)
        total = float(counts.sum())
        tn = total - (tp + fp + fn)
        if counts.dtype.kind == "f":
            # Subtracting weights leaves rounding where little should be left, which can happen to
            # at most three classes. A true zero must stay zero, or an undefined ratio goes unseen.
            for code in np.flatnonzero(tn < total / 2):
                tn[code] = counts[(actual != code) & (predicted != code)].sum()
        if labels is None:
            return Outcomes(tn, fp, fn, tp)
        chosen = _inputs.positions(labels, classes)
        return Outcomes(tn[chosen], fp[chosen], fn[chosen], tp[chosen])


class Pair(NamedTuple):
    actual: Array
    predicted: Array
    weights: Array | None


def read_pair(y_true: VectorLike, y_pred: VectorLike, sample_weight: VectorLike | None) -> Pair:
    predicted = _inputs.read_target(y_pred, "y_pred")
    actual, weights = _inputs.read_truth(y_true, sample_weight, predicted, "y_pred")
    if actual.shape != predicted.shape:
        raise ValueError(
            f"y_true has shape {actual.shape} and y_pred {predicted.shape}: give both as one"
            " label per row, or both as matrices with the same columns."
        )
    return Pair(actual, predicted, weights)


def _table(actual: Array, predicted: Array, weights: Array | None, shape: tuple[int, int]) -> Array:
    count = functools.partial(count_pairs, actual, predicted, weights)
    dtype = np.int64 if weights is None else np.float64
    return reduce_rows(count, len(actual), 0.5, (N_TABLES, *shape), None, dtype=dtype).sum(axis=0)


def count_cells(pair: Pair, per_row: bool = False) -> ConfusionCells:
    """With `per_row`, or where a table would outgrow the data, each row is a cell."""
    y_true, y_pred, weights = pair
    if y_true.dtype.kind in "US":  # only text is slow enough to gain from a second thread
        targets = (y_true, "y_true"), (y_pred, "y_pred")
        actual, predicted = _inputs.side_by_side(lambda t: _inputs.encode(*t), targets, len(y_true))
    else:
        actual, predicted = _inputs.encode(y_true, "y_true"), _inputs.encode(y_pred, "y_pred")
    shape = len(actual.classes), len(predicted.classes)
    if per_row or shape[0] * shape[1] > max(_SMALL_TABLE, len(y_true) // N_TABLES):
        rows, columns = actual.codes, predicted.codes
        counts = np.ones(len(rows), np.int64) if weights is None else weights
    else:
        table = _table(actual.codes, predicted.codes, weights, shape)
        rows, columns = table.nonzero()
        counts = table[rows, columns]
    classes = actual.classes
    if classes != predicted.classes:
        classes = _inputs.united(classes, predicted.classes, "y_true and y_pred")
        rows = _inputs.positions(actual.classes, classes)[rows]
        columns = _inputs.positions(predicted.classes, classes)[columns]
    return ConfusionCells(classes, rows, columns, counts)


def _indicator_outcomes(actual: Array, predicted: Array, weights: Array | None) -> Outcomes:
    factors = np.ones(len(actual)) if weights is None else weights
    return Outcomes(
        *(
            np.einsum("i,ij->j", factors, (actual == is_true) & (predicted == is_predicted))
            for is_true in (False, True)
            for is_predicted in (False, True)
        )
    )


def count_outcomes(
    pair: Pair, labels: VectorLike | None, by_row: bool
) -> tuple[list[Label], Outcomes]:
    """The labels and their outcomes. `by_row` gives a multilabel target's rows, unweighted."""
    actual, predicted, weights = pair
    if actual.ndim == 1:
        if by_row:
            raise ValueError(
                "Samplewise metrics are not available outside of multilabel classification;"
                " average over classes instead."
            )
        cells = count_cells(pair)
        if labels is None:
            return cells.classes, cells.outcomes()
        labels = _inputs.read_labels(labels, cells.classes)
        return labels, cells.outcomes(labels)
    columns: list[Label] = list(range(actual.shape[1]))
    if labels is not None:
        labels = _inputs.read_labels(labels, columns)
        chosen = _inputs.positions(labels, columns)
        if chosen.max() == len(columns):
            raise ValueError(
                f"All labels must be in [0, {len(columns)}) for this multilabel target, where they"
                f" number the columns; got {labels[chosen.argmax()]}."
            )
        columns, actual, predicted = labels, actual[:, chosen], predicted[:, chosen]
    if by_row:
        return columns, _indicator_outcomes(actual.T, predicted.T, None)
    return columns, _indicator_outcomes(actual, predicted, weights)
