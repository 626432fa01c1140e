"""Probabilities from decision values: Platt's sigmoids, joined by pairwise coupling."""

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf.svm._kernels import platt

N_FOLDS = 5


def draw_folds(n_rows: int, seed: tuple[int, int]) -> Array:
    """Each run of five rows goes to five folds, so rows sorted by class come out stratified."""
    turns = np.random.default_rng(seed).integers(N_FOLDS, size=-(-n_rows // N_FOLDS))
    rotations = (np.arange(N_FOLDS)[:, None] + np.arange(N_FOLDS)).astype(np.int8) % N_FOLDS
    return rotations.take(turns, axis=0).reshape(-1)[:n_rows]


def class_probabilities(values: Array, slopes: Array, offsets: Array, out: Array) -> None:
    """Fill (rows, classes) from (pairs, rows) decision values."""
    with np.errstate(over="ignore"):
        pairwise = 1 / (1 + np.exp(values * slopes[:, None] + offsets[:, None]))
    np.clip(pairwise, platt.LEAST_PROBABILITY, 1 - platt.LEAST_PROBABILITY, out=pairwise)
    n_rows, n_classes = out.shape
    if n_classes == 2:
        out[:, 0], out[:, 1] = pairwise[0], 1 - pairwise[0]
        return
    system = np.empty((n_classes, n_classes))

    def couple(start: int, stop: int, _: int) -> None:
        platt.couple(np.ascontiguousarray(pairwise[:, start:stop]), system, out[start:stop])

    run_chunks(couple, n_rows, chunk_size(n_rows, n_classes**3 / 10), 1)
