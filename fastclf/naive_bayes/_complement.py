"""Complement naive Bayes (Rennie, Shih, Teevan and Karger, ICML 2003)."""

from typing import ClassVar

import numpy as np

from fastclf._compute import Array, blas
from fastclf._estimator.parameters import FLAG, Rule
from fastclf._estimator.state import Floats, State
from fastclf._gaussian.attributes import derive, read_attribute
from fastclf._linear.classifier import Coefficients
from fastclf._typing import VectorLike
from fastclf._warnings import warn
from fastclf.naive_bayes._counts import CountingNaiveBayes
from fastclf.naive_bayes._discrete import Scoring, Terms, finite_part, smoothed_log_shares


def _normalised(weights: Array) -> Array:
    """Each class's weights divided by their sum, or the limit of that where some are infinite."""
    totals = weights.sum(1, keepdims=True)
    is_odd = ~((totals[:, 0] > 0) & (totals[:, 0] < np.inf))
    if is_odd.any():
        weights[is_odd] = weights[is_odd] == weights[is_odd].max(1, keepdims=True)
        totals = weights.sum(1, keepdims=True)
    weights /= totals
    return weights


class ComplementNB(CountingNaiveBayes):
    """Naive Bayes for counts, which picks the class whose complement suits a row least.

    Each class is estimated from the rows of all the others, which helps when classes differ much
    in size, as topics of text do. Sparse input stays sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. Zero gives the limit of ever smaller values.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether `class_log_prior_` follows the classes' shares. The scores use no priors.
    class_prior : array-like of shape (n_classes,), default=None
        Sets `class_log_prior_`, with a warning that it changes no score.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1, as in the paper.
    n_jobs : int, default=None
        Threads to use; None means all permitted cores. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        Each class's total weight. A class without any is never predicted.
    class_log_prior_ : ndarray of shape (n_classes,)
        log P(class).
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each feature's weighted sum in each class.
    feature_all_ : ndarray of shape (n_features,)
        Each feature's weighted sum in all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights of the scores: -log P(feature | any other class), scaled if `norm`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import ComplementNB
    >>> ComplementNB().fit([[3, 0], [0, 2]], ["ham", "spam"]).predict([[1, 4]])
    array(['spam'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, Rule]] = {**CountingNaiveBayes._rules, "norm": FLAG}
    _state = State(
        feature_all_=Floats("features", least=0),
        feature_log_prob_=Coefficients("classes", "features", least=-1e300, inf=True),
        _has_zeros=FLAG,
    )

    def __init__(
        self,
        *,
        alpha: float | VectorLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: VectorLike | None = None,
        norm: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.norm = norm
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _smooth(self) -> None:
        if self.class_prior is not None:
            warn("ComplementNB's scores use no priors; for class_prior to act, use MultinomialNB.")
        alpha, counts = self._check_alpha(), self.feature_count_
        self.feature_all_ = blas.matmul(np.ones(len(counts)), counts)
        weights = smoothed_log_shares(counts, alpha, self.n_jobs, self.feature_all_)
        self.feature_log_prob_ = _normalised(weights) if self.norm else weights
        self._has_zeros = bool(alpha.min() == 0 and weights.max() == np.inf)

    def _constants(self) -> Array:
        if len(self.classes_) == 1:
            return self.class_log_prior_
        return np.where(self.class_count_ > 0, 0.0, -np.inf)

    def _split_zeros(self) -> Scoring:
        """A feature that the other classes lack is the opposite of a miss."""
        weights, own = read_attribute(self, "feature_log_prob_"), self.feature_count_.sum(1)
        return Scoring(
            Terms(-finite_part(-weights, own.sum() - own), self._constants()),
            Terms(-1.0 * (weights == np.inf), np.zeros(len(weights))),
        )

    def _scoring(self) -> Scoring:
        if not self._has_zeros:
            return Scoring(Terms(self.feature_log_prob_, self._constants()))
        return derive(self._derived, "scoring", [self.feature_log_prob_], self._split_zeros)
