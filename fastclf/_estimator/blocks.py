"""Training rows in a Dask collection, and passes that sum over its blocks.

Nothing is kept between passes: each is one graph, from the user's own to a tree of sums. So Dask
can repeat whatever a worker loses, and the sums have the same order on any cluster.
"""

import contextlib
import copy
import dataclasses
import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import raise_if_cancelled
from fastclf._data.rows import UNWEIGHTED
from fastclf._estimator import labels
from fastclf._estimator.indexing import Data, take_rows
from fastclf._estimator.lazy import as_matrix, is_dask, shared, whole_rows
from fastclf._estimator.weights import as_sample_weight

Result = TypeVar("Result")
Block: TypeAlias = tuple[Data, Array, Array]  # X, codes, and weights, which are empty if equal
Task: TypeAlias = Callable[[Data, Array, Array], Result]
Combine: TypeAlias = Callable[[Result, Result], Result]
Step: TypeAlias = Task[Block]
Pieces: TypeAlias = list[tuple[Data, int, int]]  # vectors, or Dask's promises of them, and spans

_FAN_IN = 4
_HEAD_ROWS = 256


class _Source(NamedTuple):
    X: Data
    y: Pieces
    weights: Pieces
    start: int
    stop: int


@contextlib.contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} (This is in {place}; rows count from its start.)") from error


def _compute(promises: object) -> Data:
    from dask import compute

    raise_if_cancelled()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the parameters have to travel
        return compute(promises)[0]


def _task(function: Callable[..., object], *arguments: object) -> Data:
    from dask import delayed

    return delayed(function, pure=False)(*arguments)


def _parts(collection: Data, name: str) -> list[Data]:
    """Optimised apart, X and y of one frame would each be read, and shuffled, in their own way."""
    return list(np.ravel(whole_rows(collection, name).to_delayed(optimize_graph=False)))


def _shuffles(parts: list[Data]) -> set[str]:
    """The shuffles through disk that are still to run. Each run gives its own order of rows."""
    keys = parts[0].dask if parts and is_dask(parts[0]) else ()
    names = {key[0] for key in keys if isinstance(key, tuple)}
    is_pending = any(name.startswith("zpartd-") for name in names)
    return {name for name in names if is_pending and name.startswith("diskshuffle-")}


def _check_in_step(X_parts: list[Data], parts: list[Data], name: str) -> None:
    if _shuffles(X_parts) != _shuffles(parts):
        raise ValueError(
            f"X and {name} do not come from the same shuffle, merge or sort, and Dask orders the"
            " rows anew in each, so they would not match. Pass columns of one Dask frame, without"
            " to_dask_array() or compute(); or persist() that frame before taking them from it."
        )


def _count_rows(block: Data) -> int:
    return block.shape[0]


def _lengths(collection: Data, parts: list[Data]) -> list[Data]:
    is_frame = hasattr(collection, "divisions")
    known = [np.nan] * len(parts) if is_frame else collection.chunks[0]
    return [n if n >= 0 else _task(_count_rows, part) for n, part in zip(known, parts, strict=True)]


