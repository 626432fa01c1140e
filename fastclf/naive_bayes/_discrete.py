"""What the models for counts and categories share: smoothing, priors and zero probabilities."""

import warnings
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf._estimator import features
from fastclf._estimator.parameters import ARRAY_LIKE, FLAG, N_JOBS, NONE, VERBOSE, Rule, real
from fastclf._estimator.state import expect
from fastclf._gaussian.attributes import count_classes, quiet_log, read_attribute, read_priors
from fastclf._gaussian.scores import LABELS, LOG_PROBABILITIES, SCORES
from fastclf.naive_bayes._base import NaiveBayes
from fastclf.naive_bayes._kernels import softmax

COUNTS = (0, np.finfo(np.float64).max)
LOGARITHMS = (-np.inf, np.finfo(np.float64).max)
_SMALLEST_ALPHA = 1e-10
_INTEGER_TYPES = tuple(map(np.dtype, ("int64", "int32", "int16", "int8", "uint8", "uint16")))


class Terms(NamedTuple):
    """A score that adds entries of `table`, chosen or weighted by the row, to `constants`."""

    table: Any
    constants: Array


class Scoring(NamedTuple):
    """Scores in the limit of vanishing alpha, which a probability of zero stands for.

    Such a probability is alpha / total. A row's joint probability is then alpha ** misses x
    exp(finite), so the classes with the fewest misses share the posterior by their finite scores.
    """

    finite: Terms
    misses: Terms | None = None


def is_integer_matrix(X: Any) -> bool:
    """Whether kernels can read X as it is, sparing a conversion to float."""
    if not (features.is_plain(X) and X.dtype in _INTEGER_TYPES):
        return False
    features.check_size(X.shape)
    return X.flags.c_contiguous and X.flags.aligned


def smoothed_log_shares(counts: Array, alpha: Any) -> Array:
    """Each class's distribution over the columns; uniform if it has neither counts nor alpha."""
    with np.errstate(over="ignore", divide="ignore"):
        shares = counts + alpha
        totals = shares.sum(1, keepdims=True)
        check_totals(totals)
        if not totals.all():
            shares[totals[:, 0] == 0] = 1
            totals[totals == 0] = shares.shape[1]
        np.log(shares, out=shares)
        shares -= np.log(totals)
    return shares


def check_totals(totals: Array) -> None:
    if not np.isfinite(totals).all():
        raise ValueError("The counts overflow; rescale X or sample_weight, or lower alpha.")


def finite_part(log_probabilities: Array, totals: Array) -> Array:
    """The logarithms with each -inf, which stands for alpha / total, replaced by -log total."""
    log_totals = np.log(np.where(totals > 0, totals, 1))
    return np.where(log_probabilities == -np.inf, -log_totals[:, None], log_probabilities)


def normalise(scores: Array, form: int, n_threads: int) -> Array:
    """Turn scores into probabilities or their logarithms, in place."""

    def normalise_chunk(start: int, stop: int, _: int) -> None:
        chunk = scores[start:stop]
        as_log = form == LOG_PROBABILITIES
        softmax.normalise(chunk, as_log, np.empty(chunk.size), np.empty(len(chunk)))

    size = chunk_size(len(scores), 3 * scores.shape[1])
    run_chunks(normalise_chunk, len(scores), size, n_threads)
    return scores


class DiscreteNaiveBayes(NaiveBayes):
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": real(0) | ARRAY_LIKE,
        "force_alpha": FLAG,
        "fit_prior": FLAG,
        "class_prior": NONE | ARRAY_LIKE,
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _sweep_parameters = ("alpha",)
    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    class_log_prior_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _read_queries(self, X: Any) -> Any:
        raise NotImplementedError

    def _scoring(self) -> Scoring:
        raise NotImplementedError

    def _apply(self, X: Any, terms: Terms, form: int) -> Array:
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
            warnings.warn(
                f"alpha too small will result in numeric errors, setting alpha ="
                f" {_SMALLEST_ALPHA:.1e}. With force_alpha=True it is used as given.",
                stacklevel=5,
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
            priors = counts / counts.sum() if self.fit_prior else np.ones(len(counts)) / len(counts)
        self.class_count_, self.class_log_prior_ = counts, quiet_log(priors)

    def _read_log_priors(self) -> Array:
        shape = (count_classes(self.classes_),)
        log_priors = read_attribute(self.class_log_prior_, "class_log_prior_", shape, LOGARITHMS)
        expect(log_priors.max() > -np.inf, "some class has a prior above zero")
        return log_priors

    def _check_state(self) -> None:
        read_attribute(self.class_count_, "class_count_", self._read_log_priors().shape, COUNTS)

    def _evaluate(self, X: Any, form: int) -> Array:
        X = self._read_queries(X)
        finite, misses = self._scoring()
        if misses is None:
            return self._apply(X, finite, form)
        scores, n_misses = self._apply(X, finite, SCORES), self._apply(X, misses, SCORES)
        n_misses[:, finite.constants == -np.inf] = np.inf
        scores[n_misses > (0 if form == SCORES else n_misses.min(1, keepdims=True))] = -np.inf
        if form == SCORES:
            return scores
        return scores.argmax(1) if form == LABELS else normalise(scores, form, self._thread_count())
