"""A decision tree as boxes and branches."""

import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from fastclf._estimator.cells import level_text
from fastclf._estimator.parameters import NONE, integer, one_of
from fastclf.plot import _models, _style
from fastclf.plot._models import Names

_MOST_ENDS = 64
_LINE_LENGTHS = (22, 16, 12)
_MOST_LISTED = 4  # categories
_FONT_SIZE, _SMALLEST_FONT = 9, 7
_AUTO_DEPTH = 3


class _Box(NamedTuple):
    node: int
    depth: int
    x: float
    children: tuple["_Box", ...]


def _lay_out(model: BaseEstimator, max_depth: int | None) -> list[_Box]:
    """Ends stand at 0, 1, ... from left to right, and each parent midway between its children."""
    left, right = model.tree_.children_left, model.tree_.children_right
    boxes: list[_Box] = []
    n_ends = 0

    def place(node: int, depth: int) -> _Box:
        nonlocal n_ends
        if max(n_ends, depth) >= _MOST_ENDS:
            raise ValueError(
                f"The tree has more than {_MOST_ENDS} branches to draw, too many to read; lower"
                " max_depth, or use fastclf.tree.export_text."
            )
        if left[node] < 0 or depth == max_depth:
            boxes.append(_Box(node, depth, n_ends, ()))
            n_ends += 1
        else:
            pair = place(left[node], depth + 1), place(right[node], depth + 1)
            boxes.append(_Box(node, depth, (pair[0].x + pair[1].x) / 2, pair))
        return boxes[-1]

    place(0, 0)
    return boxes


def _question(model: BaseEstimator, node: int, names: list[str]) -> str:
    arrays = model.tree_
    feature, threshold = arrays.feature[node], arrays.threshold[node]
    name = _style.short(names[feature])
    if hasattr(model, "categories_") and model.categories_[feature] is not None:
        values = arrays.left_categories(node).tolist()
        listed = [
            _style.short(model._time_text(feature, value) or level_text(value))
            for value in values[:_MOST_LISTED]
        ]
        rest = f" and {len(values) - len(listed)} more" if len(values) > len(listed) else ""
        return f"{name} in {{{', '.join(listed)}{rest}}}"
    if np.isinf(threshold):
        return f"{name} is {'not ' * bool(threshold > 0)}missing"
    time = model._time_text(feature, threshold) if hasattr(model, "_time_text") else None
    return f"{name} ≤\N{NO-BREAK SPACE}{time or format(threshold, '.6g')}"


def _answers(model: BaseEstimator, node: int) -> list[str]:
    """The labels of the two branches. Missing values are mentioned where the fit saw some."""
    arrays, answers = model.tree_, ["yes", "no"]
    had_missing = hasattr(model, "_had_missing") and model._had_missing[arrays.feature[node]]
    if had_missing and not np.isinf(arrays.threshold[node]):
        answers[not arrays.missing_go_to_left[node]] += ",\nor missing"
    return answers


def _room(box: _Box, boxes: list[_Box]) -> float:
    """The width that a box may take, where an end has at least 1."""
    n_ends, _ = _extent(boxes)
    gaps = [abs(other.x - box.x) for other in boxes if other.depth == box.depth and other != box]
    return min([2 * box.x + 1, 2 * (n_ends - box.x) - 1, *gaps])


def _wrap(text: str, length: float) -> list[str]:
    is_long = length >= _LINE_LENGTHS[0]
    return textwrap.wrap(text, min(int(length), _LINE_LENGTHS[0]), break_long_words=is_long)


def _extent(boxes: list[_Box]) -> tuple[int, int]:
    """How many ends stand side by side, and how many levels there are."""
    return (len(boxes) + 1) // 2, 1 + max(box.depth for box in boxes)


