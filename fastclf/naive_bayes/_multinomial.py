"""Naive Bayes for counts."""

import numpy as np

from fastclf._estimator.parameters import FLAG
from fastclf._estimator.state import State
from fastclf._gaussian.attributes import derive, read_attribute
from fastclf._typing import VectorLike
from fastclf.naive_bayes._counts import CountingNaiveBayes
from fastclf.naive_bayes._discrete import Scoring, Terms, finite_part, smoothed_log_shares


class MultinomialNB(CountingNaiveBayes):
    """Naive Bayes for counts, such as those of words in documents. Sparse input stays sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. Zero gives the limit of ever smaller values.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Take the priors from the classes' shares of the data. If False, they are equal.
    class_prior : array-like of shape (n_classes,), default=None
        Priors to use instead.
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
    class_log_prior_ : ndarray of shape (n_classes,)
        log P(class).
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each feature's weighted sum in each class.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        log P(feature | class).
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [0, 2]], ["ham", "spam"]).predict([[1, 4]])
    array(['spam'], dtype='<U4')
    """

    _state = State(_has_zeros=FLAG)

    def __init__(
        self,
        *,
        alpha: float | VectorLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: VectorLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _smooth(self) -> None:
        alpha = self._check_alpha()
        self.feature_log_prob_ = smoothed_log_shares(self.feature_count_, alpha, self.n_jobs)
        self._has_zeros = bool(alpha.min() == 0 and self.feature_log_prob_.min() == -np.inf)

    def _split_zeros(self) -> Scoring:
        table, log_priors = read_attribute(self, "feature_log_prob_"), self._read_log_priors()
        return Scoring(
            Terms(finite_part(table, self.feature_count_.sum(1)), log_priors),
            Terms((table == -np.inf).astype(np.float64), np.zeros(len(table))),
        )

    def _scoring(self) -> Scoring:
        if not self._has_zeros:  # the attributes serve as they are, however large the vocabulary
            return Scoring(Terms(self.feature_log_prob_, self.class_log_prior_))
        sources = self.feature_log_prob_, self.class_log_prior_
        return derive(self._derived, "scoring", sources, self._split_zeros)
