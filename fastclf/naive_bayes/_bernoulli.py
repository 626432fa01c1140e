"""Naive Bayes for features that are present or absent."""

from typing import ClassVar

import numpy as np

from fastclf._compute import Array
from fastclf._compute.softmax import new_output
from fastclf._compute.threads import map_rows
from fastclf._data import Dense, Rows
from fastclf._data.rows import BLOCK_CELLS
from fastclf._estimator.parameters import NONE, Rule, real
from fastclf._estimator.state import State, expect
from fastclf._gaussian.attributes import derive, quiet_log, read_attribute
from fastclf._typing import MatrixLike, VectorLike
from fastclf.naive_bayes._counts import CountingNaiveBayes
from fastclf.naive_bayes._discrete import LARGEST, Scoring, Terms, check_totals, finite_part
from fastclf.naive_bayes._kernels.counts import Reading, binarise

_PADDING = 8


def _either_way(present: Array, absent: Array, constants: Array | float) -> Terms:
    """x * present + (1 - x) * absent, summed over the features, as a linear function of x."""
    return Terms(present - absent, constants + absent.sum(1))


class BernoulliNB(CountingNaiveBayes):
    """Naive Bayes for binary features, whose absence is evidence too. Sparse input stays sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to the counts of both presence and absence. Zero gives the limit of ever smaller
        values.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        Values above this count as present. With None, X must lie between 0 and 1 already.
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
        The weight of each class's rows in which the feature is present.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        log P(feature is present | class).
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"]).predict([[0, 7]])
    array(['spam'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, Rule]] = {**CountingNaiveBayes._rules, "binarize": NONE | real(0)}
    _state = State(_threshold=NONE | real(0))
    _only_sums = False

    def __init__(
        self,
        *,
        alpha: float | VectorLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: VectorLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _threshold_for(self, dtype: np.dtype) -> float | None:
        """The fit's threshold in X's own precision: float32's 0.1 is not above 0.1."""
        if self._threshold is None or dtype.type is not np.float32:
            return self._threshold
        return float(np.float32(min(self._threshold, float(np.finfo(np.float32).max))))

    def _read_batch(self, X: MatrixLike, is_first: bool) -> Rows:
        self._threshold = None if self.binarize is None else float(self.binarize)
        return super()._read_batch(X, is_first)

    def _reading(self, X: Rows) -> Reading:
        threshold = self._threshold_for(X.dtype)
        return Reading(highest=1.0) if threshold is None else Reading(-LARGEST, LARGEST, threshold)

    def _range_error(self, place: str) -> ValueError:
        return ValueError(
            f"With binarize=None, X must lie between 0 and 1, but it has {place}. Set binarize to"
            " the value above which a feature counts as present."
        )

    def _smooth(self) -> None:
        alpha = self._check_alpha()
        with np.errstate(over="ignore"):
            present, totals = self.feature_count_ + alpha, self.class_count_[:, None] + 2 * alpha
        check_totals(totals)
        shares = np.divide(present, np.where(totals > 0, totals, 1), present)
        shares[totals[:, 0] == 0] = 0.5
        self.feature_log_prob_ = logs = quiet_log(shares)
        # A share near 1 has lost the digits that the probability of absence needs.
        if shares.max() > 0.99:
            absent = self.class_count_[:, None] - self.feature_count_ + alpha
            with np.errstate(invalid="ignore"):
                np.log1p(-absent / totals, out=logs, where=shares > 0.99)

    def _build_scoring(self) -> Scoring:
        present, log_priors = read_attribute(self, "feature_log_prob_"), self._read_log_priors()
        expect(present.max() <= 0, "feature_log_prob_ holds logarithms of probabilities")
        absent = quiet_log(-np.expm1(present))
        if min(present.min(), absent.min()) > -np.inf:
            return Scoring(_either_way(present, absent, log_priors))
        totals = self.class_count_
        return Scoring(
            _either_way(finite_part(present, totals), finite_part(absent, totals), log_priors),
            _either_way(1.0 * (present == -np.inf), 1.0 * (absent == -np.inf), 0.0),
        )

    def _scoring(self) -> Scoring:
        sources = self.feature_log_prob_, self.class_log_prior_
        return derive(self._derived, "scoring", sources, self._build_scoring)

    def _apply(self, X: Rows, terms: Terms, form: int) -> Array:
        if self._threshold is None:
            binary = X
        elif not isinstance(X, Dense):
            binary = X._replace(data=self._binarised(X.data, X))
        elif X.values.size <= BLOCK_CELLS:
            binary = tuple.__new__(Dense, (self._binarised(X.values, X),))  # see `_read_rows`
        else:
            return self._apply_in_blocks(X, terms, form)
        return CountingNaiveBayes._apply(self, binary, terms, form)

    def _apply_in_blocks(self, X: Dense, terms: Terms, form: int) -> Array:
        out, apply = new_output(X.shape[0], len(terms.constants), form), super()._apply

        def fill(start: int, stop: int) -> None:
            binary = self._binarised(X.take(slice(start, stop)).values, X)
            out[start:stop] = apply(Dense(binary), terms, form)

        map_rows(fill, *X.shape, self.n_jobs, most=max(2 * BLOCK_CELLS // X.shape[1], 8))
        return out

    def _binarised(self, values: Array, X: Rows) -> Array:
        cells = np.empty(values.size + _PADDING, np.float32)
        threshold = self._threshold and self._threshold_for(values.dtype)  # 0 needs no rounding
        if not binarise(values, threshold, cells):
            self._check_finite(X)
        return np.ndarray(values.shape, np.float32, cells)
