"""Bring the trees of several fits, or of a stored model, to other lists of categories.

The splits on a scored column cut an extra feature, numbered after the columns of X, that holds
each row's score. So trees of different fits may score one column differently.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastclf._compute import Array
from fastclf._trees.categories import ScoredColumn, relisted
from fastclf._trees.topology import LEAF
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._trees import joined, narrowest, topology_of

Categories: TypeAlias = list[Array | None]


class CodedTrees(NamedTuple):
    trees: Trees
    scored: list[ScoredColumn]
    categories: Categories


def with_features(trees: Trees, new_features: Array) -> Trees:
    table = np.append(new_features, [LEAF] * -LEAF).astype(narrowest(new_features.max()))
    return trees._replace(feature=table[trees.feature])


def _new_codes(old: Categories, new: Categories) -> dict[int, Array]:
    """By column, the position of each old category among the new ones, or -1."""
    found = {}
    for column, (before, after) in enumerate(zip(old, new, strict=True)):
        if before is not None and after is not None:
            positions = {value: code for code, value in enumerate(after.tolist())}
            found[column] = np.array([positions.get(value, -1) for value in before.tolist()], int)
    return found


def recoded(coded: CodedTrees, categories: Categories) -> CodedTrees:
    """The same model on other lists of categories, which hold at least the needed ones."""
    if categories is coded.categories or not (codes := _new_codes(coded.categories, categories)):
        return coded
    sizes = {column: len(known) for column, known in enumerate(categories) if known is not None}
    listed = relisted(topology_of(coded.trees), codes).astype(narrowest(max(sizes.values())))
    scored = [s.recoded(codes[s.column], sizes[s.column], s.scores[-1]) for s in coded.scored]
    return CodedTrees(coded.trees._replace(listed=listed), scored, categories)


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
