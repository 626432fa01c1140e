"""The order in which `compare` runs its folds, so that a time budget buys the most scores."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.pipeline import Pipeline

from fastclf._compute import clock
from fastclf._estimator.display import format_seconds
from fastclf._estimator.distribute import spread
from fastclf._estimator.progress import Report
from fastclf.model_selection._comparison import FoldOutcome
from fastclf.model_selection._folds import Fold

_GROWTH = 4  # from the rows of one pilot to those of the next
_FEWEST_PILOT_ROWS = 250


class Task(NamedTuple):
    pipeline: Pipeline
    fold: Fold
    seconds: float


Runner: TypeAlias = Callable[[Task], FoldOutcome]


def _pilots(fold: Fold, seed: int) -> list[Fold]:
    """Ever larger samples of a fold, whose times tell how long the whole would take."""
    train, test = (np.flatnonzero(s) if np.asarray(s).dtype == bool else s for s in fold)
    train, test = map(np.random.default_rng(seed).permutation, (train, test))
    pilots = []
    while len(train) >= _GROWTH * _FEWEST_PILOT_ROWS:
        train, test = train[::_GROWTH], test[::_GROWTH]
        pilots.append(Fold(train, test))
    return pilots[::-1]


@dataclasses.dataclass
class _Entry:
    """A model, with the pilots and folds that it has yet to run."""

    pipeline: Pipeline
    pilots: list[Fold]
    folds: list[Fold]
    outcomes: list[FoldOutcome] = dataclasses.field(default_factory=list)
    last_seconds: float = 0.0
    fold_seconds: float = 0.0  # as far as can be told

    def seconds_needed(self) -> float:
        return self.fold_seconds * len(self.folds)

    def advance(self, run: Runner, seconds_left: float) -> None:
        """Run the next pilot or fold, unless the time that is left cannot be enough."""
        doubt = 1.0 if self.outcomes else 1.25 * 2 ** len(self.pilots)
        if seconds_left <= 0:
            self._give_up("No time was left")
            return
        if self.seconds_needed() > seconds_left * doubt:
            self._give_up(f"It would need about {format_seconds(self.seconds_needed())} more")
            return
        is_pilot, limit = bool(self.pilots), seconds_left
        if not self.outcomes:
            limit *= 0.5 ** len(self.pilots) / len(self.folds)
        start = clock.seconds()
        outcome = run(Task(self.pipeline, (self.pilots or self.folds).pop(0), limit))
        seconds = clock.seconds() - start
        if outcome.status == "out of time":
            self._give_up(
                f"Its {'sample' if is_pilot else 'fold'} ran past {format_seconds(limit)}"
            )
        elif not is_pilot:
            self.outcomes.append(outcome)
            self.fold_seconds = seconds
            self.folds = self.folds if outcome.status == "ok" else []
        elif outcome.status == "ok":  # a small sample may fail where the fold would not
            growth = min(max(seconds / (self.last_seconds or math.inf), 1), _GROWTH**2)
            # Short times are noisy, so growth steeper than linear is believed for one step only.
            self.fold_seconds = seconds * growth * min(growth, _GROWTH) ** len(self.pilots)
            self.last_seconds = seconds

    def _give_up(self, reason: str) -> None:
        self.outcomes.append(FoldOutcome("out of time", {}, [f"{reason}; raise time_budget."]))
        self.folds = []


def run_in_turn(
    run: Runner,
    pipelines: list[Pipeline],
    folds: list[Fold],
    budget: float,
    seed: int,
    report: Report,
) -> list[list[FoldOutcome]]:
    """One fit at a time on all cores, as a user would time it; the model nearest its end first."""
    end = clock.seconds() + budget
    pilots = _pilots(folds[0], seed) if budget < math.inf else []
    entries = [_Entry(pipeline, list(pilots), list(folds)) for pipeline in pipelines]
    while waiting := [entry for entry in entries if entry.folds]:
        entry = min(waiting, key=_Entry.seconds_needed)
        entry.advance(run, end - clock.seconds())
        done = sum(len(folds) - len(entry.folds) for entry in entries)
        report(done, model=type(entry.pipeline[-1]).__name__)
    return [entry.outcomes for entry in entries]


def run_on_cluster(
    run: Runner, pipelines: list[Pipeline], folds: list[Fold], budget: float, report: Report
) -> list[list[FoldOutcome]]:
    seconds = budget / (len(pipelines) * len(folds))
    tasks = [Task(pipeline, fold, seconds) for pipeline in pipelines for fold in folds]
    outcomes = spread(run, (), tasks, report=report)
    return [outcomes[at : at + len(folds)] for at in range(0, len(tasks), len(folds))]
