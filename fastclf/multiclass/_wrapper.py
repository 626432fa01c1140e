"""What the wrappers share: their parameters, and fitting members side by side."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import validate_data

from fastclf._compute import Array
from fastclf._estimator.base import Classifier
from fastclf._estimator.distribute import is_thread_safe, spread
from fastclf._estimator.indexing import Data, Params, take_columns
from fastclf._estimator.parameters import N_JOBS, NONE, VERBOSE, Rule
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Integers, ListOf, Optional, Size, State, expect
from fastclf._estimator.weights import as_sample_weight
from fastclf.multiclass._members import (
    AmongClasses,
    ConstantClassifier,
    Examples,
    MemberField,
    Question,
    count_rows,
    fit_member,
)


def members_have(method: str) -> Callable[["Wrapper"], bool]:
    """For `available_if`. Fitted members are asked, since a search knows its methods only then."""

    def check(wrapper: "Wrapper") -> bool:
        member = wrapper._real_member()
        getattr(wrapper.estimator if member is None else member, method)
        return True

    return check


class Wrapper(MetaEstimatorMixin, Classifier):
    """X goes to the members as it was given, so they may take frames, text or anything else."""

    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": Rule(
            "an estimator instance",
            lambda v: hasattr(v, "fit") and hasattr(v, "get_params") and not isinstance(v, type),
        ),
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _state = State(
        n_features_in_=Optional(Size("features")),
        estimators_=ListOf(MemberField(), "members"),
        pairwise_indices_=Optional(ListOf(Integers(None, dtype=np.intp), "members") | NONE),
    )
    estimators_: list[BaseEstimator]
    pairwise_indices_: list[Array] | None

    def __init__(
        self, estimator: BaseEstimator, *, n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _check_fitted(self) -> None:
        if "estimators_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _real_member(self) -> BaseEstimator | None:
        members = self.__dict__.get("estimators_", ())
        return next((m for m in members if not isinstance(m, ConstantClassifier)), None)

    def _is_pairwise(self) -> bool:
        return hasattr(self.estimator, "__sklearn_tags__") and bool(
            get_tags(self.estimator).input_tags.pairwise
        )

    def _read_input(self, X: Data, reset: bool) -> Data:
        """X in a form whose rows can be picked, its columns recorded or compared."""
        X = indexable(X)[0]
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise ValueError("Complex data not supported: split X into real and imaginary parts.")
        if not reset and getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X is one-dimensional. Reshape your data to rows by features.")
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return X  # records, or the dicts of a DictVectorizer: the members know which
        validate_data(self, X, reset=reset, skip_check_array=True)
        if count_rows(X) == 0:
            raise ValueError("X has no rows; give at least one.")
        return X

    def _read_query(self, X: Data) -> Data:
        """X for predicting. Members check it themselves, if there are any and they see it all."""
        self._check_fitted()
        if self.__dict__.get("pairwise_indices_") or self._real_member() is None:
            return self._read_input(X, reset=False)
        return X if type(X) is np.ndarray else indexable(X)[0]

    def _start_fit(self, X: Data, y: Data) -> tuple[Data, Array]:
        self._forget_fit()
        X = self._read_input(X, reset=True)
        return X, self._read_labels(y, count_rows(X))

    def _start_partial_fit(self, X: Data, y: Data, classes: Data) -> tuple[Data, Array]:
        if self._is_pairwise():
            raise ValueError("partial_fit cannot take precomputed kernels or distances; use fit.")
        classes = self._partial_fit_classes(classes)
        if len(classes) < 2:
            raise ValueError(f"partial_fit needs at least two classes, got {classes.tolist()}.")
        X = self._read_input(X, reset="estimators_" not in self.__dict__)
        return X, self._read_labels(y, count_rows(X), classes)

    def _member_params(self, params: Params, n_rows: int, method: str = "fit") -> Params:
        if get_config()["enable_metadata_routing"]:
            params = dict(process_routing(self, method, **params).estimator[method])
        # A member could not tell a fault in the weights, as it sees only its own rows.
        weights = as_sample_weight(params.get("sample_weight"), n_rows)
        return params if weights is None else {**params, "sample_weight": weights}

    def _fit_members(
        self, questions: Sequence[Question], X: Data, y: Data, params: Params, method: str = "fit"
    ) -> None:
        """Fit one for each question. A `partial_fit` goes on from the members that there are."""
        is_pairwise, n_rows = self._is_pairwise(), count_rows(X)
        if is_pairwise and np.shape(X) != (n_rows, n_rows):
            raise ValueError(
                f"A precomputed kernel or distance matrix must be square, got {np.shape(X)}."
            )
        params = self._member_params(params, n_rows, method)
        data = Examples(X, y, self.classes_, params, is_pairwise, method == "partial_fit")
        starts = self.__dict__.get("estimators_") or [clone(self.estimator)] * len(questions)
        tasks, threads = zip(starts, questions, strict=True), is_thread_safe(self.estimator)
        with progress(self.verbose, type(self).__name__, len(questions), "model") as report:
            self.estimators_ = spread(
                fit_member, (data,), tasks, self.n_jobs, report, threads=threads
            )

    def _class_rows(self, questions: Sequence[AmongClasses], codes: Array) -> list[Array] | None:
        """For a pairwise estimator, the training rows of each member: its columns of X."""
        if not self._is_pairwise():
            return None
        return [np.flatnonzero(np.isin(codes, question.classes)) for question in questions]

    def _members(self, X: Data) -> Iterator[tuple[BaseEstimator, Data]]:
        """Each member, with X as it takes it."""
        columns = self.pairwise_indices_
        for at, member in enumerate(self.estimators_):
            yield member, X if columns is None else take_columns(X, columns[at])

    def _check_members(self, count: int) -> None:
        expect(len(self.estimators_) == count, f"there are {count} members")
        for own in self.__dict__.get("pairwise_indices_") or ():
            expect(own.max(initial=0) < self.n_features_in_, "members have columns of X")

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the parameters of `fit` and `partial_fit` to the members."""
        mapping = MethodMapping()
        for method in ("fit", "partial_fit"):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator)
            tags.input_tags = dataclasses.replace(inner.input_tags)
            tags.non_deterministic = inner.non_deterministic
            if inner.classifier_tags:
                tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags
