"""The pictures of `Comparison.plot` and `ScalingCurve.plot`."""

import math

from matplotlib.axes import Axes

from fastclf._compute import Array
from fastclf._estimator.display import format_seconds
from fastclf._estimator.indexing import Data
from fastclf.plot import _style


def draw_comparison(rows: list[dict[str, Data]], key: str, title: str, ax: Axes | None) -> Axes:
    """A line for each model: its score with the spread over folds, and its fit time."""
    ax = _style.axes(ax, _style.size_for_rows(len(rows)))
    scores, spreads = ([row[name] for row in rows] for name in (key, f"{key}_std"))
    ax.errorbar(scores, range(len(rows)), xerr=spreads, fmt="o", color=_style.COLOURS[0], capsize=3)
    ax.grid(axis="y", color="#e5e5e5")
    _style.name_rows(ax, (row["model"] for row in rows))
    _style.name_axes(ax, f"{title} (mean ± standard deviation over folds)", "model")
    times = [
        row["status"] if math.isnan(row["fit_seconds"]) else format_seconds(row["fit_seconds"])
        for row in rows
    ]
    margin = ax.secondary_yaxis("right")
    margin.set_yticks(range(len(rows)), times)
    margin.set_ylabel("fit time")
    return ax


def draw_growth(sizes: Array, times: dict[str, Array], title: str, ax: Axes | None) -> Axes:
    """Seconds against rows on logarithmic axes, where a power law is a straight line."""
    ax = _style.axes(ax)
    for at, (name, seconds) in enumerate(times.items()):
        caption = _style.entry(title, f": {name}")
        ax.loglog(sizes, seconds, marker=_style.marker(at), label=caption, **_style.next_line(ax))
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes], rotation=45 if len(sizes) > 5 else 0)
    ax.set_xticks([], minor=True)
    ax.grid(color="#e5e5e5")
    _style.name_axes(ax, "rows", "seconds")
    _style.legend(ax)
    return ax
