"""Mistakes at a price: what predictions cost, and which would cost least."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._counts import count_cells, read_pair

CostTable: TypeAlias = Any  # a frame, an array, or nested lists of numbers and vectors


class Costs(NamedTuple):
    """By (actual, predicted) class. A cell that differs from row to row is zero in `fixed`."""

    fixed: Array
    per_row: dict[tuple[int, int], Array]

    def of(self, actual: Array, predicted: Array | int) -> Array:
        """Each row's cost."""
        costs = self.fixed[actual, predicted]
        for (row, column), values in self.per_row.items():
            costs += values * ((actual == row) & (predicted == column))
        return costs


def _by_class_name(costs: CostTable, classes: list[Label]) -> Array:
    """A frame's rows and columns go by name, where they are named after the classes."""
    table = np.asarray(costs)
    if hasattr(costs, "columns") and table.shape == (len(classes), len(classes)):
        sides = list(getattr(costs, "index", ())), list(costs.columns)
        orders = [_inputs.positions(classes, side) for side in sides if set(side) == set(classes)]
        if orders:  # a side without such names is in the order of the other
            return table[np.ix_(orders[0], orders[-1])]
    return table


def read_costs(costs: CostTable, classes: list[Label], n_rows: int) -> Costs:
    n_classes = len(classes)
    expected = (
        f"costs must be a {n_classes} x {n_classes} table, actual class by predicted class, whose"
        f" entries are finite numbers or arrays of {n_rows}, one per row"
    )
    if hasattr(costs, "__array__"):
        costs = _by_class_name(costs, classes)
    try:
        cells = [[np.asarray(cell, np.float64) for cell in row] for row in costs]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from error
    if [len(row) for row in cells] != [n_classes] * n_classes:
        raise ValueError(f"{expected}. If the data lacks a class, name them all with labels.")
    table = Costs(np.zeros((n_classes, n_classes)), {})
    for row, column in np.ndindex(n_classes, n_classes):
        cell = cells[row][column]
        if cell.shape not in ((), (n_rows,)) or not np.isfinite(cell).all():
            raise ValueError(f"{expected}; costs[{row}][{column}] is neither.")
        if cell.ndim:
            table.per_row[row, column] = cell
        else:
            table.fixed[row, column] = cell
    return table


def check_sums(sums: Array | float) -> None:
    if not np.isfinite(sums).all():
        raise ValueError("The costs overflow when added up; give them in a larger unit.")


def total_cost(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    costs: CostTable,
    labels: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    normalize: bool = False,
) -> float:
    """What the predictions cost.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Actual and predicted labels.
    costs : table of shape (n_classes, n_classes)
        ``costs[actual][predicted]``, laid out as the confusion matrix is. An entry is a number,
        or an array with one for each row, as in ``[[0, interest], [loan, 0]]``. Gains are
        negative. A data frame whose rows or columns are named after the classes goes by name.
    labels : array-like, optional
        The classes in the order of `costs`. By default those of the data, sorted.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    normalize : bool, default=False
        True gives the mean cost of a row.

    Returns
    -------
    float
    """
    FLAG.check("normalize", normalize, "total_cost")
    pair = read_pair(y_true, y_pred, sample_weight)
    present, actual, predicted, counts = count_cells(pair, per_row=True)
    classes = present if labels is None else _inputs.read_labels(labels, present)
    places = _inputs.all_positions(present, classes)
    paid = read_costs(costs, classes, len(counts)).of(places[actual], places[predicted])
    total = (paid * counts).sum()
    check_sums(total)
    return float(total / counts.sum() if normalize else total)


def least_cost_decision(
    y_proba: VectorLike, *, costs: CostTable, labels: VectorLike | None = None
) -> Array:
    """For each row, the prediction whose expected cost is least; of equals, the first.

    Parameters
    ----------
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Calibrated probabilities: a column per class, or that of the second of two classes.
    costs : table of shape (n_classes, n_classes)
        As for `total_cost`, in the order of the columns.
    labels : array-like, optional
        The class of each column, such as ``model.classes_``. By default 0, 1, ...

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    proba = _inputs.read_probabilities(y_proba, "y_proba").astype(np.float64, copy=False)
    if proba.ndim == 1:
        proba = np.column_stack((1 - proba, proba))
    n_rows, n_classes = proba.shape
    classes = np.arange(n_classes) if labels is None else np.array(_inputs.read_labels(labels, []))
    if len(classes) != n_classes:
        raise ValueError(
            f"labels names {len(classes)} classes, but y_proba has {n_classes} columns;"
            " pass labels=model.classes_."
        )
    table = read_costs(costs, list(classes.tolist()), n_rows)
    expected = np.einsum("ij,jk->ik", proba, table.fixed)  # unlike BLAS, alike on any thread count
    for (actual, predicted), values in table.per_row.items():
        expected[:, predicted] += proba[:, actual] * values
    return classes[expected.argmin(axis=1)]
