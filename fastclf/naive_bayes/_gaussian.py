"""Naive Bayes for continuous features."""

from typing import ClassVar, Self

import numpy as np

from fastclf._compute import Array
from fastclf._compute.softmax import SCORES
from fastclf._data import Dense
from fastclf._data.rows import contiguous
from fastclf._estimator.parameters import ARRAY_LIKE, N_JOBS, NONE, VERBOSE, Rule, real
from fastclf._estimator.state import Floats, State
from fastclf._gaussian import moments, scores
from fastclf._gaussian.attributes import (
    derive,
    quiet_log,
    read_attribute,
    read_priors,
)
from fastclf._gaussian.moments import SMALLEST_VARIANCE, Moments
from fastclf._typing import MatrixLike, VectorLike
from fastclf.naive_bayes._base import Batch, NaiveBayes

# What stands in for a variance of zero, relative to its column's: below the rounding of the data.
_POINT_MASS = 1e-32


def _overall_variances(classes: Moments) -> Array:
    shares = (classes.weights / classes.weights.sum())[:, None]
    gaps = classes.means - classes.means[shares.argmax()]  # exactly zero in a constant column
    gaps -= (shares * gaps).sum(0)
    return (shares * (classes.spreads + gaps * gaps)).sum(0)


class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each feature in each class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        Class probabilities that sum to 1. By default, the classes' shares of the training data.
    var_smoothing : float, default=1e-9
        The fraction of the largest feature variance that is added to every variance.
    n_jobs : int, default=None
        Threads to use; None means all permitted cores. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        Each class's total weight.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability.
    theta_ : ndarray of shape (n_classes, n_features)
        The means.
    var_ : ndarray of shape (n_classes, n_features)
        The variances, with `epsilon_` added.
    epsilon_ : float
        The smoothing, worked out from all rows seen so far.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import GaussianNB
    >>> GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], ["a", "a", "b", "b"]).predict([[7.0]])
    array(['b'], dtype='<U1')
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "priors": NONE | ARRAY_LIKE,
        "var_smoothing": real(0),
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _state = State(
        class_prior_=Floats("classes", least=0),
        theta_=Floats("classes", "features"),
        var_=Floats("classes", "features", least=0),
        epsilon_=real(0),
    )
    _sweep_parameters = ("var_smoothing",)
    theta_: Array
    var_: Array
    epsilon_: float

    def __init__(
        self,
        *,
        priors: VectorLike | None = None,
        var_smoothing: float = 1e-9,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read_batch(self, X: MatrixLike, is_first: bool) -> Dense:
        return self._read_dense(X, is_first)

    def _absorb(self, batch: Batch) -> None:
        X, codes, weights, is_first, report = batch
        assert isinstance(X, Dense)
        n_classes = len(self.classes_)
        if not weights.all():  # such rows go unread
            self._check_finite(X)
        seen = Moments.zeros(n_classes, X.shape[1]) if is_first else self._seen()
        moments.add_rows(seen, X, codes, weights, self.n_jobs, report)
        moments.check_not_huge(seen, X, self._names)
        self._set_seen(seen)

    def _merge(self, other: Self) -> None:
        self._set_seen(self._seen().merged(other._seen()))

    def _seen(self) -> Moments:
        """A copy of the moments so far, without the smoothing."""
        variances = np.maximum(self.var_ - self.epsilon_, 0, order="C")
        return Moments(self.class_count_.copy(), self.theta_.copy(), variances)

    def _set_seen(self, seen: Moments) -> None:
        n_classes = len(self.classes_)
        priors = None if self.priors is None else read_priors(self.priors, "priors", n_classes)
        if priors is not None and abs(priors.sum() - 1) > 1e-5:
            raise ValueError(f"The sum of the priors should be 1. It is {priors.sum():g}.")
        (self.class_count_, self.theta_, self.var_), self.epsilon_ = seen, 0.0
        self.class_prior_ = seen.weights / seen.weights.sum() if priors is None else priors

    def _smooth(self) -> None:
        seen = Moments(self.class_count_, self.theta_, self.var_)
        self.epsilon_ = float(self.var_smoothing) * float(_overall_variances(seen).max())
        if self.epsilon_ < SMALLEST_VARIANCE:
            moments.check_not_tiny(seen, self._names)
        if self.epsilon_ > 1e300:
            raise ValueError(f"var_smoothing={self.var_smoothing:g} overflows on X; lower it.")
        self.var_ = seen.spreads + self.epsilon_

    def _build_gaussians(self, is_joint: bool) -> scores.Gaussians:
        names = "class_count_", "theta_", "var_", "class_prior_"
        counts, means, variances, priors = (read_attribute(self, name) for name in names)
        is_possible = (counts > 0) & (priors > 0)
        if not is_possible.any():
            raise ValueError("No class has both training rows and a prior above zero; add rows.")
        ranges, widest = np.ptp(means[is_possible], axis=0), variances[is_possible].max(0)
        floor = np.maximum(_POINT_MASS * (widest + ranges * ranges), SMALLEST_VARIANCE)
        variances = np.where(variances < SMALLEST_VARIANCE, floor, variances)
        precisions, normalisers = 1 / variances, np.log(2 * np.pi * variances)
        if not is_joint:
            # A column alike in all classes adds the same to each score, and can drown the others.
            is_alike = (ranges == 0) & (np.ptp(variances[is_possible], axis=0) == 0)
            precisions[:, is_alike] = normalisers[:, is_alike] = 0
        constants = quiet_log(priors * is_possible) - normalisers.sum(1) / 2
        return scores.Gaussians(contiguous(means), contiguous(precisions), constants)

    def _evaluate(self, X: MatrixLike, form: int) -> Array:
        rows = self._read_dense(X)
        is_joint = form == SCORES
        gaussians = derive(
            self._derived,
            "joint" if is_joint else "posterior",
            (self.class_count_, self.theta_, self.var_, self.class_prior_),
            lambda: self._build_gaussians(is_joint),
        )
        return scores.evaluate(rows, gaussians, form, self.n_jobs, self._names)
