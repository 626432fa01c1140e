"""What the splits of stored trees say about categories, and how to renumber those.

A split on a column of few categories lists their codes. A column of many has a score for each
(see `_trees.category_scores`), and its splits cut an extra feature, numbered after the columns
of X, that holds each row's score. Trees of different fits may score one column differently.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._trees.category_scores import FEW_CATEGORIES, ScoredColumn
from fastclf._trees.topology import LEAF, starts_of
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._kernels.scores import append_scores
from fastclf.tree._trees import joined, narrowest

Categories: TypeAlias = list[Array | None]


class CodedTrees(NamedTuple):
    trees: Trees
    scored: list[ScoredColumn]
    categories: Categories


class ScoreAppender:
    """Turns a matrix with codes into one with all the features that the trees cut."""

    def __init__(self, scored: Sequence[ScoredColumn]) -> None:
        columns, scores = zip(*scored, strict=True)
        lengths = np.array([*map(len, scores)])
        self._tables = np.array(columns), starts_of(lengths), np.concatenate(scores)

    def __call__(self, X: Array) -> Array:
        out = np.empty((len(X), X.shape[1] + len(self._tables[0])))
        append_scores(X, *self._tables, out)
        return out


def source_columns(scored: Sequence[ScoredColumn], n_columns: int) -> Array:
    """The column of X behind each feature."""
    return np.append(np.arange(n_columns), np.array([each.column for each in scored], int))


def with_features(trees: Trees, new_features: Array) -> Trees:
    table = np.append(new_features, [LEAF] * -LEAF).astype(narrowest(new_features.max()))
    return trees._replace(feature=table[trees.feature])


def _listed_columns(trees: Trees) -> Array:
    return np.repeat(trees.feature[trees.feature != LEAF], trees.n_listed)


def needed_codes(coded: CodedTrees) -> dict[int, Array]:
    """By column, the categories that some split sends another way than missing values.

    A column of few categories that is used at all needs every one, to name both sides of a split.
    """
    trees, scored, categories = coded
    needed = {at: np.zeros(len(v), bool) for at, v in enumerate(categories) if v is not None}
    owners, features = _listed_columns(trees), trees.feature[trees.feature != LEAF]
    for column in np.flatnonzero(np.bincount(owners)).tolist():
        is_few = len(needed[column]) <= FEW_CATEGORIES
        needed[column][slice(None) if is_few else trees.listed[owners == column]] = True
    for feature, each in enumerate(scored, len(categories)):
        needed[each.column] |= each.is_needed(trees.threshold[features == feature])
    return {column: np.flatnonzero(mask) for column, mask in needed.items()}


def new_codes(old: Categories, new: Categories) -> dict[int, Array]:
    """By column, the position of each old category among the new ones, or -1."""
    found = {}
    for column, (before, after) in enumerate(zip(old, new, strict=True)):
        if before is not None and after is not None:
            positions = {value: code for code, value in enumerate(after.tolist())}
            found[column] = np.array([positions.get(value, -1) for value in before.tolist()], int)
    return found


def recoded(coded: CodedTrees, categories: Categories) -> CodedTrees:
    """The same model on other lists of categories, which hold at least the needed ones."""
    if categories is coded.categories or not (codes := new_codes(coded.categories, categories)):
        return coded
    trees, owners = coded.trees, _listed_columns(coded.trees)
    sizes = {column: len(known) for column, known in enumerate(categories) if known is not None}
    listed = np.empty(len(owners), narrowest(max(sizes.values())))
    for column, new in codes.items():
        listed[owners == column] = new[trees.listed[owners == column]]
    scored = [s.recoded(codes[s.column], sizes[s.column], s.scores[-1]) for s in coded.scored]
    return CodedTrees(trees._replace(listed=listed), scored, categories)


def recoded_cells(X: Array, codes: Mapping[int, Array]) -> Array:
    X = X.copy()
    for column, new in codes.items():
        X[:, column] = np.append(new, np.nan)[np.nan_to_num(X[:, column], nan=-1).astype(int)]
    return X


def united(lists: Sequence[Categories]) -> Categories:
    """Each column's categories from all the lists, sorted."""
    distinct = {id(each): each for each in lists}.values()
    columns = (
        [known for known in all_ if known is not None] for all_ in zip(*distinct, strict=True)
    )
    return [
        np.unique(np.concatenate([known for known in found if len(known)] or found))
        if found
        else None
        for found in columns
    ]


def merged(parts: Sequence[CodedTrees], categories: Categories) -> CodedTrees:
    """The trees of several models, one after another, with one feature for equal scores."""
    features: dict[tuple[int, bytes], int] = {}
    all_trees, all_scored = [], list[ScoredColumn]()
    for part in parts:
        trees, scored, _ = recoded(part, categories)
        own = list(range(len(categories)))
        for each in scored:
            if (key := (each.column, each.scores.tobytes())) not in features:
                features[key] = len(categories) + len(all_scored)
                all_scored.append(each)
            own.append(features[key])
        all_trees.append(with_features(trees, np.array(own)) if scored else trees)
    return CodedTrees(joined(all_trees), all_scored, categories)
