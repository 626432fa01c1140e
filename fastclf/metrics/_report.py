"""Every label metric from one count."""

import dataclasses
import itertools

import numpy as np

from fastclf._compute import Array
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _ratios
from fastclf.metrics._counts import Outcomes, class_outcomes, count_cells, read_pair
from fastclf.metrics._inputs import read_labels
from fastclf.metrics._ratios import ZeroDivision

_AVERAGES = ("micro", "macro", "weighted")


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
        keys = list(_ratios.RATIOS)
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
    _ratios.ZERO_DIVISION.check("zero_division", zero_division, "metric_report")
    cells = count_cells(*read_pair(y_true, y_pred, sample_weight))
    all_counts = class_outcomes(cells)
    if labels is None:
        labels = list(itertools.compress(cells.classes, all_counts.occurring()))
    else:
        labels = read_labels(labels, cells.classes)
    counts = class_outcomes(cells, labels)
    pooled, support = _ratios.pooled(counts), counts.tp + counts.fn
    undefined: list[str] = []

    def evaluate(
        ratio: _ratios.Ratio, outcomes: Outcomes, names: list[Label] | None = None
    ) -> Array:
        values = _ratios.evaluate(ratio, outcomes)
        if description := _ratios.describe_undefined(ratio, values, names):
            undefined.append(description)
        return _ratios.fill_undefined(values, zero_division)

    per_class = {key: evaluate(ratio, counts, labels) for key, ratio in _ratios.RATIOS.items()}
    report = MetricReport(
        labels,
        {**per_class, **counts._asdict(), "support": support},
        micro={key: evaluate(ratio, pooled).item() for key, ratio in _ratios.RATIOS.items()},
        macro={key: _ratios.mean(values) for key, values in per_class.items()},
        weighted={key: _ratios.mean(values, support) for key, values in per_class.items()},
        accuracy=float(all_counts.tp.sum() / np.sum(all_counts.tp + all_counts.fn)),
        mcc=evaluate(_ratios.OVERALL_MCC, all_counts).item(),
    )
    if undefined and zero_division == "warn":
        _ratios.warn_undefined(" ".join(undefined))
    return report
