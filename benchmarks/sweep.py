"""Every estimator beside scikit-learn's, over rows, columns, classes, density and class overlap.

`python -m benchmarks.sweep` looks for cliffs: shapes on which a route is the slower of the two.
"""

import argparse
import warnings

from fastclf._cli.models import Contender
from fastclf._estimator.display import format_seconds, text_row

from .measure.shapes import SHORTENED, Shape, on_shape
from .worker import Figures

_NOTICEABLE_SECONDS = 0.01
_HEAD = ["", "", "fit", "sklearn", "ratio", "predict", "sklearn", "ratio", ""]
_WIDTHS = [15, 15, *[8, 8, 7] * 2, 7]

SHAPES = {
    "plain": Shape(),
    "rows-100": Shape(rows=100),
    "rows-2e4": Shape(rows=20_000),
    "rows-1e5": Shape(rows=100_000, columns=10),
    "columns-2": Shape(columns=2),
    "columns-300": Shape(rows=1_000, columns=300),
    "columns-5e3": Shape(rows=200, columns=5_000),
    "columns-5e4": Shape(rows=50, columns=50_000),
    "classes-10": Shape(classes=10),
    "classes-30-wide": Shape(rows=600, columns=500, classes=30),
    "classes-200": Shape(classes=200, columns=10),
    "density-0.002%": Shape(rows=1_000, columns=500_000, density=0.00002),
    "density-0.02%": Shape(rows=20_000, columns=50_000, density=0.0002),
    "density-0.1%": Shape(columns=20_000, density=0.001),
    "density-2%": Shape(rows=1_000, columns=3_000, classes=10, density=0.02),
    "density-30%": Shape(columns=100, density=0.3),
    "apart": Shape(rows=10_000, columns=6, separation=8),
    "apart-1e5": Shape(rows=100_000, columns=6, separation=8),
    "apart-wide": Shape(rows=3_000, columns=500, separation=30),
    "apart-classes": Shape(rows=20_000, classes=10, separation=8),
    "noise": Shape(separation=0),
    "noise-2e4": Shape(rows=20_000, separation=0),
}
SWEPT = SHORTENED | {
    "knn-l1": SHORTENED["knn"].given(p=1),
    "lasso": SHORTENED["logistic"].given(l1_ratio=1, solver="liblinear"),
    "svc-linear": SHORTENED["svc"].given(kernel="linear"),
}


def _is_too_long(model: Contender, shape: Shape) -> bool:
    """For scikit-learn, whose SVC needs rows times support vectors, and MLP steps times columns."""
    if model.name == "MLPClassifier":
        return shape.rows * shape.columns > 10**8
    return model.name == "SVC" and shape.rows > 10_000 and shape.separation <= 1


def measure(model: str, shape: str) -> list[Figures]:
    """Our seconds and scikit-learn's; none if the latter refuses the data or takes too long."""
    if _is_too_long(SWEPT[model], SHAPES[shape]):
        return []
    try:
        theirs = on_shape(SWEPT[model], SHAPES[shape], "sklearn")
    except ValueError:
        return []
    both = [on_shape(SWEPT[model], SHAPES[shape], "fastclf"), theirs] if theirs else []
    if SWEPT[model].module in ("neighbors", "impute"):  # which may do their work in either call
        for seconds in both:
            seconds["fit"] += seconds["predict"]
    return both


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SWEPT, default=list(SWEPT))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(text_row(_HEAD, _WIDTHS))
    n_losses = 0
    for shape in options.shapes:
        for model in options.models:
            if both := measure(model, shape):
                cells, is_loss = [model, shape], False
                for ours, theirs in zip(*(seconds.values() for seconds in both), strict=True):
                    cells += [format_seconds(ours), format_seconds(theirs), f"{theirs / ours:.1f}x"]
                    is_loss |= ours > max(theirs, _NOTICEABLE_SECONDS)
                print(text_row([*cells, "SLOWER" * is_loss], _WIDTHS), flush=True)
                n_losses += is_loss
    print(f"Slower than scikit-learn, on a call of 10 ms or more: {n_losses}")


if __name__ == "__main__":
    main()
