"""How much each feature matters to a model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, FuncFormatter, LogLocator, NullFormatter
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fastclf._compute import Array
from fastclf._estimator.parameters import integer
from fastclf._typing import VectorLike
from fastclf.metrics._inputs import read_numbers
from fastclf.plot import _models, _style
from fastclf.plot._models import Names

_TOP = integer(1, 200)
_GREATEST_RATIO = 1e100  # a logarithmic axis needs room beyond its points


def _leading(sizes: Array, top: int) -> tuple[Array, str]:
    """The greatest entries' positions, and a name for the axis that says if any are left out."""
    order = np.argsort(-sizes, kind="stable")[:top]
    return order, "feature" if top >= len(sizes) else f"feature (top {top} of {len(sizes):,})"


def feature_importances(
    model: BaseEstimator,
    *,
    importances: VectorLike | None = None,
    feature_names: Names | None = None,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the most important features as bars, greatest first.

    Parameters
    ----------
    model : fitted tree or forest
        Or a pipeline or search that ends in one.
    importances : array-like of shape (n_features,), optional
        Values to draw in place of `feature_importances_`, such as permutation importances.
    feature_names : list of str, optional
        By default those that the model or its pipeline knows.
    top : int, default=20
        How many features to show, at most 200.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _TOP.check("top", top, "feature_importances")
    measure = "importance"
    if importances is None:
        importances = _models.attribute(model, "feature_importances_", "pass importances")
        measure = "importance (share of the decrease in impurity)"
    count = _models.attribute(model, "n_features_in_", "pass a classifier of numeric columns")
    values = read_numbers(importances, "importances")
    if values.shape != (count,):
        raise ValueError(f"importances has shape {values.shape}; give one for each of {count}.")
    names = _models.column_names(model, feature_names, count)
    order, heading = _leading(values, top)
    ax = _style.axes(ax, _style.size_for_rows(len(order)))
    ax.barh(range(len(order)), values[order], color=_style.COLOURS[0])
    _style.name_rows(ax, (names[at] for at in order))
    _style.name_axes(ax, measure, heading)
    return ax


def _unit(steps: list[BaseEstimator]) -> str:
    """What one unit of the classifier's columns means, given the steps that made them."""
    if not steps:
        return "per unit of the feature"
    last = steps[-1]
    if isinstance(last, StandardScaler) and last.with_std:
        return "per standard deviation"
    if len(steps) > 1 or type(last).__name__ != "TablePreparer":
        return "per unit of the transformed feature"
    # Sparse input is scaled by its largest magnitude, and not centred.
    scaled = "per standard deviation" if last.offset_.any() else "per scaled unit"
    numbers = scaled if last.scale else "per unit"
    if not last.is_categorical_.any():
        return numbers
    return f"{numbers} or category" if len(last.scale_) else "per category"


def odds_ratios(
    model: BaseEstimator,
    *,
    feature_names: Names | None = None,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the factor by which one unit more of each feature multiplies the odds.

    With two classes these are the odds of the second. With more, each class has a marker, and
    the quotient of two classes' ratios is the factor for the odds between them.

    Parameters
    ----------
    model : fitted LogisticRegression
        Or a pipeline or search that ends in one; the axis says what a unit then is.
    feature_names, top, ax
        As for `feature_importances`. The ratios furthest from 1 come first.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _TOP.check("top", top, "odds_ratios")
    steps, classifier = _models.unwrap(model)
    if not (hasattr(classifier, "odds_ratios") or isinstance(classifier, LogisticRegression)):
        raise ValueError(f"Odds ratios need a LogisticRegression, got {type(classifier).__name__}.")
    coef = classifier.coef_.toarray() if sparse.issparse(classifier.coef_) else classifier.coef_
    names = _models.column_names(model, feature_names, coef.shape[1])
    order, heading = _leading(abs(coef).max(axis=0), top)
    limit = np.log(_GREATEST_RATIO)
    ratios = np.exp(coef[:, order].astype(np.float64).clip(-limit, limit))
    place = _style.legend_place(ax)
    ax = _style.axes(ax, _style.size_for_rows(len(order) * min(1 + len(coef) // 3, 3)))
    ax.axvline(1, **_style.GUIDE)
    classes = [_style.short(label) for label in classifier.classes_[-len(coef) :]]
    for code, colour in enumerate(_style.class_colours(len(coef))):
        rows = np.arange(len(order)) + 0.7 * ((code + 0.5) / len(coef) - 0.5)
        ax.hlines(rows, 1, ratios[code], color=colour, linewidth=1)
        ax.plot(
            ratios[code], rows, _style.marker(code), color=colour, label=_style.entry(classes[code])
        )
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
    if high / low < 5:
        ax.xaxis.set_major_locator(AutoLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    _style.name_rows(ax, (names[at] for at in order))
    subject = f" of {classes[0]}" if len(coef) == 1 else ""
    _style.name_axes(ax, f"odds ratio{subject}, {_unit(steps)}", heading)
    if len(coef) > 1:
        _style.legend(ax, ncols=-(-len(coef) // 15), **place)
    return ax
