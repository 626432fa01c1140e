"""The timing study on half-moons, which the asv suite shares."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from fastclf._cli.models import STUDIED
from fastclf._cli.samples import moons
from fastclf._compute import Array
from fastclf._estimator.display import format_seconds, text_row
from fastclf._estimator.indexing import Data
from fastclf.model_selection._scaling import best_seconds, growth_exponent


def fit_and_predict_seconds(
    estimator: BaseEstimator, X: Data, y: Array, X_test: Data, budget: float = 0.2
) -> tuple[float, float]:
    """Seconds to fit and to predict, each repeated within the budget; it is left fitted."""
    fit = best_seconds(lambda: estimator.fit(X, y), budget)
    return fit, best_seconds(lambda: estimator.predict(X_test), budget)


def run(models: Sequence[str], sizes: Sequence[int]) -> None:
    """Print each model's times as they are measured, and how they grow."""
    widths = [14, 7, *[10] * len(sizes), 8]
    print(text_row(["model", "", *(f"{size:,}" for size in sizes), "exponent"], widths))
    samples = [moons(size) for size in sizes]
    for name in models:
        times = [fit_and_predict_seconds(STUDIED[name].build(), X, y, X) for X, y in samples]
        for step, seconds in zip(("fit", "predict"), zip(*times, strict=True), strict=True):
            exponent = f"{growth_exponent(sizes, seconds):.2f}" if len(sizes) > 1 else "-"
            cells = [name, step, *map(format_seconds, seconds), exponent]
            print(text_row(cells, widths), flush=True)
