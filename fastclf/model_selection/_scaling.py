"""How a model's time and score grow with the number of rows."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import indexable

from fastclf._compute import Array, clock
from fastclf._estimator import parameters as rules
from fastclf._estimator.display import format_seconds, text_table
from fastclf._estimator.indexing import Data, count_rows
from fastclf._estimator.progress import progress
from fastclf._typing import Seed
from fastclf.model_selection._folds import Dataset, Fold

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def best_seconds(call: Callable[[], object], budget: float = 0.2, most: int = 20) -> float:
    """The shortest of as many calls as fit the budget, at least one; compilation is left out."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = clock.seconds()
        call()
        times.append(clock.seconds() - start)
    return min(times)


def growth_exponent(sizes: ArrayLike, seconds: ArrayLike) -> float:
    """The least-squares slope of log time against log size; NaN without two measured sizes."""
    sizes, seconds = np.asarray(sizes, float), np.asarray(seconds, float)
    measured = seconds > 0
    if len(set(sizes[measured])) < 2:
        return math.nan
    return float(np.polyfit(np.log(sizes[measured]), np.log(seconds[measured]), 1)[0])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ScalingCurve:
    """The result of `scaling_curve`.

    Attributes
    ----------
    name : str
        The estimator's class.
    sizes, fit_seconds, predict_seconds, scores : ndarray
        For each size: the time to fit, the time to predict the same rows, and the estimator's
        score on held-out rows (NaN if none are left).
    fit_exponent, predict_exponent : float
        Time grows about as size to this power.
    """

    name: str
    sizes: Array
    fit_seconds: Array
    predict_seconds: Array
    scores: Array

    @property
    def fit_exponent(self) -> float:
        return growth_exponent(self.sizes, self.fit_seconds)

    @property
    def predict_exponent(self) -> float:
        return growth_exponent(self.sizes, self.predict_seconds)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw both times against size, on logarithmic axes; return the axes."""
        from fastclf.plot._selection import draw_growth

        times = {
            f"fit (exponent {self.fit_exponent:.2f})": self.fit_seconds,
            f"predict (exponent {self.predict_exponent:.2f})": self.predict_seconds,
        }
        return draw_growth(self.sizes, times, self.name, ax)

    def __repr__(self) -> str:
        columns = self.sizes, self.fit_seconds, self.predict_seconds, self.scores
        lines = [
            [f"{size:,}", format_seconds(fit), format_seconds(predict), f"{score:.3f}"]
            for size, fit, predict, score in zip(*columns, strict=True)
        ]
        exponents = ["exponent", f"{self.fit_exponent:.2f}", f"{self.predict_exponent:.2f}", ""]
        return text_table([["rows", "fit", "predict", "score"], *lines, exponents])


_MOST_SCORED_ROWS = 100_000


def scaling_curve(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    sizes: Sequence[float] | Array,
    *,
    random_state: Seed = 0,
    verbose: int = 0,
) -> ScalingCurve:
    """Time `fit` and `predict` on growing random samples of the rows.

    Each sample contains the smaller ones. Quick calls are repeated and the best time is kept.
    Up to 100,000 rows outside the largest sample are used for scoring.

    Parameters
    ----------
    estimator : estimator
        Any classifier or pipeline; it is cloned.
    X, y : array-like
        The data, as the estimator takes it.
    sizes : sequence of int or float
        Numbers of rows; floats up to 1 are shares of all rows.
    random_state : int, RandomState or None, default=0
        Seeds the samples.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    ScalingCurve
    """
    X, y = indexable(X, y)
    n_rows = count_rows(X) or 0
    rules.ARRAY_LIKE.check("sizes", sizes, "scaling_curve")
    rules.RANDOM_STATE.check("random_state", random_state, "scaling_curve")
    wanted = [size * n_rows if rules.fraction().accepts(size) else size for size in sizes]
    if not wanted or not all(map(rules.real(1, n_rows).accepts, wanted)):
        raise ValueError(f"sizes must be between 1 and the {n_rows:,} rows of X, got {sizes!r}.")
    counts = np.unique(np.round(wanted).astype(np.int64))
    order = np.random.default_rng(rules.draw_seed(random_state)).permutation(n_rows)
    held_out = order[counts[-1] :][:_MOST_SCORED_ROWS]

    def measure(count: int) -> tuple[float, float, float]:
        train, test = Dataset(X, y, {}, {}).split(estimator, Fold(order[:count], held_out))
        model = clone(estimator)
        # A warm start would make a repeated fit look quicker than it is.
        is_warm = any(v for k, v in model.get_params().items() if k.endswith("warm_start"))
        fit = best_seconds(lambda: model.fit(train.X, train.y), most=1 if is_warm else 20)
        predict = best_seconds(lambda: model.predict(train.X))
        return fit, predict, model.score(test.X, test.y) if len(held_out) else math.nan

    figures = []
    with progress(verbose, "scaling_curve", len(counts), "size") as report:
        for count in counts:
            figures.append(measure(count))
            report(len(figures))
    return ScalingCurve(type(estimator).__name__, counts, *np.array(figures).T)
