"""The study's figure and tables, from asv's results: `python -m benchmarks.report`."""

import argparse
import ast
import itertools
import json
import math
from collections import defaultdict
from pathlib import Path

from fastclf._cli.models import STUDIED
from fastclf._cli.models import STUDIED_ROWS as ROWS
from fastclf._estimator.display import format_bytes, format_seconds
from fastclf.model_selection._scaling import growth_exponent

from .contenders import RIVALS

# (figure, model, rows, library) -> value, NaN where it was not run
Results = defaultdict[tuple[str, str, int, str], float]
_PREFIX = "suite.Study"
_PANELS = (
    ("tree", "ensemble", "neighbors"),
    ("linear_model",),
    ("naive_bayes", "discriminant_analysis"),
    ("svm",),
    ("neural_network",),
)
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00")  # Okabe and Ito's


def read_results(paths: list[Path]) -> Results:
    results: Results = defaultdict(lambda: math.nan)
    for path in paths:
        stored = json.loads(path.read_text())
        for name, columns in stored["results"].items():
            if name.startswith(_PREFIX):
                entry = dict(zip(stored["result_columns"], columns, strict=False))
                cells = itertools.product(*entry["params"])
                for cell, value in zip(cells, entry["result"] or [], strict=False):
                    if value is not None and not math.isnan(value):
                        model, rows, *library = map(ast.literal_eval, cell)
                        model, library = *model.split(), *library  # a rival follows its model
                        results[name.partition(".track_")[2], model, rows, library] = value
    return results


def _markdown(head: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, rule, *lines])


def _ratio(value: float) -> str:
    return "not run" if math.isnan(value) else f"{value:,.{0 if value >= 10 else 1}f}x"


def _speed_table(results: Results, step: str) -> str:
    def cell(model: str, rows: int) -> str:
        ours = results[step, model, rows, "fastclf"]
        if math.isnan(ours):
            return "not run"
        return f"{format_seconds(ours)} ({_ratio(results[step, model, rows, 'sklearn'] / ours)})"

    def exponent(model: str, sizes: tuple[int, ...]) -> str:
        seconds = [results[step, model, rows, "fastclf"] for rows in sizes]
        if step == "fit" and model.startswith("mlp"):
            epochs = [results["epochs", model, rows, "fastclf"] for rows in sizes]
            seconds = [total / count for total, count in zip(seconds, epochs, strict=True)]
        return f"{growth_exponent(sizes, seconds):.2f}".replace("nan", "-")

    head = [step.title(), *(f"{rows:,} rows" for rows in ROWS), "Exponent", "Last step"]
    return _markdown(
        head,
        [
            [
                model,
                *(cell(model, n) for n in ROWS),
                exponent(model, ROWS),
                exponent(model, ROWS[-2:]),
            ]
            for model in STUDIED
        ],
    )


def _rival_table(results: Results) -> str:
    def ratios(model: str, rows: int, library: str) -> str:
        both = [
            _ratio(results[step, model, rows, library] / results[step, model, rows, "fastclf"])
            for step in ("fit", "predict")
        ]
        return "not run" if "not run" in both else " / ".join(both)

    lines = [
        [f"{model}, {title}", *(ratios(model, rows, library) for rows in ROWS)]
        for model in STUDIED
        for library, title in RIVALS.items()
        if not math.isnan(results["fit", model, ROWS[0], library])
    ]
    return _markdown(["Fit / predict", *(f"{rows:,} rows" for rows in ROWS)], lines)


def _quality_table(results: Results) -> str:
    """At the most rows that both libraries ran, and fastclf's peak at the most that it ran."""
    lines = []
    for model in STUDIED:
        ran = [rows for rows in ROWS if results["fit", model, rows, "fastclf"] > 0]
        shared = [rows for rows in ran if results["fit", model, rows, "sklearn"] > 0]
        if shared:
            error, peak, epochs = (
                [results[figure, model, shared[-1], library] for library in ("fastclf", "sklearn")]
                for figure in ("error", "peak_memory", "epochs")
            )
            both = [
                [f"{1 - share:.4f}" for share in error],
                [format_bytes(count) for count in peak if count > 0],
                [f"{count:.0f}" for count in epochs if count > 0],
            ]
            largest = format_bytes(results["peak_memory", model, ran[-1], "fastclf"])
            lines.append([model, f"{shared[-1]:,}", *map(" / ".join, both), largest])
    head = ["fastclf / scikit-learn", "Rows", "Accuracy", "Peak memory", "Epochs"]
    return _markdown([*head, "fastclf's peak at its most rows"], lines)


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    figure.suptitle("Seconds against rows: fastclf solid, scikit-learn dotted")
    grid = figure.subplots(2, len(_PANELS), sharex=True, sharey=True)
    for axes, modules in zip(grid.T, _PANELS, strict=True):
        names = [name for name, model in STUDIED.items() if model.module in modules]
        for ax, step in zip(axes, ("fit", "predict"), strict=True):
            for name, colour, marker in zip(names, _COLOURS, "os^DvP", strict=False):
                style = {"color": colour, "marker": marker, "markersize": 4}
                ours, theirs = (
                    [results[step, name, n, lib] for n in ROWS] for lib in ("fastclf", "sklearn")
                )
                ax.loglog(ROWS, ours, label=name, **style)
                ax.loglog(ROWS, theirs, linestyle=":", linewidth=1, fillstyle="none", **style)
            ax.set(xlabel="rows", ylabel=f"seconds to {step}")
            ax.label_outer()
            ax.grid(alpha=0.3)
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "columnspacing": 0.6}
        axes[0].legend(ncols=2, fontsize=8, frameon=False, handlelength=1.2, **above)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="asv results; later ones win (default: the newest)"
    )
    parser.add_argument("--figure", type=Path, default=Path(".asv/study.png"))
    options = parser.parse_args()
    found = sorted(Path(".asv/results").glob("*/*-*.json"), key=lambda path: path.stat().st_mtime)
    results = read_results(options.files or found[-1:])
    if not results:
        parser.error("no results of the study; run asv first, with --set-commit-hash")
    draw(results, options.figure)
    tables = [_speed_table(results, "fit"), _speed_table(results, "predict")]
    print(*tables, _rival_table(results), _quality_table(results), sep="\n\n")
    print(f"\nThe figure is in {options.figure}")


if __name__ == "__main__":
    main()
