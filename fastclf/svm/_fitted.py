"""The predicting half of `SVC`: everything that reads its fitted attributes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array
from fastclf._estimator import features
from fastclf._estimator.base import Classifier
from fastclf._estimator.features import contiguous
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.state import expect, expect_array
from fastclf.svm._decision import (
    Decider,
    as_dense,
    linear_weights,
    make_decider,
    raise_overflow,
)
from fastclf.svm._gram import Kernel
from fastclf.svm._kernels import votes
from fastclf.svm._platt import class_probabilities

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
MAX_DEGREE = 2**31 - 1
_FLOAT64 = np.dtype(np.float64)


def as_configured(matrix: Any) -> Any:
    """As CSR, of the kind that scikit-learn's `sparse_interface` asks for."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_array else sparse.csr_matrix)(matrix)


def _count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _wants_probability(model: Any) -> bool:
    if model.probability == "deprecated" or not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class FittedSVC(Classifier):
    support_: Array
    support_vectors_: Any
    n_support_: Array
    dual_coef_: Any
    intercept_: Array
    shape_fit_: tuple[int, ...]
    _kernel: tuple[str, float, float, int]  # as fitted, whatever `set_params` has done since
    _sigmoids: Array
    _training_input: Any  # for a callable kernel: all rows, or the support vectors in order

    def _check_fitted(self) -> None:
        if "support_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _check_state(self) -> None:
        name, gamma, coef0, degree = self._kernel
        expect(name in KERNELS, "the kernel is a known one")
        expect(
            all(isinstance(v, float) and math.isfinite(v) for v in (gamma, coef0)),
            "gamma and coef0 are finite",
        )
        expect(gamma >= 0, "gamma is not negative")
        expect(type(degree) is int and 0 <= degree <= MAX_DEGREE, "degree is a whole number")
        expect(
            np.ndim(self.classes_) == 1 and len(self.classes_) > 1, "there are two classes or more"
        )
        n_classes, integers = len(self.classes_), (np.int32, np.int64)
        n_pairs, n_rows = n_classes * (n_classes - 1) // 2, self.shape_fit_[0]
        expect_array(self.n_support_, "n_support_", (n_classes,), integers, within=(0, 2**31))
        count = int(self.n_support_.sum(dtype=np.int64))
        expect_array(self.support_, "support_", (count,), integers, within=(0, n_rows - 1))
        expect(np.shape(self.dual_coef_) == (n_classes - 1, count), "dual_coef_ matches n_support_")
        expect_array(as_dense(self.dual_coef_), "dual_coef_", (n_classes - 1, count))
        expect_array(self.intercept_, "intercept_", (n_pairs,))
        expect_array(self._sigmoids, "the sigmoids", (2, None))
        expect(self._sigmoids.shape[1] in (0, n_pairs), "every pair has a sigmoid")
        if name == "precomputed":
            expect(getattr(self, "n_features_in_", n_rows) == n_rows, "the kernel was square")
            return
        shape, vectors = (count, self.n_features_in_), self.support_vectors_
        if sparse.issparse(vectors):
            expect(
                vectors.format == "csr" and vectors.shape == shape, f"the vectors are CSR {shape}"
            )
            vectors.check_format(full_check=True)
            expect_array(vectors.data, "support_vectors_", (None,))
        else:
            expect_array(vectors, "support_vectors_", shape)

    def _decider(self) -> Decider:
        """Rebuilt whenever one of the attributes that it was built from has been replaced."""
        made = self._derived.get("decider") if "_derived" in self.__dict__ else None
        if (
            made is not None
            and made[1] is self.dual_coef_
            and made[2] is self.support_vectors_
            and made[3] is self.n_support_
            and made[4] is self.support_
        ):
            return made[0]
        self._check_fitted()
        self._check_state()
        sources = self.dual_coef_, self.support_vectors_, self.n_support_, self.support_
        for source in sources:  # an edit in place would go unnoticed
            cells: Any = source.data if sparse.issparse(source) else source
            cells.flags.writeable = False
        dual = contiguous(as_dense(self.dual_coef_))
        columns, given = self.support_, self._training_input
        if given is not None and (n_given := _count_rows(given)) != self.shape_fit_[0]:
            expect(n_given == len(columns), "the kernel's input holds the support vectors")
            columns = columns.argsort().argsort()
        decider = make_decider(
            Kernel(*self._kernel),
            -dual if len(dual) == 1 else dual,
            np.append(0, np.cumsum(self.n_support_, dtype=np.int64)),
            self.support_vectors_,
            columns,
        )
        self._derived["decider"] = decider, *sources
        return decider

    def _intercepts(self, n_pairs: int) -> Array:
        """Positive for a pair's first class; the attribute of a binary model is the opposite."""
        given = self.intercept_
        if type(given) is not np.ndarray or given.shape != (n_pairs,) or given.dtype != _FLOAT64:
            given = expect_array(np.array(given, float, ndmin=1), "intercept_", (n_pairs,))
        return -given if n_pairs == 1 else given.copy()

    def _call_kernel(self, X: Any, training_input: Any) -> Array:
        """The user's kernel function, on input that need not be numeric."""
        if not callable(self.kernel):
            raise ValueError("This SVC was fitted with a callable kernel; restore it, or fit anew.")
        matrix = features.as_matrix(as_dense(self.kernel(X, training_input)), type(self).__name__)
        shape = _count_rows(X), _count_rows(training_input)
        if matrix.shape != shape:
            raise ValueError(
                f"kernel(X, Y) must return one value for each row of X and of Y, shape {shape};"
                f" got {matrix.shape}."
            )
        if not np.isfinite(matrix).all():
            raise ValueError("kernel(X, Y) returned NaN or infinity; check it, and X.")
        return matrix

    def _read_queries(self, X: Any, decider: Decider) -> Any:
        if self._training_input is None:
            X = self._read_features(X, sparse=self._kernel[0] != "precomputed", check_finite=False)
        else:
            X = self._call_kernel(X, self._training_input)
        if decider.n_columns not in (None, X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but the model has {decider.n_columns}.")
        return X

    def _map_values(
        self, X: Any, n_columns: int, finish: Callable[[Array, Array], object]
    ) -> Array:
        """Have `finish(values, out)` turn (pairs, rows) decision values into rows of output."""
        decider = self._decider()
        X, intercepts = self._read_queries(X, decider), self._intercepts(decider.n_pairs)
        out = np.empty((X.shape[0], n_columns))

        def convert(values: Array, span: slice) -> None:
            values += intercepts[:, None]
            if not np.isfinite(values).all():
                raise_overflow()
            finish(values, out[span])

        if (values := decider.quick_values(X)) is not None:
            convert(values, slice(None))
        else:
            self._check_finite(X)
            decider.each_chunk(
                X, lambda part, span: convert(decider.values(part), span), self.n_jobs
            )
        return out

    def decision_function(self, X: Any) -> Array:
        """Signed scores of the rows of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against all training rows.

        Returns
        -------
        ndarray
            With two classes, one score a row, positive for the second. With more, a column for
            each class ("ovr") or for each pair ("ovo"), positive for the pair's first.
        """
        decider = self._decider()
        if decider.n_classes == 2:
            return self._map_values(X, 1, lambda values, out: np.negative(values.T, out))[:, 0]
        if self.decision_function_shape == "ovo":
            return self._map_values(
                X, decider.n_pairs, lambda values, out: np.copyto(out, values.T)
            )
        return self._map_values(X, decider.n_classes, votes.score_classes)

    def predict(self, X: Any) -> Array:
        """The class that wins the most pairs, for each row of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        decider = self._decider()
        if self.break_ties:
            if self.decision_function_shape == "ovo":
                raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
            if decider.n_classes > 2:
                return decode_labels(self.classes_, self.decision_function(X).argmax(axis=1))
        X, intercepts = self._read_queries(X, decider), self._intercepts(decider.n_pairs)
        if (values := decider.quick_values(X)) is not None:
            return self.classes_[decider.elect(values, intercepts, np.empty(X.shape[0], np.int64))]
        self._check_finite(X)
        return decode_labels(self.classes_, decider.labels(X, intercepts, self.n_jobs))

    @available_if(_wants_probability)
    def predict_proba(self, X: Any) -> Array:
        """Calibrated class probabilities; their largest need not be the class of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        n_classes = self._decider().n_classes
        if not self._sigmoids.size:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        slopes, offsets = self._sigmoids
        return self._map_values(
            X, n_classes, lambda values, out: class_probabilities(values, slopes, offsets, out)
        )

    @available_if(_wants_probability)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.log(self.predict_proba(X))

    @property
    def coef_(self) -> Any:
        """The weights of a linear kernel, a row for each pair of classes; read-only."""
        self._check_fitted()
        if self._kernel[0] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coefficients = self._decider().coefficients
        weights = linear_weights(coefficients, self.support_vectors_)
        weights = -weights if weights.shape[0] == 1 else weights
        weights = as_configured(weights) if sparse.issparse(weights) else weights
        (weights.data if sparse.issparse(weights) else weights).flags.writeable = False
        return weights

    @property
    def probA_(self) -> Array:
        """The slope of each pair's sigmoid; empty without `probability`."""
        return self._sigmoids[0]

    @property
    def probB_(self) -> Array:
        """The offset of each pair's sigmoid; empty without `probability`."""
        return self._sigmoids[1]
