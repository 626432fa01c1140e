"""Several label metrics from one count: all eleven, or scikit-learn's three, as arrays or text."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import FLAG, integer
from fastclf._typing import Label, VectorLike
from fastclf._warnings import warn
from fastclf.metrics import _ratios
from fastclf.metrics._counts import count_cells, read_pair
from fastclf.metrics._inputs import read_labels
from fastclf.metrics._ratios import (
    BETA,
    RATIOS,
    ZERO_DIVISION,
    Scores,
    ZeroDivision,
    mean_of_defined,
)
from fastclf.metrics._scores import ClassCounts, check_average, count_classes

_Line: TypeAlias = dict[str, float]
_AVERAGES = ("micro", "macro", "weighted")
_COLUMNS = ("precision", "recall", "f1-score", "support")
_WARNED = ("precision", "recall", "f-score")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class MetricReport:
    """The result of `metric_report`, which prints as a table.

    Metrics go by the keys "tpr", "tnr", "fnr", "fpr", "ppv", "npv", "fdr", "for", "accuracy",
    "f1" and "mcc", each for one class against the rest.

    Attributes
    ----------
    labels : list
        The classes, in the order of the arrays.
    per_class : dict of str to ndarray
        The eleven metrics, and the counts "tp", "fp", "fn", "tn" and "support" (TP + FN).
        ``pandas.DataFrame(report.per_class, index=report.labels)`` makes it a frame.
    micro, macro, weighted : dict of str to float
        The eleven metrics, averaged as by `f1_score`.
    accuracy, mcc : float
        Of the whole confusion matrix.
    """

    labels: list[Label]
    per_class: dict[str, Array]
    micro: dict[str, float]
    macro: dict[str, float]
    weighted: dict[str, float]
    accuracy: float
    mcc: float

    def __repr__(self) -> str:
        keys = list(RATIOS)
        rows = [["", *("ACC" if key == "accuracy" else key.upper() for key in keys), "support"]]
        for at, label in enumerate(self.labels):
            values = (f"{self.per_class[key][at]:.3f}" for key in keys)
            rows.append([str(label), *values, f"{self.per_class['support'][at]:.10g}"])
        for name in _AVERAGES:
            rows.append([name, *(f"{getattr(self, name)[key]:.3f}" for key in keys), ""])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
        lines.insert(-len(_AVERAGES), "")
        return "\n".join([*lines, "", f"overall accuracy {self.accuracy:.3f}, MCC {self.mcc:.3f}"])


def metric_report(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    labels: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> MetricReport:
    """All eleven metrics for every class, with their averages, from one pass over the rows.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Actual and predicted labels.
    labels : array-like, optional
        The classes to report and average. By default every class of either argument, sorted,
        but for those that only rows of weight zero have.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The value of 0 / 0. "warn" gives 0 and one warning that names every such case.

    Returns
    -------
    MetricReport
    """
    ZERO_DIVISION.check("zero_division", zero_division, "metric_report")
    cells = count_cells(read_pair(y_true, y_pred, sample_weight))
    all_counts = cells.outcomes()
    if labels is None:
        labels = list(itertools.compress(cells.classes, all_counts.occurring()))
    else:
        labels = read_labels(labels, cells.classes)
    counts = cells.outcomes(labels)
    pooled, support = _ratios.pooled(counts), counts.tp + counts.fn
    lacks: list[str] = []
    filled = functools.partial(_ratios.filled, zero_division=zero_division, complain=lacks.append)
    per_class = {key: filled(ratio, counts, labels=labels) for key, ratio in RATIOS.items()}
    report = MetricReport(
        labels,
        {**per_class, **counts._asdict(), "support": support},
        micro={key: filled(ratio, pooled).item() for key, ratio in RATIOS.items()},
        macro={key: mean_of_defined(values) for key, values in per_class.items()},
        weighted={key: mean_of_defined(values, support) for key, values in per_class.items()},
        accuracy=float(all_counts.tp.sum() / np.sum(all_counts.tp + all_counts.fn)),
        mcc=filled(_ratios.OVERALL_MCC, all_counts).item(),
    )
    if lacks:
        _ratios.warn_undefined(" ".join(lacks))
    return report


def _three_scores(
    counted: ClassCounts, beta: float, zero_division: ZeroDivision, warn_for: Collection[str]
) -> list[Scores]:
    ratios = zip(_WARNED, (RATIOS["ppv"], RATIOS["tpr"], _ratios.f_ratio(beta)), strict=True)
    silent = 0 if zero_division == "warn" else zero_division
    return [counted.score(r, zero_division if name in warn_for else silent) for name, r in ratios]


def _support(counted: ClassCounts, is_weighted: bool) -> Array:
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
    counted = count_classes(read_pair(y_true, y_pred, sample_weight), labels, pos_label, average)
    precision, recall, fbeta = _three_scores(counted, beta, zero_division, warn_for)
    support = None if average else _support(counted, sample_weight is not None)
    return precision, recall, fbeta, support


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
    counted = count_classes(pair, labels, None, None)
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
        labels is None or {*count_classes(pair, None, None, None).labels} <= {*counted.labels}
    )
    by_average = {way: counted._replace(average=way) for way in _AVERAGES}
    if not is_flat:
        by_average["samples"] = count_classes(pair, labels, None, "samples")
    averages = {}
    for way, each in by_average.items():
        figures = [*_three_scores(each, 1, zero_division, ()), support.sum()]
        title = "accuracy" if is_whole and way == "micro" else f"{way} avg"
        averages[title] = dict(zip(_COLUMNS, map(float, figures), strict=True))
    if not output_dict:
        return _as_text(classes, averages, digits, int if sample_weight is None else float)
    return dict(classes) | {n: f["f1-score"] if n == "accuracy" else f for n, f in averages.items()}
