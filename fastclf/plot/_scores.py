"""Pictures of a binary model's scores. Curves drawn on the same axes get different colours."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fastclf import metrics
from fastclf._compute import Array
from fastclf._estimator.parameters import INFINITY, NONE, integer, real
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._auc import roc_area
from fastclf.metrics._probabilities import calibration_bins
from fastclf.metrics._sweep import Sweep, read_scored, sweep_both_classes
from fastclf.plot import _style

_THRESHOLD = NONE | real() | INFINITY
_MOST_COUNTED_BINS = 30
_SQUARE = 4.4, 4.2
_COUNT: _style.Look = {
    "textcoords": "offset points",
    "ha": "center",
    "va": "center",
    "size": "x-small",
}


def _point_of(curve: Sweep, threshold: float) -> int:
    return int(np.count_nonzero(curve.thresholds >= threshold))


def _draw_curve(
    ax: Axes, x: Array, y: Array, label: str | None, figure: str, **look: Any
) -> ColorType:
    """One more curve in the unit square, with the model's figure in the legend; its colour."""
    caption = figure if label is None else _style.entry(label, f": {figure}")
    (line,) = ax.plot(x, y, label=caption, **look, **_style.next_line(ax))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return line.get_color()


def _mark(ax: Axes, x: float, y: float, colour: ColorType, caption: str) -> None:
    ax.plot(x, y, "o", color=colour, markeredgecolor="black", zorder=3, label=caption)


def roc(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    threshold: float | None = None,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve, with its area and an operating point.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `fastclf.metrics.roc_curve`.
    threshold : float, optional
        Mark the point of the rule ``score >= threshold``.
    label : str, optional
        The model's name in the legend.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _THRESHOLD.check("threshold", threshold, "roc")
    curve = sweep_both_classes(y_true, y_score, pos_label, sample_weight)
    fpr, tpr, area = curve.fp / curve.fp[-1], curve.tp / curve.tp[-1], roc_area(curve)
    ax = _style.axes(ax, _SQUARE)
    ax.plot([0, 1], [0, 1], **_style.GUIDE)
    colour = _draw_curve(ax, fpr, tpr, label, f"AUC {area:.3f} ({metrics.auc_grade(area)})")
    if threshold is not None:
        at = _point_of(curve, threshold)
        caption = f"score ≥ {threshold:.4g}: TPR {tpr[at]:.3f}, FPR {fpr[at]:.3f}"
        _mark(ax, fpr[at], tpr[at], colour, caption)
    _style.name_axes(ax, "false positive rate", "true positive rate")
    _style.legend(ax, loc="lower right")
    return ax


def precision_recall(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    threshold: float | None = None,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall; a dotted line shows the share of rows that are positive.

    Parameters
    ----------
    y_true, y_score, threshold, pos_label, sample_weight, label, ax
        As for `roc`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _THRESHOLD.check("threshold", threshold, "precision_recall")
    curve = sweep_both_classes(y_true, y_score, pos_label, sample_weight)
    recall = curve.tp / curve.tp[-1]
    precision = np.append(1, curve.tp[1:] / (curve.tp[1:] + curve.fp[1:]))
    ax = _style.axes(ax, _SQUARE)
    ax.axhline(precision[-1], **_style.GUIDE)
    figure = f"average precision {np.diff(recall) @ precision[1:]:.3f}"
    colour = _draw_curve(ax, recall, precision, label, figure, drawstyle="steps-pre")
    if threshold is not None:
        at = _point_of(curve, threshold)
        rates = f"precision {precision[at]:.3f}, recall {recall[at]:.3f}" if at else "no row"
        _mark(ax, recall[at], precision[at], colour, f"score ≥ {threshold:.4g}: {rates}")
    _style.name_axes(ax, "recall", "precision")
    _style.legend(ax, loc="lower left")
    return ax


def score_histogram(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    threshold: float | None = None,
    pos_label: Label = None,
    sample_weight: VectorLike | None = None,
    n_bins: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the scores of negative and of positive rows are spread, and where a threshold cuts.

    Parameters
    ----------
    y_true, y_score, threshold, pos_label, sample_weight, ax
        As for `roc`.
    n_bins : int, default=40
        At most 10,000.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _THRESHOLD.check("threshold", threshold, "score_histogram")
    integer(1, 10_000).check("n_bins", n_bins, "score_histogram")
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    actual = _inputs.encode(target, "y_true")
    is_positive = _inputs.positive_rows(actual, pos_label)
    scores = _inputs.one_per_row(scores, "y_score").astype(np.float64)
    low, high = scores.min(), scores.max()
    # Scores that differ only by rounding would leave the bins no width.
    room = 0 if high - low > 1e-9 * abs(high) else max(abs(high), 1) / 2
    edges = np.linspace(low - room, high + room, n_bins + 1)
    ax = _style.axes(ax, (5.0, 3.6))
    for rows, colour in zip((~is_positive, is_positive), _style.COLOURS, strict=False):
        if len(codes := np.unique(actual.codes[rows])):
            name = actual.classes[codes[0]] if len(codes) == 1 else "other classes"
            own = None if weights is None else weights[rows]
            counts = np.histogram(scores[rows], edges, weights=own)[0]
            look: _style.Look = {"facecolor": (colour, 0.45), "edgecolor": colour, "linewidth": 1}
            ax.stairs(counts, edges, fill=True, label=_style.entry(name), **look)
    if threshold is not None:
        caption = f"threshold {threshold:.4g}"
        ax.axvline(threshold, color="black", linestyle="--", linewidth=1, label=caption)
    _style.name_axes(ax, "score", "rows" if weights is None else "weight")
    _style.legend(ax)
    return ax


def calibration(
    y_true: VectorLike,
    y_prob: VectorLike,
    *,
    pos_label: Label = None,
    n_bins: int = 10,
    strategy: str = "uniform",
    sample_weight: VectorLike | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of positives against the predicted probability; the diagonal is perfect.

    Up to 30 bins, each point is marked with its number of rows, or their weight.

    Parameters
    ----------
    y_true, y_prob, pos_label, n_bins, strategy, sample_weight
        As for `fastclf.metrics.calibration_curve`.
    label, ax
        As for `roc`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    actual, predicted, totals = calibration_bins(
        y_true, y_prob, pos_label, n_bins, strategy, sample_weight
    )
    brier = metrics.brier_score_loss(
        y_true, y_prob, pos_label=pos_label, sample_weight=sample_weight
    )
    figure = f"Brier score {brier:.3f}"
    ax = _style.axes(ax, _SQUARE)
    ax.plot([0, 1], [0, 1], **_style.GUIDE)
    colour = _draw_curve(ax, predicted, actual, label, figure, marker="o", markersize=4)
    if len(totals) <= _MOST_COUNTED_BINS:
        for x, y, total in zip(predicted, actual, totals, strict=True):
            count = f"{total:,.0f}" if total >= 100 else f"{total:.3g}"
            side = -1 if y < x else 1  # away from the diagonal, unless that leaves the axes
            side = side if 0.05 < y < 0.95 else 1 if y < 0.5 else -1
            ax.annotate(count, (x, y), (0, 9 * side), color=colour, **_COUNT)
    _style.name_axes(ax, "mean predicted probability", "share of positives")
    _style.legend(ax)
    return ax
