"""What a model predicts over the plane of two features."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fastclf._compute import Array
from fastclf._data import checks
from fastclf._estimator import columns, features
from fastclf._estimator.labels import as_labels, codes_among, encode_labels
from fastclf._estimator.parameters import FLAG, integer
from fastclf._typing import MatrixLike, VectorLike
from fastclf.metrics import accuracy_score
from fastclf.plot import _models, _style
from fastclf.plot._models import Names

_MOST_POINTS = 2000
_MOST_LEGEND_ENTRIES = 20
_RESOLUTION = integer(2, 2000)
_TWO_NUMBERS = "A surface is drawn over two numeric columns; fit the model on two."


class _Plane(NamedTuple):
    points: Array
    names: list[str]
    frame: nw.DataFrame | None  # X, if it is a data frame

    def grid(self, model: BaseEstimator, resolution: int) -> tuple[Array, Array, MatrixLike]:
        """Positions along each axis, and all their pairs in the form that X had."""
        low, high = np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0)
        margin = np.where(high > low, high - low, np.where(high != 0, abs(high), 1)) / 12
        start = low - margin
        if get_tags(model).input_tags.positive_only:
            start = start.clip(min=0)
        across, up = np.linspace(start, high + margin, resolution).T
        cells = [mesh.ravel() for mesh in np.meshgrid(across, up)]
        if self.frame is None:
            return across, up, np.column_stack(cells)
        named = dict(zip(self.frame.columns, cells, strict=True))
        return across, up, nw.from_dict(named, backend=self.frame.implementation).to_native()


def _read_plane(X: MatrixLike, feature_names: Names | None) -> _Plane:
    table = columns.as_table(X)
    shape = (getattr(X, "shape", None) or np.asarray(X).shape) if table is None else table.shape
    if len(shape) != 2 or shape[1] != 2 or shape[0] == 0:
        raise ValueError(f"X has shape {shape}. {_TWO_NUMBERS}")
    frame = None
    if table is not None:
        if table.columns is not None and not isinstance(X, list):
            frame = nw.from_native(table.native, eager_only=True)
        X = np.column_stack(
            [columns.as_numbers(column, _TWO_NUMBERS) for column in columns.columns_of(table)]
        )
    rows = features.read_rows(X, "A surface", 1, accept_sparse=True)
    checks.check_finite(rows, None, allow_nan=True)
    points = rows.to_array()
    if np.isnan(points).any(axis=1).all():
        raise ValueError("Every row of X has a missing value, so there is nothing to draw.")
    if feature_names is None:
        feature_names = ["x0", "x1"] if frame is None else frame.columns
    names = _models.given_names(feature_names, 2, "feature_names")
    return _Plane(points.astype(np.float64), [_style.short(name) for name in names], frame)


def _sample(rows: Array) -> Array:
    if len(rows) <= _MOST_POINTS:
        return rows
    return np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)


def _draw_points(ax: Axes, points: Array, codes: Array, classes: Array) -> None:
    # A sample may miss a rare class, so each class's first row joins it.
    rows = np.flatnonzero(~np.isnan(points).any(axis=1))
    rows = np.union1d(_sample(rows), rows[np.unique(codes[rows], return_index=True)[1]])
    size = np.clip(3000 / len(rows), 9, 30)
    for code, colour in enumerate(_style.class_colours(len(classes))):
        across, up = points[rows[codes[rows] == code]].T
        edge: _style.Look = {"edgecolors": [0.5 * colour], "linewidths": 0.4}
        name = _style.entry(classes[code])
        ax.scatter(across, up, size, color=colour, marker=_style.marker(code), label=name, **edge)


def _regions(
    model: BaseEstimator, grid: MatrixLike, classes: Array, resolution: int, shade: bool
) -> Array:
    """An image of the predictions: each class's colour, paler where the model is less sure."""
    codes = codes_among(classes, as_labels(model.predict(grid)))
    strength = np.full(len(codes), 0.3)
    if shade:
        proba = model.predict_proba(grid)
        even = 1 / max(proba.shape[1], 2)
        strength = 0.05 + 0.4 * ((proba.max(axis=1) - even) / (1 - even)).clip(0, 1)
    image = 1 - strength[:, None] * (1 - _style.class_colours(len(classes))[codes])
    image, codes = image.reshape(resolution, resolution, 3), codes.reshape(resolution, resolution)
    image[1:][codes[1:] != codes[:-1]] = image[:, 1:][codes[:, 1:] != codes[:, :-1]] = 0.45
    return image


def _draw_surface(
    ax: Axes | None,
    model: BaseEstimator,
    plane: _Plane,
    y: VectorLike,
    resolution: int,
    shade: bool = False,
) -> Axes:
    steps, classifier = _models.unwrap(model)
    first = [*steps, classifier][0]
    if np.any(getattr(first, "is_categorical_", False)) or get_tags(first).input_tags.categorical:
        raise ValueError(f"The model takes a column as categories. {_TWO_NUMBERS}")
    if shade and not hasattr(model, "predict_proba"):
        raise ValueError(f"shade needs predict_proba, which this {type(model).__name__} lacks.")
    labels = as_labels(y)
    if len(labels) != len(plane.points):
        raise ValueError(
            f"X has {len(plane.points)} rows but y {len(labels)}; give one label each."
        )
    known = np.asarray(_models.attribute(model, "classes_", "pass a classifier"))
    classes = encode_labels(np.concatenate([known, encode_labels(labels)[0]], dtype=object))[0]
    across, up, grid = plane.grid(model, resolution)
    image = _regions(model, grid, classes, resolution, shade)
    ax = _style.axes(ax, (6.2, 4.2))
    # The positions are the centres of pixels, so the image reaches half a pixel beyond them.
    extent = [line[[0, -1]] + (line[1] - line[0]) * np.array([-0.5, 0.5]) for line in (across, up)]
    ax.imshow(image, extent=(*extent[0], *extent[1]), origin="lower", aspect="auto")
    _draw_points(ax, plane.points, codes_among(classes, labels), classes)
    _style.name_axes(ax, *plane.names)
    return ax


def _add_legend(owner: Axes | Figure | SubFigure, handles: list[Artist], **options: object) -> None:
    if len(handles) <= _MOST_LEGEND_ENTRIES:
        _style.legend(owner, handles=handles, **options)


