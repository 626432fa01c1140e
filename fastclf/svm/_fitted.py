"""The predicting half of `SVC`: everything that reads its fitted attributes."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array, linalg
from fastclf._compute.threads import map_rows
from fastclf._data import Dense, Rows
from fastclf._data.rows import contiguous
from fastclf._estimator import features
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import Classifier
from fastclf._estimator.features import csr_type
from fastclf._estimator.indexing import count_rows
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.state import (
    DATA,
    INDICES,
    Floats,
    Integers,
    Labels,
    ListOf,
    Optional,
    Record,
    Size,
    State,
    Values,
    expect,
)
from fastclf._typing import MatrixLike, Sparse
from fastclf.svm import _decision
from fastclf.svm._decision import Decider
from fastclf.svm._function import KernelSpec
from fastclf.svm._kernels import platt, votes

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
MAX_DEGREE = 2**31 - 1
_FLOAT64 = np.dtype(np.float64)


def _as_dense(matrix: Array | Sparse) -> Array:
    return matrix.toarray() if isinstance(matrix, sparse.sparray | sparse.spmatrix) else matrix


def class_probabilities(values: Array, sigmoids: Array, out: Array) -> None:
    """Fill (rows, classes) from (pairs, rows) decision values."""
    with np.errstate(over="ignore"):
        pairwise = 1 / (1 + np.exp(values * sigmoids[0, :, None] + sigmoids[1, :, None]))
    np.clip(pairwise, platt.LEAST_PROBABILITY, 1 - platt.LEAST_PROBABILITY, out=pairwise)
    n_rows, n_classes = out.shape
    if n_classes == 2:
        out[:, 0], out[:, 1] = pairwise[0], 1 - pairwise[0]
        return
    system = np.zeros(linalg.cholesky_room(n_classes))

    def couple(start: int, stop: int) -> None:
        platt.couple(np.ascontiguousarray(pairwise[:, start:stop]), system, out[start:stop])

    map_rows(couple, n_rows, n_classes**3 / 30, 1)


def _freeze(matrix: Array | Sparse) -> None:
    (matrix if isinstance(matrix, np.ndarray) else matrix.data).flags.writeable = False


def _wants_probability(model: "FittedSVC") -> bool:
    if model.probability == "deprecated" or not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class FittedSVC(Classifier):
    _state = State(
        n_features_in_=Optional(Size("features")),  # a callable kernel's input has none
        classes_=Labels(2),
        class_weight_=Floats("classes", least=0),
        shape_fit_=ListOf(rules.integer(0)),
        support_=Integers("vectors", dtype=INDICES),
        n_support_=Integers("classes", dtype=INDICES, most=2**31),
        support_vectors_=Floats(None, None, sparse=True),
        dual_coef_=Floats("classes - 1", "vectors", sparse=True),
        intercept_=Floats("pairs"),
        n_iter_=Integers("pairs", dtype=INDICES),
        route_=Values("pairs"),
        violation_=Floats("pairs", least=0, inf=True),
        fit_status_=rules.integer(0, 1),
        _kernel=Record(
            KernelSpec,
            name=rules.one_of(*KERNELS),
            gamma=rules.real(0),
            coef0=rules.real(),
            degree=rules.integer(0, MAX_DEGREE),
        ),
        _sigmoids=Floats(2, "pairs") | Floats(2, 0),
        _training_input=DATA,
    )
    support_: Array
    support_vectors_: Array | Sparse
    n_support_: Array
    dual_coef_: Array | Sparse
    intercept_: Array
    shape_fit_: tuple[int, ...]
    _kernel: KernelSpec  # as fitted, whatever `set_params` has done since
    _sigmoids: Array
    _training_input: MatrixLike | None  # a callable kernel's: all rows, or the support vectors

    def _check_fitted(self) -> None:
        if "support_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _check_invariants(self) -> None:
        super()._check_invariants()
        count, n_rows = len(self.support_), self.shape_fit_[0] if self.shape_fit_ else 0
        expect(self.n_support_.sum(dtype=np.int64) == count, "n_support_ counts support_")
        expect(self.support_.max(initial=0) < n_rows, "support_ names training rows")
        n_columns = getattr(self, "n_features_in_", None)
        if self._kernel.name == "precomputed":
            expect(
                n_columns == (n_rows if self._training_input is None else None),
                "the kernel was square",
            )
        else:
            expect(self.support_vectors_.shape == (count, n_columns), "the vectors match support_")
            expect(self._training_input is None, "only a callable kernel keeps its input")

    def _decider(self) -> Decider:
        """Rebuilt whenever one of the attributes that it was built from has been replaced."""
        if made := "_derived" in self.__dict__ and self._derived.get("decider"):
            decider, dual, vectors, counts, support = made
            is_same = dual is self.dual_coef_ and vectors is self.support_vectors_
            if is_same and counts is self.n_support_ and support is self.support_:
                return decider
        self._check_fitted()
        self._check_state()
        sources = self.dual_coef_, self.support_vectors_, self.n_support_, self.support_
        for source in sources:  # an edit in place would go unnoticed
            _freeze(source)
        dual = contiguous(_as_dense(self.dual_coef_))
        columns, given = self.support_, self._training_input
        if given is not None and (n_given := count_rows(given)) != self.shape_fit_[0]:
            expect(n_given == len(columns), "the kernel's input holds the support vectors")
            columns = columns.argsort().argsort()
        decider = _decision.make_decider(
            self._kernel,
            -dual if len(dual) == 1 else dual,
            np.append(0, np.cumsum(self.n_support_, dtype=np.int64)),
            self.support_vectors_,
            columns,
        )
        decider.n_columns = getattr(self, "n_features_in_", None)
        self._derived["decider"] = decider, *sources
        return decider

    def _intercepts(self, n_pairs: int) -> Array:
        """Positive for a pair's first class; the attribute of a binary model is the opposite."""
        given = self.intercept_
        if type(given) is not np.ndarray or given.shape != (n_pairs,) or given.dtype != _FLOAT64:
            given = np.array(given, float, ndmin=1)
            Floats(n_pairs).check(given, "intercept_", {})
        return -given if n_pairs == 1 else given.copy()

    def _call_kernel(self, X: MatrixLike, training_input: MatrixLike) -> Array:
        """The user's kernel function, on input that need not be numeric."""
        if not callable(self.kernel):
            raise ValueError("This SVC was fitted with a callable kernel; restore it, or fit anew.")
        found = _as_dense(self.kernel(X, training_input))
        matrix = features.read_rows(found, type(self).__name__).to_array()
        shape = count_rows(X), count_rows(training_input)
        if matrix.shape != shape:
            raise ValueError(
                f"kernel(X, Y) must return one value for each row of X and of Y, shape {shape};"
                f" got {matrix.shape}."
            )
        if not np.isfinite(matrix).all():
            raise ValueError("kernel(X, Y) returned NaN or infinity; check it, and X.")
        return matrix

    def _read_queries(self, X: MatrixLike, decider: Decider) -> Rows:
        if self._training_input is not None:
            return Dense(self._call_kernel(X, self._training_input))
        name = self._kernel.name
        rows = self._read_rows(
            X, sparse=name != "precomputed", any_order=name == "linear", check_finite=False
        )
        if decider.n_columns != self.n_features_in_:  # it was assigned since
            self._check_state()
        return rows

    def _map_values(
        self, X: MatrixLike, n_columns: int, finish: Callable[[Array, Array], object]
    ) -> Array:
        """Have `finish(values, out)` turn (pairs, rows) decision values into rows of output."""
        decider = self._decider()
        rows, intercepts = self._read_queries(X, decider), self._intercepts(decider.n_pairs)
        out = np.empty((rows.shape[0], n_columns))

        def convert(values: Array, span: slice) -> None:
            values += intercepts[:, None]
            if not np.isfinite(values).all():
                _decision.raise_overflow()
            finish(values, out[span])

        if (values := decider.quick_values(rows)) is not None:
            convert(values, slice(None))
        else:
            self._check_finite(rows)
            decider.each_chunk(
                rows, lambda part, span: convert(decider.values(part), span), self.n_jobs
            )
        return out

    @blockwise
    def decision_function(self, X: MatrixLike) -> Array:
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

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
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
        rows, intercepts = self._read_queries(X, decider), self._intercepts(decider.n_pairs)
        if decider.n_classes >= _decision.TOURNAMENT_CLASSES:
            self._check_finite(rows)
            return decode_labels(self.classes_, decider.tournament(rows, intercepts, self.n_jobs))
        if (values := decider.quick_values(rows)) is not None:
            labels = np.empty(values.shape[1], np.int64)
            return self.classes_[decider.elect(values, intercepts, labels)]
        self._check_finite(rows)
        return decode_labels(self.classes_, decider.labels(rows, intercepts, self.n_jobs))

    @available_if(_wants_probability)
    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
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
        return self._map_values(
            X, n_classes, lambda values, out: class_probabilities(values, self._sigmoids, out)
        )

    @available_if(_wants_probability)
    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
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
    def coef_(self) -> Array | Sparse:
        """The weights of a linear kernel, a row for each pair of classes; read-only."""
        self._check_fitted()
        if self._kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coefficients, vectors = self._decider().coefficients, self.support_vectors_
        coefficients = -coefficients if coefficients.shape[0] == 1 else coefficients
        if isinstance(vectors, np.ndarray):
            weights = _decision.linear_weights(coefficients, vectors)
        else:
            weights = csr_type()(coefficients @ vectors)
        _freeze(weights)
        return weights

    @property
    def probA_(self) -> Array:
        """The slope of each pair's sigmoid; empty without `probability`."""
        return self._sigmoids[0]

    @property
    def probB_(self) -> Array:
        """The offset of each pair's sigmoid; empty without `probability`."""
        return self._sigmoids[1]
