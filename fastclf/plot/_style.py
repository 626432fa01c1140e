"""What all pictures share: colours, new axes, and labels that stay text."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure, SubFigure

from fastclf._compute import Array

Look: TypeAlias = dict[str, Any]  # keyword arguments for matplotlib

# Okabe and Ito's palette, which the common forms of colour blindness leave distinct.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#666666"
GUIDE: Look = {"color": GREY, "linestyle": ":", "linewidth": 1}
# matplotlib would read a name such as "cost in $, or $1000s" as a formula.
PLAIN: Look = {"parse_math": False, "usetex": False}

_MARKERS = "o^sDvP<X>*h"
_DASHES = ("-", "-.", (0, (5, 1, 1, 1, 1, 1)))
_LONGEST_NAME = 40


def axes(ax: Axes | None, size: tuple[float, float] = (5.0, 4.0)) -> Axes:
    if ax is None:
        return new_axes(size)[0, 0]
    if not hasattr(ax, "plot"):
        raise ValueError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    return ax


def new_axes(size: tuple[float, float], n_rows: int = 1, n_columns: int = 1) -> Array:
    from matplotlib import pyplot  # which picks a backend, needless to those who bring their axes

    return pyplot.subplots(n_rows, n_columns, figsize=size, layout="constrained", squeeze=False)[1]


def class_colours(count: int) -> Array:
    """A row of red, green and blue for each class."""
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS[:count])[:, :3]
    return matplotlib.colormaps["viridis"](np.linspace(0, 1, count))[:, :3]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def next_line(ax: Axes) -> Look:
    """The style of one more curve, unlike those that the axes have already."""
    count = sum(line.get_gid() == "curve" for line in ax.lines)
    turn, colour = divmod(count, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)], "gid": "curve"}


def short(name: object) -> str:
    """One line that leaves room for the picture. Generated names often differ only at the end."""
    text, half = " ".join(str(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def entry(name: object, detail: str = "") -> str:
    """A legend's label. Those that start with an underscore would be left out."""
    text = short(name) + detail
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def legend(owner: Axes | Figure | SubFigure, **options: Any) -> None:
    for text in owner.legend(fontsize="small", **options).get_texts():
        text.set(**PLAIN)


def legend_place(given_ax: Axes | None) -> Look:
    """Beside a new figure's axes, where it hides nothing. Other figures may lack the room."""
    return {"loc": "upper left", "bbox_to_anchor": (1, 1)} if given_ax is None else {}


def name_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)


def name_rows(ax: Axes, names: Iterable[object]) -> None:
    """Rows 0, 1, ... from the top down."""
    labels = [short(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def size_for_rows(count: float) -> tuple[float, float]:
    return 6.0, 1.2 + 0.26 * max(count, 4)
