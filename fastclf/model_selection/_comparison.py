"""The ranked table that `compare` returns."""

import html
import math
import re
from typing import TYPE_CHECKING, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.pipeline import Pipeline

from fastclf._estimator.display import format_bytes, format_seconds, text_table
from fastclf._estimator.indexing import Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "accuracy": "accuracy",
    "f1_macro": "macro F1",
    "mcc": "MCC",
    "auc": "AUC",
    "average_precision": "avg precision",
    "log_loss": "log loss",
}
_COSTS = {
    "fit_seconds": ("fit", format_seconds),
    "predict_seconds": ("predict", format_seconds),
    "size_bytes": ("size", format_bytes),
}
RESERVED_KEYS = {"model", "status", "note", *METRICS, *_COSTS}


class FoldOutcome(NamedTuple):
    """One model on one fold."""

    status: str
    figures: dict[str, float]
    notes: list[str]


def _summarise(name: str, outcomes: list[FoldOutcome], metrics: list[str]) -> dict[str, Data]:
    setbacks = [outcome for outcome in outcomes if outcome.status != "ok"]
    notes: dict[str, str] = {}
    for outcome in (*setbacks, *outcomes):
        for note in outcome.notes:  # folds repeat a warning with other counts in it
            notes.setdefault(re.sub(r"(?<!column) [-\d][\d.,e+-]*", "", note), note)

    def values(figure: str) -> list[float]:
        return [math.nan] if setbacks else [outcome.figures[figure] for outcome in outcomes]

    row: dict[str, Data] = {"model": name}
    for metric in metrics:
        row[metric] = float(np.mean(values(metric)))
        row[f"{metric}_std"] = float(np.std(values(metric)))
    row |= {cost: float(np.mean(values(cost))) for cost in _COSTS}
    note = " ".join(" ".join(notes.values()).split())
    return row | {"status": (setbacks or outcomes)[0].status, "note": note}


class Comparison:
    """The result of `compare`; print it, or show it in a notebook.

    Attributes
    ----------
    rows : list of dict
        One per model, best first, and one for the "baseline" of always answering the commonest
        class: "model"; the mean over folds of "accuracy", "f1_macro", "mcc", "auc",
        "average_precision" and "log_loss", and of another scorer under its name, each with its
        "_std"; "score" and "score_std", which repeat the figure that ranks; "fit_seconds",
        "predict_seconds" and "size_bytes" per fold; "status" ("ok", "failed" or "out of time");
        and a "note" with the error and every warning.
    ranked_by : str
        The key of `rows` that decides the order.
    best_name_ : str or None
        The name of the first model, the baseline aside; None if no model has that score.
    best_estimator_ : Pipeline or None
        That model with its preparation, fitted on all rows.
    """

    def __init__(
        self, outcomes: dict[str, list[FoldOutcome]], baseline: list[FoldOutcome], ranked_by: str
    ) -> None:
        self._metrics = METRICS if ranked_by in METRICS else {ranked_by: ranked_by, **METRICS}
        name = "commonest class" if "baseline" in outcomes else "baseline"
        rows = [
            _summarise(*model, list(self._metrics))
            for model in (outcomes | {name: baseline}).items()
        ]
        for row in rows:
            row.update(score=row[ranked_by], score_std=row[f"{ranked_by}_std"])
        self.rows = sorted(rows, key=lambda row: np.nan_to_num(-row["score"], nan=math.inf))
        self.ranked_by = ranked_by
        best = next(row for row in self.rows if row is not rows[-1])
        if best["score"] <= rows[-1]["score"]:
            rows[-1]["note"] = f"No model does better by {ranked_by}. {rows[-1]['note']}".strip()
        self.best_name_: str | None = None if math.isnan(best["score"]) else best["model"]
        self.best_estimator_: Pipeline | None = None

    def to_frame(self, backend: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Data:
        """`rows` as a data frame of "pandas", "polars" or "pyarrow"."""
        columns = {key: [row[key] for row in self.rows] for key in self.rows[0]}
        return nw.from_dict(columns, backend=backend).to_native()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's score, with its spread, beside its fit time; return the axes."""
        from fastclf.plot._selection import draw_comparison

        return draw_comparison(self.rows, self.ranked_by, self._metrics[self.ranked_by], ax)

    def _cells(self) -> list[list[str]]:
        table = [["model", *self._metrics.values(), *(title for title, _ in _COSTS.values())]]
        for row in self.rows:
            scores = [
                "-" if math.isnan(row[metric]) else f"{row[metric]:.3f} ±{row[metric + '_std']:.3f}"
                for metric in self._metrics
            ]
            if row["status"] != "ok":
                scores[0] = row["status"]
            table.append(
                [row["model"], *scores, *(show(row[c]) for c, (_, show) in _COSTS.items())]
            )
        return table

    def _notes(self) -> list[str]:
        return [f"{row['model']}: {row['note']}" for row in self.rows if row["note"]]

    def __repr__(self) -> str:
        return "\n".join([text_table(self._cells()), *self._notes()])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        head, *body = self._cells()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return f"<table>{line('th', head)}{''.join(line('td', row) for row in body)}</table>{notes}"
