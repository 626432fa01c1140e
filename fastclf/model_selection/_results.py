"""A search's trials as `cv_results_`."""

import numpy as np
from scipy.stats import rankdata

from fastclf._compute import Array
from fastclf._estimator.indexing import Data
from fastclf._warnings import warn
from fastclf.model_selection._engine import Results
from fastclf.model_selection._trials import Candidate


def _parameter_column(candidates: list[Candidate], name: str) -> np.ma.MaskedArray:
    values = [candidate[name] for candidate in candidates if name in candidate]
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for index, candidate in enumerate(candidates):
        if name in candidate:
            column[index] = candidate[name]
    return column


def tabulate(results: Results, metrics: list[str]) -> dict[str, Data]:
    candidates = results.experiment.candidates
    table: dict[str, Data] = {}

    def summarise(name: str, by_fold: Array) -> Array:
        table[f"mean_{name}"], table[f"std_{name}"] = by_fold.mean(1), by_fold.std(1)
        return table[f"mean_{name}"]

    for name, seconds in results.seconds().items():
        summarise(name, seconds)
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        table[f"param_{name}"] = _parameter_column(candidates, name)
    table["params"] = candidates
    for metric in metrics:
        for side in results.sides():
            name, scores = f"{side}_{metric}", results.scores(side, metric)
            table |= {f"split{fold}_{name}": column for fold, column in enumerate(scores.T)}
            means = summarise(name, scores)
            if not np.isfinite(means).all():
                warn(f"One or more of the {side} scores are non-finite: {means}")
            if side == "test":
                worst_last = np.where(np.isnan(means), np.inf, -means)
                table[f"rank_{name}"] = rankdata(worst_last, "min").astype(np.int32)
    return table
