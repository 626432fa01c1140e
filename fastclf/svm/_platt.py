"""Platt scaling, fitted by Newton's method as in Lin, Lin and Weng (Machine Learning 68, 2007)."""

import math

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks, run_tasks
from fastclf.svm._kernels import platt

N_FOLDS = 5
_LEAST_PROBABILITY = 1e-7  # keeps the coupled system regular
_CHUNK = 32_768


def draw_folds(n_rows: int, seed: tuple[int, int]) -> Array:
    """Each run of five rows goes to five folds, so rows sorted by class come out stratified."""
    turns = np.random.default_rng(seed).integers(N_FOLDS, size=-(-n_rows // N_FOLDS))
    rotations = (np.arange(N_FOLDS)[:, None] + np.arange(N_FOLDS)).astype(np.int8) % N_FOLDS
    return rotations.take(turns, axis=0).reshape(-1)[:n_rows]


def fit_sigmoid(positive: Array, negative: Array, n_threads: int) -> tuple[float, float]:
    """A and B in P(positive) = 1 / (1 + exp(A * value + B)), from held-out decision values."""
    if not len(positive) or not len(negative):
        return 0.0, math.log(_LEAST_PROBABILITY) * (bool(len(positive)) - bool(len(negative)))
    targets = (len(positive) + 1) / (len(positive) + 2), 1 / (len(negative) + 2)
    chunks = [
        (values[start : start + _CHUNK], target)
        for values, target in zip((positive, negative), targets, strict=True)
        for start in range(0, len(values), _CHUNK)
    ]
    sums = np.empty((len(chunks), 6))

    def measure(slope: float, offset: float) -> list[float]:
        run_tasks(
            lambda index, _: platt.sigmoid_sums(*chunks[index], slope, offset, sums[index]),
            len(chunks),
            n_threads if len(chunks) > 2 else 1,
        )
        return sums.sum(axis=0).tolist()

    slope, offset = 0.0, math.log((len(negative) + 1) / (len(positive) + 1))
    state = measure(slope, offset)
    for _ in range(100):
        loss, by_slope, by_offset, slopes, mixed, offsets = state
        slopes, offsets = slopes * (1 + 1e-10) + 1e-12, offsets * (1 + 1e-10) + 1e-12
        determinant = slopes * offsets - mixed * mixed
        slope_step = (mixed * by_offset - offsets * by_slope) / determinant
        offset_step = (mixed * by_slope - slopes * by_offset) / determinant
        descent = by_slope * slope_step + by_offset * offset_step
        if not descent < -1e-11 * loss:
            break
        for length in (0.5**halvings for halvings in range(34)):
            state = measure(slope + length * slope_step, offset + length * offset_step)
            if state[0] < loss + 1e-4 * length * descent:
                break
        else:
            break
        slope, offset = slope + length * slope_step, offset + length * offset_step
    return slope, offset


def class_probabilities(values: Array, slopes: Array, offsets: Array, out: Array) -> None:
    """Fill (rows, classes) from (pairs, rows) decision values."""
    with np.errstate(over="ignore"):
        pairwise = 1 / (1 + np.exp(values * slopes[:, None] + offsets[:, None]))
    np.clip(pairwise, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY, out=pairwise)
    n_rows, n_classes = out.shape
    if n_classes == 2:
        out[:, 0], out[:, 1] = pairwise[0], 1 - pairwise[0]
        return
    system = np.empty((n_classes, n_classes))

    def couple(start: int, stop: int, _: int) -> None:
        platt.couple(np.ascontiguousarray(pairwise[:, start:stop]), system, out[start:stop])

    run_chunks(couple, n_rows, chunk_size(n_rows, n_classes**3 / 10), 1)