def _font_size(ax: Axes, boxes: list[_Box], texts: list[str]) -> float:
    """The size at which the largest box fits its share of the axes."""
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    n_ends, n_levels = _extent(boxes)
    lines = [text.splitlines() for text in texts]
    across = min(
        width / n_ends * _room(box, boxes) / (0.6 * max(map(len, own)) + 1.2)
        for box, own in zip(boxes, lines, strict=True)
    )
    down = height / n_levels / (1.2 * max(map(len, lines)) + 3)
    return min(_FONT_SIZE, across, down)


def tree(
    model: BaseEstimator,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Names | None = None,
    class_names: Names | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a decision tree. A box's colour is its likeliest class, and deeper if purer.

    Parameters
    ----------
    model : fitted DecisionTreeClassifier
        Or a pipeline or search that ends in one, or one of a forest's `estimators_`.
    max_depth : int, None or "auto", default="auto"
        Levels to draw below the root; "…" marks where the tree goes on. At most 64 branches.
        "auto" draws 3, or as many as can be read in `ax`.
    feature_names : list of str, optional
        By default those that the model or its pipeline knows.
    class_names : list of str, optional
        In the order of `classes_`, which is the default.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    (NONE | integer(0) | one_of("auto")).check("max_depth", max_depth, "tree")
    arrays = _models.attribute(model, "tree_", "pass a tree, or one of a forest's estimators_")
    classes = _models.attribute(model, "classes_", "pass a classifier")
    classifier, shares = _models.unwrap(model)[1], arrays.value[:, 0]
    names = _models.column_names(model, feature_names, classifier.n_features_in_)
    class_names = _models.given_names(
        classes if class_names is None else class_names, shares.shape[1], "class_names"
    )

    def describe(box: _Box, length: int) -> str:
        share, count = shares[box.node], arrays.n_node_samples[box.node]
        room = _room(box, boxes)
        parts = [
            _question(classifier, box.node, names) if box.children else "",
            f"{_style.short(class_names[share.argmax()])} {share.max():.0%}",
            f"{count:,} row{'' if count == 1 else 's'}",
            "…" if not box.children and arrays.children_left[box.node] >= 0 else "",
        ]
        return "\n".join(line for part in parts for line in _wrap(part, length * room))

    depths = range(_AUTO_DEPTH, 0, -1) if isinstance(max_depth, str) else [max_depth]
    if ax is None:
        n_ends, n_levels = _extent(_lay_out(classifier, depths[0]))
        ax, depths = _style.axes(None, (max(1.7 * n_ends, 3), 1.25 * n_levels)), depths[:1]
        ax.set_position((0, 0, 1, 1))  # now, since the font is sized to fit
    for depth in depths:
        boxes = _lay_out(classifier, depth)
        wrappings = [[describe(box, length) for box in boxes] for length in _LINE_LENGTHS]
        sizes = [_font_size(_style.axes(ax), boxes, texts) for texts in wrappings]
        size, texts = max(sizes), wrappings[np.argmax(sizes)]
        if size >= _SMALLEST_FONT:
            break
    n_ends, n_levels = _extent(boxes)
    centred = {"ha": "center", "va": "center", "size": size, **_style.PLAIN}
    colours = _style.class_colours(len(class_names))
    for box, text in zip(boxes, texts, strict=True):
        share = shares[box.node]
        fill = 1 - 0.5 * share.max() ** 2 * (1 - colours[share.argmax()])
        frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": _style.GREY}
        ax.text(box.x, box.depth, text, bbox=frame, **centred)
        answers = _answers(classifier, box.node) if box.children else []
        for child, answer in zip(box.children, answers, strict=True):
            ax.plot([box.x, child.x], [box.depth, child.depth], color=_style.GREY, linewidth=1)
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text((box.x + child.x) / 2, box.depth + 0.5, answer, bbox=backing, **centred)
    ax.set(xlim=(-0.5, n_ends - 0.5), ylim=(n_levels - 0.5, -0.5))
    ax.set_axis_off()
    return ax
