"""Trials as the tables of `cv_results_` and `cross_validate`."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from fastclf._compute import Array
from fastclf._estimator.indexing import Data
from fastclf._warnings import warn
from fastclf.model_selection._folds import Dataset, Fold
from fastclf.model_selection._trials import Candidate, Experiment, Trial


def _parameter_column(candidates: list[Candidate], name: str) -> np.ma.MaskedArray:
    values = [candidate[name] for candidate in candidates if name in candidate]
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
    dtype = np.array(values).dtype if are_numbers else object
    column = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for index, candidate in enumerate(candidates):
        if name in candidate:
            column[index] = candidate[name]
    return column


class Results(NamedTuple):
    experiment: Experiment
    data: Dataset
    folds: list[Fold]
    trials: list[Trial]  # by candidate, then by fold

    def metrics(self) -> list[str]:
        """A lone function may return a dict of scores, whose names show only once it has run."""
        asked = list(self.experiment.scorers)
        names = dict.fromkeys(name for t in self.trials for name in t.scores.get("test", ()))
        return list(names) if asked == ["score"] and names else asked

    def _by_fold(self, values: list[float | str]) -> Array:
        return np.array(values, np.float64).reshape(-1, len(self.folds))

    def times(self) -> dict[str, Array]:
        """Candidates by folds, as are the scores."""
        return {
            "fit_time": self._by_fold([trial.fit_seconds for trial in self.trials]),
            "score_time": self._by_fold([trial.score_seconds for trial in self.trials]),
        }

    def scores(self) -> dict[str, Array]:
        absent = self.experiment.error_score
        return {
            f"{side}_{metric}": self._by_fold(
                [trial.scores.get(side, {}).get(metric, absent) for trial in self.trials]
            )
            for metric in self.metrics()
            for side in (["test", "train"] if self.experiment.scores_training_rows else ["test"])
        }

    def search_table(self) -> dict[str, Data]:
        candidates = self.experiment.candidates
        table: dict[str, Data] = {}
        for name, seconds in self.times().items():
            table[f"mean_{name}"], table[f"std_{name}"] = seconds.mean(1), seconds.std(1)
        for name in dict.fromkeys(name for candidate in candidates for name in candidate):
            table[f"param_{name}"] = _parameter_column(candidates, name)
        table["params"] = candidates
        for name, scores in self.scores().items():
            side, means = name.partition("_")[0], scores.mean(1)
            table |= {f"split{fold}_{name}": column for fold, column in enumerate(scores.T)}
            table[f"mean_{name}"], table[f"std_{name}"] = means, scores.std(1)
            if not np.isfinite(means).all():
                warn(f"One or more of the {side} scores are non-finite: {means}")
            if side == "test":
                worst_last = np.where(np.isnan(means), np.inf, -means)
                table[f"rank_{name}"] = rankdata(worst_last, "min").astype(np.int32)
        return table
