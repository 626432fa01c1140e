"""Precision, recall and F-score together, as arrays or as scikit-learn's report."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, integer
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics._counts import read_pair
from fastclf.metrics._ratios import BETA, RATIOS, ZERO_DIVISION, Scores, ZeroDivision, f_ratio
from fastclf.metrics._scores import Tally, check_average, tally

_Line: TypeAlias = dict[str, float]
_COLUMNS = ("precision", "recall", "f1-score", "support")
_WARNED = ("precision", "recall", "f-score")


def _three_scores(
    counted: Tally, beta: float, zero_division: ZeroDivision, warn_for: Collection[str]
) -> list[Scores]:
    ratios = zip(_WARNED, (RATIOS["ppv"], RATIOS["tpr"], f_ratio(beta)), strict=True)
    silent = 0 if zero_division == "warn" else zero_division
    return [counted.score(r, zero_division if name in warn_for else silent) for name, r in ratios]


def _support(counted: Tally, is_weighted: bool) -> Array:
    support = counted.counts.tp + counted.counts.fn
    return support if is_weighted else support.astype(np.int64)


def precision_recall_fscore_support(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    beta: float = 1.0,
    labels: VectorLike | None = None,
    pos_label: Label = 1,
    average: str | None = None,
    warn_for: Collection[str] = _WARNED,
    sample_weight: VectorLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Scores, Scores, Scores, Array | None]:
    """Precision, recall, F-beta and the size of each class, from one count.

    Parameters
    ----------
    y_true, y_pred, beta, labels, pos_label, average, sample_weight, zero_division
        As for `fbeta_score`, but `average` is None by default.
    warn_for : collection of {"precision", "recall", "f-score"}, default all
        The metrics that warn of 0 / 0.

    Returns
    -------
    precision, recall, fbeta : float, or ndarray of shape (n_classes,) for ``average=None``
    support : ndarray of shape (n_classes,), or None with an average
    """
    BETA.check("beta", beta, "precision_recall_fscore_support")
    check_average("precision_recall_fscore_support", average, pos_label, zero_division)
    counted = tally(read_pair(y_true, y_pred, sample_weight), labels, pos_label, average)
    precision, recall, fbeta = _three_scores(counted, beta, zero_division, warn_for)
    return (
        precision,
        recall,
        fbeta,
        None if average else _support(counted, sample_weight is not None),
    )


def _as_text(
    classes: list[tuple[str, _Line]], averages: dict[str, _Line], digits: int, count: type
) -> str:
    width = max(len("weighted avg"), digits, *(len(name) for name, _ in classes))

    def line(name: str, cells: Sequence[object]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def cells(figures: _Line, n_blank: int = 0) -> list[object]:
        *scores, support = figures.values()
        return [*[""] * n_blank, *(f"{s:.{digits}f}" for s in scores[n_blank:]), count(support)]

    upper = "".join(line(name, cells(figures)) for name, figures in classes)
    lower = "".join(line(n, cells(f, 2 if n == "accuracy" else 0)) for n, f in averages.items())
    return "\n".join([line("", _COLUMNS), upper, lower])


def classification_report(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    labels: VectorLike | None = None,
    target_names: Sequence[str] | None = None,
    sample_weight: VectorLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> str | dict[str, _Line | float]:
    """Precision, recall, F1 and size of each class, with their averages, in scikit-learn's layout.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight, zero_division
        As for `f1_score`.
    target_names : sequence of str, optional
        What to call each class.
    digits : int, default=2
        Decimal places in the text.
    output_dict : bool, default=False
        Give the unrounded figures by line and column, instead of text.

    Returns
    -------
    str or dict
    """
    ZERO_DIVISION.check("zero_division", zero_division, "classification_report")
    integer(0).check("digits", digits, "classification_report")
    FLAG.check("output_dict", output_dict, "classification_report")
    pair = read_pair(y_true, y_pred, sample_weight)
    counted = tally(pair, labels, None, None)
    names = list(map(str, counted.labels if target_names is None else target_names))
    if len(names) != len(counted.labels):
        fault = f"There are {len(counted.labels)} classes, but target_names has {len(names)} names"
        if labels is None:
            raise ValueError(f"{fault}; name the classes with labels.")
        warn(f"{fault}, so the report stops at the fewer.")
    support = _support(counted, sample_weight is not None)
    by_class = np.column_stack([*_three_scores(counted, 1, zero_division, _WARNED), support])
    classes = [
        (name, dict(zip(_COLUMNS, figures, strict=True)))
        for name, figures in zip(names, by_class.tolist(), strict=False)
    ]
    is_flat = pair.actual.ndim == 1
    is_whole = is_flat and (
        labels is None or {*tally(pair, None, None, None).labels} <= {*counted.labels}
    )
    tallies = {
        f"{way} avg": counted._replace(average=way) for way in ("micro", "macro", "weighted")
    }
    if not is_flat:
        tallies["samples avg"] = tally(pair, labels, None, "samples")
    averages = {}
    for name, each in tallies.items():
        figures = [*_three_scores(each, 1, zero_division, ()), support.sum()]
        title = "accuracy" if is_whole and name == "micro avg" else name
        averages[title] = dict(zip(_COLUMNS, map(float, figures), strict=True))
    if not output_dict:
        return _as_text(classes, averages, digits, int if sample_weight is None else float)
    return dict(classes) | {n: f["f1-score"] if n == "accuracy" else f for n, f in averages.items()}