def decision_surface(
    model: BaseEstimator,
    X: MatrixLike,
    y: VectorLike,
    *,
    feature_names: Names | None = None,
    shade: bool = False,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by the class that a model predicts, and draw the points on it.

    Parameters
    ----------
    model : classifier
        Fitted on two numeric columns.
    X : array-like or data frame of shape (n_samples, 2)
        The points, which set the range. Of more than 2,000, a sample is drawn.
    y : array-like of shape (n_samples,)
        Their classes. Up to 20 get a legend.
    feature_names : list of two str, optional
        By default the columns of X.
    shade : bool, default=False
        Make the colour paler where `predict_proba` is less sure.
    resolution : int, default=300
        Predictions along each axis, at most 2,000.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _RESOLUTION.check("resolution", resolution, "decision_surface")
    FLAG.check("shade", shade, "decision_surface")
    place = _style.legend_place(ax)
    ax = _draw_surface(ax, model, _read_plane(X, feature_names), y, resolution, shade)
    _add_legend(ax, ax.get_legend_handles_labels()[0], **place)
    return ax


def _fitted(model: BaseEstimator, X: MatrixLike, y: VectorLike) -> BaseEstimator:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return clone(model).fit(X, y)
    return model


def decision_surfaces(
    models: Mapping[str, BaseEstimator] | Sequence[BaseEstimator],
    X: MatrixLike,
    y: VectorLike,
    *,
    feature_names: Names | None = None,
    n_columns: int = 4,
    resolution: int = 200,
    ax: Array | Sequence[Axes] | None = None,
) -> Array:
    """A `decision_surface` for each of several models, titled with its accuracy on the points.

    Parameters
    ----------
    models : dict of str to classifier, or list of classifiers
        Fitted ones are drawn as they are. Of the others, a copy is fitted on X and y.
    X, y, feature_names, resolution
        As for `decision_surface`.
    n_columns : int, default=4
        Panels in a row of the new figure.
    ax : array of matplotlib.axes.Axes, optional
        At least one per model; spare ones are hidden.

    Returns
    -------
    ndarray of matplotlib.axes.Axes, one per model
    """
    _RESOLUTION.check("resolution", resolution, "decision_surfaces")
    integer(1).check("n_columns", n_columns, "decision_surfaces")
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise ValueError("models must be a dict of names and classifiers, or a list; not empty.")
    panels = np.array(ax, object).ravel()
    if ax is not None and len(panels) < len(models):
        raise ValueError(f"ax has {len(panels)} axes for {len(models)} models; give one each.")
    plane, is_named = _read_plane(X, feature_names), isinstance(models, Mapping)
    given = models.values() if isinstance(models, Mapping) else models
    fitted = [_fitted(model, X, y) for model in given]
    names = list(models) if is_named else [type(_models.unwrap(m)[1]).__name__ for m in fitted]
    is_new, n_columns = ax is None, min(n_columns, len(models))
    if is_new:
        n_rows = math.ceil(len(models) / n_columns)
        size = 0.5 + 2.4 * n_columns, 0.7 + 2.3 * n_rows
        panels = _style.new_axes(size, n_rows, n_columns).ravel()
    for at, (name, model) in enumerate(zip(names, fitted, strict=True)):
        panel = _draw_surface(panels[at], model, plane, y, resolution)
        title = f"{_style.short(name)}\naccuracy {accuracy_score(y, model.predict(X)):.3f}"
        panel.set_title(title, fontsize="medium", **_style.PLAIN)
        if is_new and at % n_columns:
            panel.set(ylabel="", yticks=[])
        if is_new and at + n_columns < len(models):
            panel.set(xlabel="", xticks=[])
    for spare in panels[len(models) :]:
        spare.set_axis_off()
    handles = panels[0].get_legend_handles_labels()[0]
    if is_new:
        _add_legend(panels[0].figure, handles, loc="outside lower center", ncols=2 * n_columns)
    else:
        _add_legend(panels[0], handles)
    return panels[: len(models)]


def _support_rows(model: BaseEstimator, X: MatrixLike, n_rows: int) -> Array:
    """The rows of X that are support vectors, after checking that they really are."""
    rows = _models.attribute(model, "support_", "pass an SVC")
    steps, svc = _models.unwrap(model)
    if len(svc.classes_) != 2:
        raise ValueError(
            f"A margin lies between two classes, but the model has {len(svc.classes_)}; fit it on"
            " two, or use decision_surface."
        )
    for step in steps:
        X = step.transform(X)
    seen, kept = (
        matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix, np.float64)
        for matrix in (X, svc.support_vectors_)
    )
    # With a callable kernel, the model keeps no vectors to compare.
    if n_rows != svc.shape_fit_[0] or (kept.size and not np.allclose(seen[rows], kept, atol=0)):
        raise ValueError("X must be the rows that the model was fitted on, in the same order.")
    return rows


def svm_margin(
    model: BaseEstimator,
    X: MatrixLike,
    y: VectorLike,
    *,
    feature_names: Names | None = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """A `decision_surface` with the edges of an SVM's margin dashed and its support vectors ringed.

    Parameters
    ----------
    model : SVC, or a pipeline that ends in one
        Fitted on two columns and two classes.
    X, y : array-like
        Its training rows.
    feature_names, resolution, ax
        As for `decision_surface`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _RESOLUTION.check("resolution", resolution, "svm_margin")
    plane, place = _read_plane(X, feature_names), _style.legend_place(ax)
    rows = _support_rows(model, X, len(plane.points))
    ax = _draw_surface(ax, model, plane, y, resolution)
    across, up, grid = plane.grid(model, resolution)
    values = model.decision_function(grid).reshape(resolution, resolution)
    ax.contour(
        across, up, values, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"], linewidths=1
    )
    ring: _style.Look = {"s": 80, "facecolors": "none", "edgecolors": "black", "linewidths": 0.7}
    ax.scatter(*plane.points[_sample(rows)].T, label=f"{len(rows):,} support vectors", **ring)
    margin = Line2D([], [], color="black", linestyle="--", linewidth=1, label="margin")
    _add_legend(ax, [*ax.get_legend_handles_labels()[0], margin], **place)
    return ax
