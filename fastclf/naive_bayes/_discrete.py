"""What the models for counts and categories share: smoothing, priors and zero probabilities."""

import math
from typing import ClassVar, NamedTuple, TypeGuard

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array, blas
from fastclf._compute.softmax import LABELS, LOG_PROBABILITIES, SCORES, softmax_rows
from fastclf._compute.threads import map_rows
from fastclf._data import Rows
from fastclf._data.rows import contiguous
from fastclf._estimator import features
from fastclf._estimator.parameters import ARRAY_LIKE, FLAG, N_JOBS, NONE, VERBOSE, Rule, real
from fastclf._estimator.state import Floats, State, expect
from fastclf._gaussian.attributes import quiet_log, read_attribute, read_priors
from fastclf._typing import MatrixLike, VectorLike
from fastclf._warnings import warn
from fastclf.naive_bayes._base import NaiveBayes
from fastclf.naive_bayes._kernels.counts import log_shares

LARGEST = float(np.finfo(np.float64).max)
_SMALLEST_ALPHA = 1e-10
_INTEGER_TYPES = tuple(map(np.dtype, ("int64", "int32", "uint8")))


class Terms(NamedTuple):
    """A score that adds entries of `table`, chosen or weighted by the row, to `constants`."""

    table: Array
    constants: Array


class Scoring(NamedTuple):
    """Scores in the limit of vanishing alpha, which a probability of zero stands for.

    Such a probability is alpha / total. A row's joint probability is then alpha ** misses x
    exp(finite), so the classes with the fewest misses share the posterior by their finite scores.
    """

    finite: Terms
    misses: Terms | None = None


def is_integer_matrix(X: object) -> TypeGuard[Array]:
    """Whether kernels can read X as it is, sparing a conversion to float."""
    if not (features.is_plain(X) and X.dtype in _INTEGER_TYPES):
        return False
    features.check_size(X.shape)
    return X.flags.c_contiguous and X.flags.aligned


def smoothed_log_shares(
    counts: Array, alpha: Array, n_jobs: int | None, pooled: Array | None = None
) -> Array:
    """Each class's log distribution over the columns; uniform if it has neither counts nor alpha.

    Given the `pooled` counts of all classes, it is minus that of the other classes instead.
    """
    n_features, sign = counts.shape[1], 1.0 if pooled is None else -1.0
    alphas, totals = np.full(n_features, alpha), blas.matmul(counts, np.ones(n_features))
    with np.errstate(over="ignore", invalid="ignore"):
        totals = (totals if pooled is None else totals.sum() - totals) + alphas.sum()
    check_totals(totals)
    by_feature = not counts.flags.c_contiguous
    table = contiguous(counts.T if by_feature else counts)
    terms = sign, np.zeros(n_features) if pooled is None else pooled, alphas, quiet_log(totals)
    logs = np.empty(table.shape)
    map_rows(
        lambda start, stop: log_shares(table, by_feature, *terms, start, stop, logs),
        len(table),
        5 + 2 * table.shape[1],
        n_jobs,
    )
    logs = logs.T if by_feature else logs
    if not totals.all():
        logs[totals == 0] = -sign * math.log(n_features)
    return logs


def check_totals(totals: Array) -> None:
    if not np.isfinite(totals).all():
        raise ValueError("The counts overflow; rescale X or sample_weight, or lower alpha.")


def finite_part(log_probabilities: Array, totals: Array) -> Array:
    """The logarithms with each -inf, which stands for alpha / total, replaced by -log total."""
    log_totals = np.log(np.where(totals > 0, totals, 1))
    return np.where(log_probabilities == -np.inf, -log_totals[:, None], log_probabilities)


class DiscreteNaiveBayes(NaiveBayes):
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": real(0) | ARRAY_LIKE,
        "force_alpha": FLAG,
        "fit_prior": FLAG,
        "class_prior": NONE | ARRAY_LIKE,
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _state = State(class_log_prior_=Floats("classes", most=LARGEST, inf=True))
    _sweep_parameters = ("alpha",)
    alpha: float | VectorLike
    force_alpha: bool
    fit_prior: bool
    class_prior: VectorLike | None
    class_log_prior_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _read_queries(self, X: MatrixLike) -> Rows:
        raise NotImplementedError

    def _scoring(self) -> Scoring:
        raise NotImplementedError

    def _apply(self, X: Rows, terms: Terms, form: int) -> Array:
        raise NotImplementedError

    def _check_alpha(self) -> Array:
        try:
            alpha = np.array(self.alpha, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"alpha must be a number, or one per feature: {error}") from error
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"alpha has shape {alpha.shape}, but X has {self.n_features_in_} columns; give one"
                " number, or one for each column."
            )
        if not 0 <= alpha.min() <= alpha.max() < np.inf:
            raise ValueError("All values in alpha must be greater than 0, or 0, and finite.")
        if alpha.min() < _SMALLEST_ALPHA and not self.force_alpha:
            warn(
                f"alpha too small will result in numeric errors, setting alpha ="
                f" {_SMALLEST_ALPHA:.1e}. With force_alpha=True it is used as given."
            )
            return np.maximum(alpha, _SMALLEST_ALPHA)
        return alpha

    def _count_classes(self, class_weights: Array, is_first: bool) -> None:
        """Add a batch's weight per class, and set the priors."""
        counts = class_weights.copy() if is_first else self.class_count_ + class_weights
        check_totals(counts.sum())
        if self.class_prior is not None:
            priors = read_priors(self.class_prior, "class_prior", len(counts))
        else:
            shares = counts if self.fit_prior else np.sign(counts)  # a class of no weight is absent
            priors = shares / shares.sum()
        self.class_count_, self.class_log_prior_ = counts, quiet_log(priors)

    def _read_log_priors(self) -> Array:
        log_priors = read_attribute(self, "class_log_prior_")
        expect(log_priors.max() > -np.inf, "some class has a prior above zero")
        return log_priors

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._read_log_priors()

    def _evaluate(self, X: MatrixLike, form: int) -> Array:
        rows = self._read_queries(X)
        finite, misses = self._scoring()
        if misses is None:
            return self._apply(rows, finite, form)
        scores, n_misses = self._apply(rows, finite, SCORES), self._apply(rows, misses, SCORES)
        n_misses[:, finite.constants == -np.inf] = np.inf
        if form == SCORES:
            return np.where(n_misses == 0, scores, np.copysign(np.inf, -n_misses))
        scores[n_misses > n_misses.min(1, keepdims=True)] = -np.inf
        return self._in_form(scores, form)

    def _in_form(self, scores: Array, form: int) -> Array:
        if form in (LABELS, SCORES):
            return scores.argmax(1) if form == LABELS else scores
        return softmax_rows(scores, self.n_jobs, log=form == LOG_PROBABILITIES)
