"""The eleven ratios of the four counts, their averages, and what happens at 0 / 0."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastclf._compute import Array
from fastclf._estimator.parameters import INFINITY, Rule, one_of, real
from fastclf._typing import Label
from fastclf._warnings import warn
from fastclf.metrics._counts import Outcomes

Scores: TypeAlias = Any  # a float, or with `average=None` an array; a union would need a cast
ZeroDivision: TypeAlias = float | str

BETA = real(0) | INFINITY
NAN = Rule("nan", lambda v: isinstance(v, float | np.floating) and math.isnan(v))
_FILL = Rule("0, 1", lambda v: isinstance(v, int | float | np.number) and v in (0, 1))
ZERO_DIVISION = Rule("'warn', 0, 1 or nan", (one_of("warn") | _FILL | NAN).accepts)


class Ratio(NamedTuple):
    title: str
    terms: Callable[[Outcomes], tuple[Array, Array]]  # numerator and denominator
    lack: str  # what makes the denominator zero


def unit_scale(total: float) -> float:
    """A power of two that brings `total` near one: products then fit, and no digit changes."""
    return math.ldexp(1.0, min(-math.frexp(total)[1], 1000))


def _covariances(counts: Outcomes) -> tuple[Array, Array, Array]:
    """Of being actually and predictedly positive, and the variance of each, on a common scale."""
    scale = unit_scale(sum(count[0] for count in counts))
    tn, fp, fn, tp = (count * scale for count in counts)
    return tp * tn - fp * fn, (tp + fn) * (tn + fp), (tp + fp) * (tn + fn)


def _mcc_terms(counts: Outcomes) -> tuple[Array, Array]:
    covariance, actual, predicted = _covariances(counts)
    return covariance, np.sqrt(actual * predicted)


def _overall_mcc_terms(counts: Outcomes) -> tuple[Array, Array]:
    """Gorodkin's R_K (2004), summed class by class so that no two large squares are subtracted."""
    covariance, actual, predicted = (term.sum(keepdims=True) for term in _covariances(counts))
    return covariance, np.sqrt(actual * predicted)


_NO_POSITIVES, _NO_NEGATIVES = "no true samples", "no actual negatives"
_NONE_FLAGGED, _ALL_FLAGGED = "no predicted samples", "no predicted negatives"
_CONSTANT = "actual or predicted labels that never vary"
_ABSENT = "no true nor predicted samples"


def f_ratio(beta: float) -> Ratio:
    """The harmonic mean of precision and recall, in which recall counts beta squared times."""
    share = 1 / (1 + float(beta) * float(beta))
    return Ratio("F-score", lambda c: (c.tp, c.tp + (share * c.fp + (1 - share) * c.fn)), _ABSENT)


RATIOS = {
    "tpr": Ratio("Recall", lambda c: (c.tp, c.tp + c.fn), _NO_POSITIVES),
    "tnr": Ratio("TNR", lambda c: (c.tn, c.tn + c.fp), _NO_NEGATIVES),
    "fnr": Ratio("FNR", lambda c: (c.fn, c.tp + c.fn), _NO_POSITIVES),
    "fpr": Ratio("FPR", lambda c: (c.fp, c.tn + c.fp), _NO_NEGATIVES),
    "ppv": Ratio("Precision", lambda c: (c.tp, c.tp + c.fp), _NONE_FLAGGED),
    "npv": Ratio("NPV", lambda c: (c.tn, c.tn + c.fn), _ALL_FLAGGED),
    "fdr": Ratio("FDR", lambda c: (c.fp, c.tp + c.fp), _NONE_FLAGGED),
    "for": Ratio("FOR", lambda c: (c.fn, c.tn + c.fn), _ALL_FLAGGED),
    "accuracy": Ratio("Accuracy", lambda c: (c.tp + c.tn, c.tp + c.tn + c.fp + c.fn), "no samples"),
    "f1": f_ratio(1),
    "mcc": Ratio("MCC", _mcc_terms, _CONSTANT),
}
JACCARD = Ratio("Jaccard", lambda c: (c.tp, c.tp + c.fp + c.fn), _ABSENT)
OVERALL_MCC = Ratio("MCC", _overall_mcc_terms, _CONSTANT)


def evaluate(ratio: Ratio, counts: Outcomes) -> Array:
    """The ratio for each set of counts; NaN where it is undefined."""
    numerator, denominator = ratio.terms(counts)
    values = np.full(len(numerator), np.nan)
    return np.divide(numerator, denominator, out=values, where=denominator > 0)


def warn_undefined(description: str) -> None:
    warn(
        f"{description} Choose the value with zero_division: 0, 1, or nan to leave it out of"
        " averages.",
        UndefinedMetricWarning,
    )


def filled(
    ratio: Ratio,
    counts: Outcomes,
    zero_division: ZeroDivision,
    labels: list[Label] | None = None,
    complain: Callable[[str], None] = warn_undefined,
) -> Array:
    """The ratio, with `zero_division` where it is undefined. `labels` name those in a warning."""
    values = evaluate(ratio, counts)
    undefined = np.isnan(values).nonzero()[0]
    if len(undefined) and zero_division == "warn":
        where = "" if labels is None else f" for labels {[labels[at] for at in undefined[:10]]}"
        complain(f"{ratio.title} is ill-defined and being set to 0.0{where} due to {ratio.lack}.")
    values[undefined] = 0.0 if zero_division == "warn" else zero_division
    return values


def pooled(counts: Outcomes) -> Outcomes:
    """All classes' counts together, shrunk by a power of two so that they cannot overflow."""
    scale = unit_scale(len(counts.tp))
    return Outcomes(*((count * scale).sum(keepdims=True) for count in counts))


def mean(values: Array, weights: Array | None = None) -> float:
    """What weighs nothing is left out, even if it is NaN. NaN if nothing is left."""
    if weights is None:
        return float(values.sum() / len(values)) if len(values) else math.nan
    if not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    weights = weights * unit_scale(weights.sum())
    return float((values * weights).sum() / weights.sum()) if len(values) else math.nan


def mean_of_defined(values: Array, weights: Array | None = None) -> float:
    """The mean of the values that are not NaN; the plain one if they all weigh nothing."""
    if not (defined := values == values).all():
        values, weights = values[defined], None if weights is None else weights[defined]
    return mean(values, weights if weights is not None and weights.any() else None)
