"""The fitted half of the estimator: its stored weights, and prediction from them."""

import contextlib
import itertools
import operator
from typing import Any

import numpy as np

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS, PROBABILITIES
from fastclf._estimator.base import Classifier
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import one_of
from fastclf._estimator.state import ListOf, State, Values, expect
from fastclf._typing import MatrixLike
from fastclf.neural_network._packing import ACTIVATIONS, Weights, architecture
from fastclf.neural_network._predict import answer


def output_width(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


class FittedNetwork(Classifier):
    """`coefs_` and `intercepts_` are views of the packed weights, until a user replaces one."""

    _state = State(
        coefs_=ListOf(Values(None, None)),
        intercepts_=ListOf(Values(None)),
        _activation=one_of(*ACTIVATIONS),
    )
    coefs_: list[Array]
    intercepts_: list[Array]
    n_jobs: int | None
    _activation: str  # as fitted, whatever the parameter has become

    def _adopt(self, weights: Weights) -> None:
        self.coefs_, self.intercepts_ = list(weights.coefs), list(weights.intercepts)
        self._derived["weights"] = weights

    def _stored_widths(self) -> tuple[int, ...]:
        """The units in each layer, checking that the weights lead from features to classes."""
        FittedNetwork._state.check(self.__dict__, "", {})
        widths = self.n_features_in_, *map(len, self.intercepts_)
        shapes, n_outputs = list(itertools.pairwise(widths)), output_width(len(self.classes_))
        expect([coef.shape for coef in self.coefs_] == shapes, f"coefs_ has the shapes {shapes}")
        is_whole = min(widths) > 0 and len(widths) > 1 and widths[-1] == n_outputs
        expect(is_whole, f"each layer has units, and the last {n_outputs}, to suit classes_")
        is_numeric = all(array.dtype.kind in "fiub" for array in (*self.coefs_, *self.intercepts_))
        expect(is_numeric, "coefs_ and intercepts_ hold numbers")
        return widths

    def _pack(self) -> Weights:
        widths = self._stored_widths()
        is_single = all(array.dtype == np.float32 for array in (*self.coefs_, *self.intercepts_))
        shape = architecture(widths, np.dtype(np.float32 if is_single else np.float64))
        weights = Weights(shape, self._activation, len(self.classes_))
        weights.assign(self.coefs_, self.intercepts_)
        return weights

    def _current_weights(self) -> Weights:
        packed = self._derived.get("weights")
        if (
            packed is not None
            and len(self.coefs_) == len(self.intercepts_) == len(packed.coefs)
            and all(map(operator.is_, self.coefs_, packed.coefs))
            and all(map(operator.is_, self.intercepts_, packed.intercepts))
            and len(self.classes_) == packed.n_classes
            and self.n_features_in_ == packed.shape.widths[0]
        ):
            return packed
        return self._pack()  # not kept, since the user's arrays may change again

    def _answer(self, X: MatrixLike, form: int) -> Array:
        rows = self._read_rows(X, sparse=True, any_order=True, check_finite=False)
        weights = self._current_weights()
        out = answer(weights, rows, form, self.n_jobs)
        if out is None:
            self._check_finite(rows)
            expect(np.isfinite(weights.flat).all(), "coefs_ and intercepts_ are finite")
            raise ValueError(
                f"X holds values so large that the network overflows {weights.shape.dtype};"
                " scale X as the training data was scaled."
            )
        return out

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        codes = self._answer(X, LABELS)
        return decode_labels(self.classes_, codes)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities in float64, in the order of `classes_`.
        """
        return self._answer(X, PROBABILITIES)

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Estimate the logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Natural logarithms in float64, in the order of `classes_`.
        """
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(probabilities, out=probabilities)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        expect(np.isfinite(self._pack().flat).all(), "coefs_ and intercepts_ are finite")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Faulty or absent weights are reported when they are used or checked.
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            self._adopt(self._pack())
