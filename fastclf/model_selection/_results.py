"""A search's trials as `cv_results_`."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from fastclf.model_selection._trials import Trial


def report_failures(trials: list[Trial], error_score: Any) -> None:
    errors = Counter(trial.error for trial in trials if trial.error)
    details = "".join(f"\n{count} with this error:\n{error}" for error, count in errors.items())
    if errors.total() == len(trials):
        raise ValueError(f"All the {len(trials)} fits failed.{details}")
    if errors:
        warnings.warn(
            f"{errors.total()} fits failed out of a total of {len(trials)}, and score"
            f" {error_score}; error_score='raise' stops at the first.{details}",
            FitFailedWarning,
            stacklevel=4,
        )


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = [candidate[name] for candidate in candidates if name in candidate]
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for index, candidate in enumerate(candidates):
        if name in candidate:
            column[index] = candidate[name]
    return column


def tabulate(
    candidates: list[dict[str, Any]],
    trials: list[list[Trial]],
    metrics: list[str],
    sides: list[str],
    error_score: Any,
) -> dict[str, Any]:
    """`trials` has a row per candidate and a column per fold; `sides` is "test" and "train"."""
    results: dict[str, Any] = {}

    def summarise(name: str, table: Any) -> None:
        results[f"mean_{name}"], results[f"std_{name}"] = np.mean(table, 1), np.std(table, 1)

    summarise("fit_time", [[trial.fit_seconds for trial in row] for row in trials])
    summarise("score_time", [[trial.score_seconds for trial in row] for row in trials])
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        results[f"param_{name}"] = _parameter_column(candidates, name)
    results["params"] = candidates
    for metric in metrics:
        for side in sides:
            name = f"{side}_{metric}"
            table = np.array(
                [
                    [getattr(t, f"{side}_scores").get(metric, error_score) for t in row]
                    for row in trials
                ],
                np.float64,
            )
            results.update({f"split{fold}_{name}": scores for fold, scores in enumerate(table.T)})
            summarise(name, table)
            means = results[f"mean_{name}"]
            if not np.isfinite(means).all():
                warnings.warn(
                    f"One or more of the {side} scores are non-finite: {means}", stacklevel=4
                )
            if side == "test":
                worst_last = np.where(np.isnan(means), np.inf, -means)
                results[f"rank_{name}"] = rankdata(worst_last, "min").astype(np.int32)
    return results
