"""Data to time on that needs no download."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.preprocessing import normalize

from fastclf._compute import Array

_TOPICAL_SHARE = 0.2


def moons(n_rows: int, seed: int = 0) -> tuple[Array, Array]:
    """Shifted by 3, since multinomial naive Bayes takes no negative values."""
    X, y = make_moons(n_rows, noise=0.3, random_state=seed)
    return X + 3, y


def documents(
    n_rows: int, n_words: int, length: int, n_topics: int
) -> tuple[sparse.csr_matrix, Array]:
    """Word counts scaled to unit length, and their topics.

    Words follow Zipf's law, and some are drawn from a vocabulary that the topic shifts.
    """
    generator = np.random.default_rng(0)
    y = generator.integers(n_topics, size=n_rows)
    rows = np.arange(n_rows).repeat(length)
    words = (n_words ** generator.random(len(rows))).astype(int)
    words += (generator.random(len(rows)) < _TOPICAL_SHARE) * y[rows] * (n_words // n_topics)
    cells = np.ones(len(rows)), (rows, words % n_words)
    return normalize(sparse.csr_matrix(cells, (n_rows, n_words))), y
