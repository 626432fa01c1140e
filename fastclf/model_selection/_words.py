"""Columns of free text, as TF-IDF weights of their words."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from fastclf._compute import Array
from fastclf._estimator import cells, columns
from fastclf._estimator.cells import Column, Kind
from fastclf._estimator.indexing import Data
from fastclf._typing import Sparse

_FEW_VALUES = 20
_SAMPLE = 1000


def _is_free_text(column: Column) -> bool:
    """Several words a cell, and too many different cells for them to be categories."""
    if column.kind not in (Kind.TEXT, Kind.MIXED) or column.declared_categorical:
        return False
    values = column.present
    n_filled = np.array([level is not None for level in column.levels or ()])[column.cells].sum()
    if len(values) <= max(_FEW_VALUES, n_filled / 10):
        return False
    sample = values[:: len(values) // _SAMPLE + 1]
    return bool(np.mean([len(str(value).split()) for value in sample]) >= 2)


def free_text_columns(X: Data) -> list[int]:
    table = None if sparse.issparse(X) else columns.as_table(X)
    found = () if table is None else map(_is_free_text, columns.columns_of(table))
    return [at for at, is_free in enumerate(found) if is_free]


def _documents(column: Column) -> tuple[list[str], Array]:
    """The distinct texts, and each row's position among them."""
    column = cells.with_levels(column)
    texts = ["" if level is None else cells.level_text(level) for level in column.levels or ()]
    return texts, column.cells % len(texts)


class Lexicon(NamedTuple):
    column: int
    words: Array
    idf: Array

    def vectorizer(self) -> TfidfVectorizer | None:
        if not len(self.words):
            return None
        vectorizer = TfidfVectorizer(vocabulary=self.words.tolist())
        vectorizer.idf_ = self.idf
        return vectorizer


def learn_lexicon(at: int, column: Column, weights: Array | None, limit: int | None) -> Lexicon:
    """The commonest words. One that a single row has would only give that row away."""
    texts, positions = _documents(column)
    counter = CountVectorizer(binary=True)
    marks = counter.fit_transform([*texts, "never empty"])[:-1]
    weights = np.ones(len(positions)) if weights is None else weights
    rows, totals = (np.bincount(positions, w, len(texts)) @ marks for w in (weights > 0, weights))
    ranking = np.argsort(-totals, kind="stable")
    kept = np.sort(ranking[(np.maximum(rows, totals) >= 2)[ranking]][:limit])
    idf = np.log((1 + weights.sum()) / (1 + totals[kept])) + 1  # as TfidfVectorizer smooths it
    return Lexicon(at, counter.get_feature_names_out()[kept], idf)


def vectorize(vectorizer: TfidfVectorizer | None, column: Column) -> Sparse:
    if vectorizer is None:
        return sparse.csr_array((len(column.cells), 0))
    texts, positions = _documents(column)
    return vectorizer.transform(texts)[positions]
