"""The validation rows of early stopping."""

import math

import numpy as np

from fastclf._compute import Array


def hold_out(
    codes: Array, rows: Array, fraction: float, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Split `rows` for training and validation, stratified unless a class is too rare."""
    from sklearn.model_selection import train_test_split

    n_held = math.ceil(fraction * len(rows))
    if not 2 <= n_held < len(rows):
        raise ValueError(
            f"The validation set is too small, or leaves nothing to train on: {n_held} of"
            f" n_samples={len(rows)}. Change validation_fraction, or turn early_stopping off."
        )
    labels = codes[rows]
    counts = np.unique(labels, return_counts=True)[1]
    can_stratify = counts.min() > 1 and len(counts) <= min(n_held, len(rows) - n_held)
    kept, held = train_test_split(
        rows, test_size=n_held, random_state=random, stratify=labels if can_stratify else None
    )
    return kept, np.sort(held)
