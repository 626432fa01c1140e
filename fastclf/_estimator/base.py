"""The base classes of every estimator."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, SupportsIndex, TypeVar, cast

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastclf._compute import Array
from fastclf._compute.threads import thread_count
from fastclf._data import Csr, Dense, Rows, checks
from fastclf._estimator import columns, features, labels, stored
from fastclf._estimator.blocks import Block, Blocks, read_blocks
from fastclf._estimator.lazy import is_dask, refuse_dask, snapshot
from fastclf._estimator.parameters import Rule, instance
from fastclf._estimator.state import Labels, ListOf, Optional, Size, State, Values
from fastclf._typing import MatrixLike, Shaped, VectorLike

Method = TypeVar("Method", bound=Callable[..., object])


def fitting(method: Method) -> Method:
    """Wrap `fit` or `partial_fit`: check the parameters, and keep the earlier fit on any error.

    The method must rebind attributes, never write into arrays or lists of the earlier fit. Those
    may also be read-only, which kernels do not notice.
    """

    @functools.wraps(method)
    def guarded(self: "Estimator", *args: object, **kwargs: object) -> object:
        self._check_parameters()
        if not self._fits_on_dask:
            refuse_dask(args[0] if args else kwargs.get("X"), type(self).__name__)
        earlier = self.__dict__.copy()
        try:
            self._derived = {}
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = earlier
            raise

    return cast(Method, guarded)


@functools.cache
def _rules_and_defaults(kind: "type[Estimator]") -> list[tuple[str, Rule, object]]:
    """An argument left at a default that its rule accepts needs no check in each fit."""
    declared = inspect.signature(kind).parameters
    sound = {
        name: declared[name].default
        for name, rule in kind._rules.items()
        if name in declared and rule.accepts(declared[name].default)
    }
    return [(name, rule, sound.get(name, rule)) for name, rule in kind._rules.items()]


@functools.cache
def _defaults(kind: type) -> dict[str, object]:
    """What a stored model takes for the arguments that were added since it was stored."""
    return {
        name: parameter.default
        for base in reversed(kind.__mro__)
        if base.__name__ == stored.exported_name(base)
        for name, parameter in inspect.signature(base).parameters.items()
        if parameter.default is not parameter.empty
    }


@functools.cache
def declared_state(kind: type) -> State:
    """The `_state` of the class together with those of its bases."""
    own = (vars(base).get("_state") for base in reversed(kind.__mro__))
    return State(
        **{n: f for part in own if isinstance(part, State) for n, f in part.fields.items()}
    )


def _check_order(titles: list[str], known: list[str]) -> None:
    if titles != known and sorted(titles) == sorted(known):
        at = next(at for at, title in enumerate(titles) if title != known[at])
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Position {at} has {titles[at]} instead of {known[at]}; reorder the columns of X."
        )


class Estimator(BaseEstimator):
    """Parameter rules, input handling and stored state.

    `_state` declares every attribute that a fit sets: plain data, with the same meaning on every
    processor. Whatever can be rebuilt from it, such as a layout packed for this processor's
    vectors, goes into `_derived` and is not stored.
    """

    _rules: ClassVar[dict[str, Rule]] = {}
    _state: ClassVar[State] = State(
        n_features_in_=Size("features"),
        feature_names_in_=Optional(Values("features", dtype=object)),
        _column_titles=Optional(ListOf(instance(str, "text"))),
    )
    _sweep_parameters: ClassVar[tuple[str, ...]] = ()
    _fits_on_dask: ClassVar[bool] = False
    _derived: dict[str, Any]
    n_features_in_: int

    def to_sklearn(self) -> BaseEstimator:
        """An equivalent fitted scikit-learn estimator; see `fastclf.to_sklearn`."""
        from fastclf._conversion import to_sklearn

        return to_sklearn(self)

    @property
    def _names(self) -> Array | None:
        """Of the columns, if the fit had any."""
        return self.__dict__.get("feature_names_in_")

    def _check_parameters(self) -> None:
        kind: type = type(self)
        for name, rule, default in _rules_and_defaults(kind):
            if (value := getattr(self, name)) is not default:
                rule.check(name, value, kind.__name__)

    def _forget_fit(self) -> None:
        """Drop the public fitted attributes, so that a new fit keeps none by accident."""
        for name in self.__dict__.keys() - self._rules:
            if name[-1] == "_" and name[0] != "_":
                del self.__dict__[name]

    def _check_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _thread_count(self) -> int:
        return thread_count(self.n_jobs)

    def _read_rows(
        self,
        X: MatrixLike,
        *,
        reset: bool = False,
        sparse: bool = False,
        any_order: bool = False,
        in_blocks: bool = False,
        allow_nan: bool = False,
        check_finite: bool = True,
    ) -> Rows:
        """X as rows for kernels; possibly the caller's own memory, so never write to it.

        `reset` records its columns, as a new fit must; otherwise they must match the fit's.
        `Csr` explains `any_order`, `Dense` explains `in_blocks`, and `_data.checks` says what a
        caller without `check_finite` must do.
        """
        state = self.__dict__
        if features.is_ready(X):
            rows: Rows = tuple.__new__(Dense, (X,))  # Dense(X) would be a tenth of one row's time
            if reset or X.shape[1] != state.get("n_features_in_") or "feature_names_in_" in state:
                if not reset:
                    self._check_fitted()
                self._check_columns(X, X, reset)
        else:
            owner, table = type(self).__name__, self._open_table(X, reset)
            if table is not None:
                X = columns.numeric_matrix(table, owner)
            rows = features.read_rows(
                X,
                owner,
                self.n_jobs,
                accept_sparse=sparse,
                any_order=any_order,
                in_blocks=in_blocks,
            )
            if table is None:
                self._check_columns(rows.values if isinstance(rows, Dense) else X, rows, reset)
        if check_finite:
            self._check_finite(rows, allow_nan)
        return rows

    def _open_table(self, X: MatrixLike, reset: bool) -> columns.Table | None:
        """X as a table whose columns are recorded or match the fit's; None for a mere matrix."""
        if not reset:
            self._check_fitted()
        if features.is_plain(X) or issparse(X):
            return None
        refuse_dask(X, f"This method of {type(self).__name__}")
        table = columns.as_table(X, self._names, reset)
        if table is not None:
            self._check_columns(table.native, table, reset)
            features.check_table_shape(table.shape)
        return table

    def _check_columns(self, X: MatrixLike, table: Shaped, reset: bool) -> None:
        """Record or compare the number and names of the columns of `table`, which X was read as."""
        names, known = getattr(table, "columns", None), self._names
        if not reset and known is not None and names == known.tolist():
            return
        is_named = names is not None and all(isinstance(name, str) for name in names)
        titles = None if names is None or is_named else list(map(repr, names))
        if reset:
            self.__dict__.pop("_column_titles", None)
            if titles:  # numbers, as a file without a header gives, are no feature names
                self._column_titles = titles
        elif titles:
            _check_order(titles, self.__dict__.get("_column_titles", []))
        if reset and (is_named or (names is None and known is None)):
            self.n_features_in_ = table.shape[1]
            if is_named:
                self.feature_names_in_ = np.array(names, dtype=object)
            return
        if not reset and table.shape[1] == self.n_features_in_:
            if names is None and known is None:
                return
            if names is not None and known is not None:
                _check_order(list(map(repr, names)), list(map(repr, known)))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_finite(self, X: Rows, allow_nan: bool = False) -> None:
        checks.check_finite(X, self._names, allow_nan=allow_nan, n_jobs=self.n_jobs)

    def _sweep(
        self, parameter: str, values: Sequence[Any], X: MatrixLike, y: VectorLike, **fit_params: Any
    ) -> Iterator[tuple[int, Self]]:
        """Fit a copy for each value of one of `_sweep_parameters`, sharing work between them.

        Yields (position in `values`, model) in any order. Each model predicts as a plain fit
        with that value would, and may be used only until the next one is asked for.
        """
        raise NotImplementedError

    def _check_stored(self) -> None:
        """All that a model must satisfy on its way to or from a file."""
        self._check_fitted()
        self._check_parameters()
        self._check_state()

    def _check_state(self) -> None:
        """Raise ValueError unless the fit is as `_state` declares, and so safe for the kernels."""
        kind: type = type(self)
        declared_state(kind).check(self.__dict__, "", {})
        self._check_invariants()

    def _check_invariants(self) -> None:
        """`expect` what ties attributes together beyond their shapes, such as a tree's topology.

        Each attribute is already as declared. An override calls `super()`.
        """

    def __getstate__(self) -> dict[str, Any]:
        kind: type = type(self)
        state = declared_state(kind).pack(self.__dict__)
        state.pop("_derived", None)
        return {**state, stored.VERSION_KEY: stored.FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind: type = type(self)
        state = {**_defaults(kind), **state}
        stored.migrate(kind, state, stored.check_version(state.pop(stored.VERSION_KEY, None)))
        self.__dict__.update(declared_state(kind).unpack(state), _derived={})

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if not stored.is_ours(self):
            return super().__reduce_ex__(protocol)
        return stored.blank_estimator, (type(self).__name__,), self.__getstate__()


def _count_hits(
    model: "Classifier", classes: Array, X: MatrixLike, codes: Array, weights: Array
) -> float:
    score = Classifier.score(model, X, classes[codes], weights if len(weights) else None)
    return score * (weights.sum() if len(weights) else len(codes))


class Classifier(ClassifierMixin, Estimator):
    _state = State(classes_=Labels())
    classes_: Array

    def score(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The share of the rows of X, weighted if asked, whose label in y is predicted."""
        from fastclf.metrics import accuracy_score

        if is_dask(X):
            self._check_fitted()
            blocks, model = read_blocks(X, y, sample_weight), snapshot(self)
            hits = blocks.reduce(functools.partial(_count_hits, model, blocks.classes))
            return float(hits / blocks.class_totals.sum())
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def _read_blocks(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None, **options: bool
    ) -> tuple[Blocks, Rows]:
        """Begin a fit on a Dask collection: its blocks as finite rows, and a few of those.

        `options` are for `_read_rows`. Sparse blocks are made dense if the first is quite full.
        """
        blocks = read_blocks(X, y, sample_weight)
        head = self._read_rows(blocks.head, reset=True, check_finite=False, **options)
        head, reader, self.classes_ = head.densified(0), snapshot(self), blocks.classes

        def read(block: MatrixLike, codes: Array, weights: Array) -> Block:
            rows = reader._read_rows(block, check_finite=False, **options)
            if isinstance(head, Dense):
                return Dense(rows.to_array()), codes, weights
            rows = Csr.of(csr_array(rows.values)) if isinstance(rows, Dense) else rows
            return rows, codes, weights

        return blocks.map(read).checked(reader._check_finite), head

    def _read_labels(self, y: VectorLike, n_rows: int, known_classes: Array | None = None) -> Array:
        """Set `classes_`, from y unless they are known, and return each row's int32 code."""
        given = labels.as_labels(y)
        if len(given) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: [{n_rows}, {len(given)}];"
                " give one label per row."
            )
        if known_classes is not None:
            self.classes_ = known_classes
            return labels.codes_among(known_classes, given)
        n_threads = self._thread_count() if n_rows > 100_000 else 1
        self.classes_, codes = labels.encode_labels(given, n_threads=n_threads)
        labels.warn_if_mostly_distinct(self.classes_, n_rows)
        return codes

    def _partial_fit_classes(self, classes: VectorLike | None) -> Array:
        """The classes of a `partial_fit`: named in the first call, unchanged in later ones."""
        known = self.__dict__.get("classes_")
        if classes is None:
            if known is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return known
        given = labels.encode_labels(labels.as_labels(classes, "classes"), "classes")[0]
        if known is not None and not np.array_equal(known, given):
            raise ValueError(
                f"classes={given.tolist()} is not the same as on last call to partial_fit, which"
                f" had {known.tolist()}; leave it out, or start anew with fit."
            )
        return given
