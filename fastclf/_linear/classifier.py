"""What every linear classifier offers: scores, predictions, and a sparse form of its model."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS, RULED_OUT, SCORES
from fastclf._data import Csr, Rows
from fastclf._data.checks import as_csr
from fastclf._estimator.base import Classifier
from fastclf._estimator.features import csr_type
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise, is_dask
from fastclf._estimator.state import FLOATS, Floats, Labels, State
from fastclf._estimator.weights import row_weights
from fastclf._linear._kernels.sparse import has_repeats
from fastclf._linear.blocks import SampleBlocks
from fastclf._linear.samples import Model, Samples
from fastclf._linear.scores import apply_linear
from fastclf._typing import MatrixLike, Sparse, VectorLike
from fastclf._warnings import warn

_MOST_CELLS_MADE_DENSE = 20_000  # for the whole Hessian; sparse passes are quicker on any more
_LEAST_TEXT_FEATURES = 5000


class Coefficients(Floats):
    """Files hold C order, but so many features mean sparse rows, which want them feature-major."""

    def unpack(self, value: object) -> object:
        is_wide = type(value) is np.ndarray and value.shape[1:] >= (_LEAST_TEXT_FEATURES,)
        return np.asfortranarray(value) if is_wide else value


class LinearClassifier(Classifier):
    """A subclass has the argument `class_weight`, and its `fit` sets `coef_` and `intercept_`."""

    _state = State(
        classes_=Labels(2),
        coef_=Coefficients("scores", "features", dtype=FLOATS, sparse=True),
        intercept_=Floats("scores", dtype=FLOATS),
    )
    coef_: Array | Sparse
    intercept_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_training(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None
    ) -> tuple[Rows, Array, Array | None]:
        """Begin a fit: the rows, in any order and not checked for NaN, their codes and weights."""
        self._forget_fit()
        rows = self._read_rows(X, reset=True, sparse=True, any_order=True, check_finite=False)
        codes = self._read_labels(y, rows.shape[0])
        self._check_class_count()
        rows = rows.densified(_MOST_CELLS_MADE_DENSE)
        # Vectorisers leave rows unsorted, which needs no copy unless one has a column twice.
        if isinstance(rows, Csr) and has_repeats(rows, np.zeros(rows.n_columns, np.int32)):
            rows = as_csr(rows.to_matrix())
        return rows, codes, row_weights(sample_weight, self.class_weight, self.classes_, codes)

    def _read_samples(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None
    ) -> Samples:
        if is_dask(X):
            return self._read_sample_blocks(X, y, sample_weight)
        rows, codes, weights = self._read_training(X, y, sample_weight)
        return Samples.of(rows, codes, len(self.classes_), weights, self.n_jobs, self._names)

    def _read_sample_blocks(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None
    ) -> SampleBlocks:
        self._forget_fit()
        blocks, head = self._read_blocks(X, y, sample_weight, sparse=True)
        self._check_class_count()
        totals, classes = blocks.class_totals, self.classes_
        # Each class stands for its rows.
        weights = row_weights(totals, self.class_weight, classes, np.arange(len(classes)))
        assert weights is not None
        total = float(weights.sum())
        if sample_weight is not None or self.class_weight is not None:
            blocks = blocks.weighted(weights / np.where(totals, totals, 1) / total)
        return SampleBlocks.over(blocks, head, total, self.n_jobs)

    def _fit_each(
        self,
        values: Sequence[float],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
    ) -> Iterator[int]:
        """Become the fit for one value of the swept parameter after another; yield its position."""
        raise NotImplementedError

    def _become(self, fits: Iterator[int]) -> Self:
        """Run `_fit_each`, or its like, for a single value."""
        (_,) = fits
        return self

    def _sweep(
        self,
        parameter: str,
        values: Sequence[float],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: VectorLike | None,
    ) -> Iterator[tuple[int, Self]]:
        model = clone(self)
        for value in values:
            setattr(model, parameter, value)
            model._check_parameters()
        for position in model._fit_each(values, X, y, **{"sample_weight": None, **fit_params}):
            setattr(model, parameter, values[position])
            yield position, model

    def _check_class_count(self) -> None:
        if len(self.classes_) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but y holds only"
                f" one class: {self.classes_.tolist()[0]!r}. Add rows of another."
            )

    def _set_model(self, model: Model, samples: Samples | None) -> None:
        """Classes that have no weight in `samples` are ruled out."""
        if samples and (samples.in_blocks or len(samples.targets.weights)):
            model = model.ruling_out(samples.class_totals() == 0)
        self.coef_, self.intercept_ = model

    def _earlier_model(self) -> Model | None:
        """To go on from. A class that was ruled out starts afresh."""
        if "coef_" not in self.__dict__:
            return None
        coef = np.atleast_2d(np.asarray(self._dense_coef(), np.float64))
        intercept = np.resize(self.__dict__.get("intercept_", 0.0), len(coef))
        return Model(coef, np.where(abs(intercept) == -RULED_OUT, 0.0, intercept))

    def _warn_unconverged(self, n_iter: int, cure: str | None = None) -> None:
        first = "Raise max_iter or lower C" if n_iter >= self.max_iter else "Lower C"
        cure = cure or f"{first}, or drop columns that nearly repeat others."
        message = f"{type(self).__name__} failed to converge in {n_iter} iterations. {cure}"
        warn(message, ConvergenceWarning)

    def _dense_coef(self) -> Array:
        coef = self.coef_
        is_dense = isinstance(coef, np.ndarray) or not sparse.issparse(coef)
        return coef if is_dense else sparse.csr_array(coef).toarray()

    def _apply(self, X: MatrixLike, form: int, one_vs_rest: bool = False) -> Array:
        """The scores in a `form`, as `apply_linear` gives them."""
        rows = self._read_rows(X, sparse=True, any_order=True, in_blocks=True, check_finite=False)
        coef, intercept = self._dense_coef(), self.intercept_
        if type(intercept) is not np.ndarray:
            intercept = np.full(len(coef), intercept)
        return apply_linear(rows, coef, intercept, form, self.n_jobs, self._names, one_vs_rest)

    @blockwise
    def decision_function(self, X: MatrixLike) -> Array:
        """Each class's score, `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the score of the second, which is predicted above zero.
        """
        scores = self._apply(X, SCORES)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
        """The class with the highest score in each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        codes = self._apply(X, LABELS)
        return decode_labels(self.classes_, codes)

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which makes a model of mostly zeros smaller to keep."""
        self._check_fitted()
        self.coef_ = csr_type()(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again, which predicts sooner."""
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self
