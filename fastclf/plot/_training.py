"""How the loss fell during a fit."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from fastclf.plot import _models, _style

_CURE = 'fit an MLPClassifier with "adam" or "sgd", or a LogisticRegression with solver="gd"'


def loss_curves(
    models: BaseEstimator | Sequence[BaseEstimator] | Mapping[str, BaseEstimator],
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the training loss of each pass over the data, and any validation loss dashed.

    Parameters
    ----------
    models : fitted model with `loss_curve_`, or a list of such models, or a dict of names and them
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(models, list | tuple):
        models = {f"model {at + 1}": model for at, model in enumerate(models)}
    named = models if isinstance(models, Mapping) else {"training": models}
    if not named:
        raise ValueError("models is empty; give a fitted model, or a dict of names and models.")
    curves = [_models.attribute(model, "loss_curve_", _CURE) for model in named.values()]
    ax = _style.axes(ax, (5.0, 3.6))
    for (name, model), losses in zip(named.items(), curves, strict=True):
        epochs, style = np.arange(1, len(losses) + 1), _style.next_line(ax)
        marker = "o" if len(losses) == 1 else None
        ax.plot(epochs, losses, marker=marker, label=_style.entry(name), **style)
        if held_out := getattr(_models.unwrap(model)[1], "validation_loss_curve_", None):
            caption = _style.entry(name, ", validation") if named is models else "validation"
            look = {"color": style["color"], "linestyle": "--", "marker": marker}
            ax.plot(epochs[-len(held_out) :], held_out, label=caption, **look)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    _style.name_axes(ax, "pass over the training rows", "loss")
    _style.legend(ax)
    return ax
