"""The confusion matrix as a picture."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastclf._typing import VectorLike
from fastclf.metrics._confusion import labelled_confusion
from fastclf.plot import _style

_MOST_NUMBERED, _MOST_NAMED = 30, 50  # classes
_UNITS = {
    "true": "share of the actual class",
    "pred": "share of the predicted class",
    "all": "share of all rows",
}


def confusion_matrix(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    labels: VectorLike | None = None,
    sample_weight: VectorLike | None = None,
    normalize: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the confusion matrix, a row for each actual class. Up to 30 classes, cells are numbered.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight, normalize
        As for `fastclf.metrics.confusion_matrix`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    classes, matrix = labelled_confusion(y_true, y_pred, labels, sample_weight, normalize)
    side = min(3 + 0.3 * len(classes), 11)
    ax = _style.axes(ax, (side + 1, side))
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=matrix.max() or 1, interpolation="nearest")
    is_whole = matrix.dtype.kind == "i"
    unit = _UNITS[normalize] if normalize else "rows" if sample_weight is None else "weight"
    ax.figure.colorbar(image, ax=ax, label=unit, shrink=0.8, ticks=MaxNLocator(5, integer=is_whole))
    ticks = range(0, len(classes), -(-len(classes) // _MOST_NAMED))
    names = [_style.short(classes[at]) for at in ticks]
    is_crowded = len(names) * max(map(len, names)) > 36
    slant: _style.Look = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    ax.set_xticks(ticks, names, **slant, **_style.PLAIN)
    ax.set_yticks(ticks, names, **_style.PLAIN)
    _style.name_axes(ax, "predicted class", "actual class")
    if len(classes) <= _MOST_NUMBERED:
        form = "," if is_whole else ".2f" if normalize else ".3g"
        for (row, column), value in np.ndenumerate(matrix):
            ink = "white" if value > 0.6 * matrix.max() else "black" if value else "#aaaaaa"
            size = "medium" if len(classes) <= 5 else "x-small"
            ax.text(column, row, f"{value:{form}}", ha="center", va="center", color=ink, size=size)
    return ax
