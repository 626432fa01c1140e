"""The one sorted sweep over scores, from which every curve and threshold follows."""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.sorting import scratch_around, sort
from fastclf._data.rows import contiguous
from fastclf._typing import Label, VectorLike
from fastclf.metrics import _inputs
from fastclf.metrics._counts import Outcomes
from fastclf.metrics._kernels.sweep import merge, split


class Sweep(NamedTuple):
    """Point 0 flags no row; point i + 1 flags the rows that score at least `thresholds[i]`."""

    thresholds: Array  # the distinct scores, descending
    fp: Array
    tp: Array

    def outcomes(self) -> Outcomes:
        return Outcomes(self.fp[-1] - self.fp, self.fp, self.tp[-1] - self.tp, self.tp)

    def threshold(self, point: int | np.integer) -> float:
        return self.thresholds[point - 1].item() if point else np.inf


def sweep(is_positive: Array, scores: Array, weights: Array | None) -> Sweep:
    """Sort each class apart and merge the two. Rows of weight zero give no thresholds."""
    if weights is not None and not weights.all():
        kept = weights != 0
        is_positive, scores, weights = is_positive[kept], scores[kept], weights[kept]
    n_rows = len(scores)
    if n_rows == 0:
        return Sweep(scores, np.zeros(1), np.zeros(1))
    keys, key_weights = np.empty(n_rows, np.int64), None if weights is None else np.empty(n_rows)
    n_negative = split(contiguous(scores), weights, contiguous(is_positive), keys, key_weights)
    thresholds, fp, tp = np.empty(n_rows, scores.dtype), np.empty(n_rows + 1), np.empty(n_rows + 1)

    def sort_class(run: slice) -> None:
        # The outputs are not needed yet, and fresh memory costs as much as a pass of the sort.
        scratch = scratch_around(fp[run].view(np.int64), tp[run])
        sort(keys[run], None if key_weights is None else key_weights[run], scratch)

    _inputs.side_by_side(sort_class, [slice(0, n_negative), slice(n_negative, n_rows)], n_rows)
    n_cuts = merge(keys, key_weights, n_negative, thresholds, fp, tp)
    return Sweep(thresholds[:n_cuts], fp[: n_cuts + 1], tp[: n_cuts + 1])


def read_scored(
    y_true: VectorLike, y_score: VectorLike, sample_weight: VectorLike | None
) -> tuple[Array, Array, Array | None]:
    scores = _inputs.read_numbers(y_score, "y_score")
    target, weights = _inputs.read_truth(y_true, sample_weight, scores, "y_score")
    return target, scores, weights


def read_binary(
    y_true: VectorLike, y_score: VectorLike, pos_label: Label, sample_weight: VectorLike | None
) -> tuple[Array, Array, Array | None]:
    """The arguments of `sweep`, for the positive class against all others."""
    target, scores, weights = read_scored(y_true, y_score, sample_weight)
    is_positive = _inputs.positive_rows(_inputs.encode(target, "y_true"), pos_label)
    return is_positive, _inputs.one_per_row(scores, "y_score"), weights


def sweep_both_classes(
    y_true: VectorLike, y_score: VectorLike, pos_label: Label, sample_weight: VectorLike | None
) -> Sweep:
    curve = sweep(*read_binary(y_true, y_score, pos_label, sample_weight))
    if curve.tp[-1] == 0 or curve.fp[-1] == 0:
        raise ValueError(
            f"y_true has no {'negative' if curve.tp[-1] else 'positive'} rows, or they weigh"
            " nothing; give rows of both kinds."
        )
    return curve
