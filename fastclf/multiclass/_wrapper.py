"""What the wrappers share: their parameters, and fitting members side by side."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import validate_data

from fastclf._compute import Array
from fastclf._estimator.base import Classifier, Estimator
from fastclf._estimator.distribute import is_thread_safe, spread
from fastclf._estimator.parameters import N_JOBS, VERBOSE, Rule
from fastclf._estimator.progress import progress
from fastclf._estimator.state import expect, expect_array
from fastclf.multiclass._members import Batch, ConstantClassifier, count_rows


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
    estimators_: list[Any]

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _check_fitted(self) -> None:
        if "estimators_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _real_member(self) -> Any:
        members = self.__dict__.get("estimators_", ())
        return next((m for m in members if not isinstance(m, ConstantClassifier)), None)

    def _is_pairwise(self) -> bool:
        return hasattr(self.estimator, "__sklearn_tags__") and bool(
            get_tags(self.estimator).input_tags.pairwise
        )

    def _read_input(self, X: Any, reset: bool) -> Any:
        """X in a form whose rows can be picked, its columns recorded or compared."""
        X = indexable(X)[0]
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise ValueError("Complex data not supported: split X into real and imaginary parts.")
        if not reset and getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X is one-dimensional. Reshape your data to rows by features.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        if count_rows(X) == 0:
            raise ValueError("X has no rows; give at least one.")
        return X

    def _read_query(self, X: Any) -> Any:
        """X for predicting. Members check it themselves, if there are any and they see it all."""
        self._check_fitted()
        if self.__dict__.get("pairwise_indices_") or self._real_member() is None:
            return self._read_input(X, reset=False)
        return X if type(X) is np.ndarray else indexable(X)[0]

    def _start_fit(self, X: Any, y: Any) -> tuple[Any, Array]:
        self._forget_fit()
        X = self._read_input(X, reset=True)
        return X, self._read_labels(y, count_rows(X))

    def _start_partial_fit(self, X: Any, y: Any, classes: Any) -> tuple[Any, Array]:
        if self._is_pairwise():
            raise ValueError("partial_fit cannot take precomputed kernels or distances; use fit.")
        classes = self._partial_fit_classes(classes)
        if len(classes) < 2:
            raise ValueError(f"partial_fit needs at least two classes, got {classes.tolist()}.")
        X = self._read_input(X, reset="estimators_" not in self.__dict__)
        return X, self._read_labels(y, count_rows(X), classes)

    def _fit_members(
        self,
        fit_member: Callable[[Batch, Any], Any],
        tasks: Sequence[Any],
        data: tuple[Any, Any],
        params: dict[str, Any],
        method: str = "fit",
    ) -> None:
        if get_config()["enable_metadata_routing"]:
            params = dict(process_routing(self, method, **params).estimator[method])
        is_pairwise, n_rows = self._is_pairwise(), count_rows(data[0])
        if is_pairwise and np.shape(data[0]) != (n_rows, n_rows):
            raise ValueError(
                f"A precomputed kernel or distance matrix must be square, got {np.shape(data[0])}."
            )
        # A member could not tell, as it sees only its own rows.
        if (shape := np.asarray(params.get("sample_weight")).shape) not in ((), (n_rows,)):
            raise ValueError(
                f"sample_weight has shape {shape}, expected ({n_rows},): one weight per row."
            )
        batch = Batch(*data, self.classes_, params, is_pairwise, method == "partial_fit")
        with progress(self.verbose, type(self).__name__, len(tasks), "model") as report:
            self.estimators_ = spread(
                fit_member,
                (batch,),
                tasks,
                self.n_jobs,
                report,
                threads=is_thread_safe(self.estimator),
            )

    def _class_rows(self, questions: Sequence[Any], codes: Array) -> list[Array] | None:
        """For a pairwise estimator, the training rows of each member: its columns of X."""
        if not self._is_pairwise():
            return None
        return [np.flatnonzero(np.isin(codes, question.classes)) for question in questions]

    def _check_members(self, count: int, columns: Any = None) -> None:
        classes, members = self.classes_, self.estimators_
        expect(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_ is a vector")
        expect(len(classes) > 0, "there are classes")
        expect(isinstance(members, list) and len(members) == count, f"there are {count} members")
        for member in members:
            expect(hasattr(member, "predict"), "every member is an estimator")
            if isinstance(member, Estimator) and hasattr(member, "classes_"):
                member._check_state()
        if columns is not None:
            expect(len(columns) == count, "every member has its columns")
            for own in columns:
                expect_array(own, "columns", (None,), np.intp, within=(0, self.n_features_in_ - 1))

    def __getstate__(self) -> dict[str, Any]:
        """A constant member is stored as its answer, so that no file names a private class."""
        state = super().__getstate__()
        if "estimators_" in state:
            state["estimators_"] = [
                m.answer_ if isinstance(m, ConstantClassifier) else m for m in self.estimators_
            ]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimators_" in state:
            self.estimators_ = [
                ConstantClassifier.answering(m) if type(m) is int else m for m in self.estimators_
            ]

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the parameters of `fit` and `partial_fit` to the members."""
        mapping = MethodMapping()
        for method in ("fit", "partial_fit"):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator)
            tags.input_tags = dataclasses.replace(inner.input_tags)
            tags.non_deterministic = inner.non_deterministic
            if inner.classifier_tags:
                tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags
