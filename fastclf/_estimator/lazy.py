"""Dask collections: telling them from other input, and predicting on them lazily.

Dask is imported only once a caller has brought one of its collections.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._estimator.indexing import Data, take_rows

Method = TypeVar("Method", bound=Callable[..., object])
Model = TypeVar("Model", bound=BaseEstimator)


@functools.cache
def _is_from_dask(kind: type) -> bool:
    return kind.__module__.startswith("dask") and hasattr(kind, "__dask_graph__")


def is_dask(data: object) -> bool:
    kind: type = type(data)
    return _is_from_dask(kind)


def refuse_dask(X: object, doer: str) -> None:
    if is_dask(X):
        raise TypeError(
            f"{doer} needs all of X in memory, and X is a Dask collection. Pass X.compute(), or a"
            " sample. Naive Bayes, discriminant analysis, LogisticRegression, RidgeClassifier and"
            " LinearSVC fit block by block, and every classifier predicts that way."
        )


def whole_rows(collection: Data, name: str = "X") -> Data:
    """The array or frame, in blocks that hold all columns of their rows."""
    if not hasattr(collection, "ndim") or collection.ndim not in ((2,) if name == "X" else (1, 2)):
        shape = "two dimensions" if name == "X" else "one value per row"
        raise ValueError(f"{name} must be a Dask array or frame with {shape}; got {collection!r}.")
    is_cut = max(getattr(collection, "numblocks", ())[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_cut else collection


def as_matrix(block: Data) -> Data:
    """SciPy's form of a block from the `sparse` package; any other as it is."""
    return block.asformat("coo").tocsr() if hasattr(block, "to_scipy_sparse") else block


def shared(value: object) -> Data:
    """One node of a graph, which travels to each worker once however many tasks use it."""
    from dask import delayed

    return delayed(value, traverse=False, pure=False)


def snapshot(model: Model) -> Model:
    """A copy for tasks, which a later fit leaves alone. Dask runs the blocks side by side."""
    model = copy.copy(model)
    model.n_jobs, model.verbose = 1, 0
    return model


def _answer(block: Data, model: BaseEstimator, method: str, empty: Data) -> Data:
    return getattr(model, method)(as_matrix(block)) if block.shape[0] else empty


def _empty_answer(ask: Callable[[Data], Data], X: Data) -> Data:
    """The answer's type and width, from a made-up row if the model accepts one."""
    try:
        row = X._meta_nonempty[:1] if hasattr(X, "columns") else np.ones((1, X.shape[1]), X.dtype)
        return ask(row)[:0]
    except (TypeError, ValueError):
        for part in np.ravel(X.to_delayed()):
            if (block := as_matrix(part.compute())).shape[0]:
                return ask(take_rows(block, np.arange(1)))[:0]
        raise


def _map_blocks(model: BaseEstimator, method: str, X: Data) -> Data:
    from dask import array, delayed

    model._check_fitted()
    X, model = whole_rows(X), snapshot(model)
    empty, node = _empty_answer(getattr(model, method), X), shared(model)
    parts = np.ravel(X.to_delayed(optimize_graph=False))
    lengths = [np.nan] * len(parts) if hasattr(X, "columns") else X.chunks[0]
    answer = delayed(functools.partial(_answer, method=method, empty=empty), method, pure=False)
    return array.concatenate(
        [
            array.from_delayed(answer(part, node), (length, *empty.shape[1:]), meta=empty)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )


def blockwise(method: Method) -> Method:
    """Wrap a method that answers for each row: given a Dask collection, it returns a Dask array."""

    def with_options(self: BaseEstimator, X: Data, *args: object, **kwargs: object) -> object:
        if type(X) is not np.ndarray and is_dask(X):
            return _map_blocks(self, method.__name__, X)
        return method(self, X, *args, **kwargs) if args or kwargs else method(self, X)

    def alone(self: BaseEstimator, X: Data) -> object:
        """Passing on even no further arguments shows in one row's time."""
        return method(self, X) if type(X) is np.ndarray else with_options(self, X)

    is_alone = len(inspect.signature(method).parameters) == 2
    return cast(Method, functools.wraps(method)(alone if is_alone else with_options))