def _head(block: Data) -> Data:
    n_rows = block.shape[0]
    return take_rows(as_matrix(block), np.arange(0, n_rows, n_rows // _HEAD_ROWS + 1))


def _tally(y: Data, place: str) -> tuple[Array, Array]:
    """The distinct labels and their counts."""
    if not len(given := labels.as_labels(y)):
        return given, np.zeros(0, np.int64)
    with _located(place):
        classes, codes = labels.encode_labels(given)
    return classes, np.bincount(codes)


def _cut(parts: list[Data], lengths: Sequence[int], bounds: Array, name: str) -> list[Pieces]:
    """For each block of X, the pieces of a vector that lie beside it, however that is divided."""
    own = np.cumsum([0, *lengths])
    if own[-1] != bounds[-1]:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: [{bounds[-1]}, {own[-1]}]; give"
            " one per row, and apply any filter to both."
        )

    def piece(at: int, start: int, stop: int) -> tuple[Data, int, int]:
        first, last = int(max(start - own[at], 0)), int(stop - own[at])
        if is_dask(parts[at]):
            return parts[at], first, last
        return shared(parts[at][first:last]), 0, last

    return [
        [
            piece(at, start, stop)
            for at in range(own.searchsorted(start, "right") - 1, own.searchsorted(stop))
            if lengths[at]
        ]
        for start, stop in itertools.pairwise(bounds)
    ]


def _joined(pieces: Pieces, read: Callable[[Data], Array]) -> Array:
    return np.concatenate([read(vector)[first:last] for vector, first, last in pieces])


def _sum(combine: Combine[Result], *results: Result | None) -> Result | None:
    found = [result for result in results if result is not None]
    with np.errstate(over="ignore", invalid="ignore"):
        return functools.reduce(combine, found) if found else None


def _class_totals(X: Data, codes: Array, weights: Array, n_classes: int) -> Array:
    return np.bincount(codes, weights, n_classes)


def _weigh(X: Data, codes: Array, weights: Array, factors: Array) -> Block:
    return X, codes, factors[codes] * (weights if len(weights) else 1)


@dataclasses.dataclass
class _Check:
    """A step that only the first pass needs."""

    check: Callable[[Data], None]
    is_done: bool = False

    def __call__(self, X: Data, codes: Array, weights: Array) -> Block:
        if not self.is_done:
            self.check(X)
        return X, codes, weights


@dataclasses.dataclass(frozen=True)
class _BlockTask:
    """What a worker does with one block."""

    classes: Array
    n_columns: int
    steps: tuple[Step, ...]
    task: Callable[..., object]

    def __call__(self, X: Data, y: Pieces, weights: Pieces, start: int, stop: int) -> object:
        codes, n_rows = labels.codes_among(self.classes, _joined(y, labels.as_labels)), stop - start
        shape = n_rows, self.n_columns
        with _located(f"the block of X that starts at row {start:,}"):
            if len(codes) != n_rows or (X is not None and X.shape != shape):
                raise ValueError(
                    f"A block of X should have shape {shape}, and as many labels. Blocks must be"
                    " as their collection declares them, and the same whenever they are computed."
                )
            own = _joined(weights, labels.as_array) if weights else UNWEIGHTED
            if weights and own.any():
                own = as_sample_weight(own, n_rows)  # type: ignore[assignment]
            block = as_matrix(X), codes, own
            for step in self.steps:
                block = step(*block)
            return None if len(block[2]) and not block[2].any() else self.task(*block)


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Labelled rows that are never in one place. `head` has a few of them, as the user's type."""

    head: Data
    shape: tuple[int, int]
    classes: Array
    class_totals: Array  # of the weights
    _sources: list[_Source]
    _steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> Self:
        """These blocks after `step(X, codes, weights)`, which every pass repeats."""
        return dataclasses.replace(self, _steps=(*self._steps, step))

    def checked(self, check: Callable[[Data], None]) -> Self:
        """These blocks, with `check(X)` called for each in whichever pass comes first."""
        return self.map(_Check(check))

    def reduce(self, task: Task[Result], combine: Combine[Result] = operator.add) -> Result:
        """One pass: `task(X, codes, weights)` of each block that has any weight, combined in order.

        Neither may change its arguments, which Dask may need again.
        """
        work = shared(_BlockTask(self.classes, self.shape[1], self._steps, task))
        results = [_task(operator.call, work, *source) for source in self._sources]
        while len(results) > 1:
            groups = (results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN))
            results = [_task(_sum, combine, *group) for group in groups]
        if (result := _compute(results[0])) is None:
            raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
        for step in self._steps:
            if isinstance(step, _Check):
                step.is_done = True
        return copy.deepcopy(result)  # what comes over the wire may be read-only or unaligned

    def weighted(self, factors: Array) -> Self:
        """With each class's weights multiplied by its factor."""
        blocks = self.map(functools.partial(_weigh, factors=factors))
        return dataclasses.replace(blocks, class_totals=self.class_totals * factors)

    def against_rest(self, code: int) -> Self:
        """With the code 1 for this class, and 0 for all others."""
        totals = np.bincount(np.arange(len(self.class_totals)) == code, self.class_totals)
        blocks = self.map(lambda X, codes, weights: (X, (codes == code).astype(np.int32), weights))
        return dataclasses.replace(blocks, class_totals=totals)


def read_blocks(
    X: Data, y: Data, sample_weight: Data = None, known_classes: Array | None = None
) -> Blocks:
    """Match y and the weights, in Dask or in memory, to the rows of X by position."""
    X_parts = _parts(X, "X")
    y_parts = _parts(y, "y") if is_dask(y) else [labels.as_labels(y)]
    _check_in_step(X_parts, y_parts, "y")
    tallies = [
        _task(_tally, part, f"block {at} of y") if is_dask(part) else _tally(part, "y")
        for at, part in enumerate(y_parts)
    ]
    weight_parts = _parts(sample_weight, "sample_weight") if is_dask(sample_weight) else []
    if sample_weight is not None and not np.isscalar(sample_weight):
        _check_in_step(X_parts, weight_parts, "sample_weight")
    lengths, tallies, weight_lengths = _compute(
        (_lengths(X, X_parts), tallies, weight_parts and _lengths(sample_weight, weight_parts))
    )
    bounds = np.cumsum([0, *lengths])
    if not (n_rows := int(bounds[-1])):
        raise ValueError("X has 0 samples in all its blocks, but needs at least 1.")
    y_pieces = _cut(y_parts, [counts.sum() for _, counts in tallies], bounds, "y")
    if sample_weight is not None and not weight_parts:
        weight_parts, weight_lengths = [as_sample_weight(sample_weight, n_rows)], [n_rows]
    weight_pieces: list[Pieces] = [[]] * len(lengths)
    if weight_parts:
        weight_pieces = _cut(weight_parts, weight_lengths, bounds, "sample_weight")
    spans = itertools.pairwise(bounds.tolist())
    sources = [
        _Source(part, own, weights, start, stop)
        for part, own, weights, (start, stop) in zip(
            X_parts, y_pieces, weight_pieces, spans, strict=True
        )
        if start < stop
    ]

    seen, counts = map(np.concatenate, zip(*(t for t in tallies if len(t[1])), strict=True))
    classes = labels.encode_labels(seen)[0] if known_classes is None else known_classes
    labels.warn_if_mostly_distinct(classes, n_rows)
    totals = np.bincount(labels.codes_among(classes, seen), counts, len(classes))
    head = _compute(_task(_head, sources[0].X))
    blocks = Blocks(head, (n_rows, head.shape[1]), classes, totals, sources)
    if not weight_parts:
        return blocks
    without_X = dataclasses.replace(blocks, _sources=[s._replace(X=None) for s in sources])
    totals = without_X.reduce(functools.partial(_class_totals, n_classes=len(classes)))
    as_sample_weight(totals, len(classes))  # their sum may overflow
    return dataclasses.replace(blocks, class_totals=totals)
