"""What `SGDClassifier` and `Perceptron` share: all but their arguments."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastclf._compute import Array
from fastclf._data import Csr, Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.holdout import hold_out
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Floats, Record, State
from fastclf._estimator.weights import as_sample_weight, class_weights
from fastclf._linear.classifier import LinearClassifier
from fastclf._linear.samples import Model
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.linear_model._groups import sweep_batches
from fastclf.linear_model._kernels import sgd
from fastclf.linear_model._stochastic import Checkpoint, Descent, descend

_PASSIVE_AGGRESSIVE = {"pa1": sgd.PASSIVE_AGGRESSIVE_1, "pa2": sgd.PASSIVE_AGGRESSIVE_2}
# Every row moves the intercept, but only a few move any one coefficient of sparse rows.
_SPARSE_INTERCEPT_RATE = 0.01


def _given_start(given: MatrixLike | VectorLike, name: str, shape: tuple[int, ...]) -> Array:
    start = np.asarray(given, np.float64)
    fits = start.shape == shape or (shape[0] == 1 and start.shape == shape[1:])
    if not fits or not np.isfinite(start).all():
        raise ValueError(
            f"Provided {name} does not match dataset: it must hold finite numbers in the shape"
            f" {shape}, and has the shape {start.shape}."
        )
    return start.reshape(shape)


class OnlineClassifier(LinearClassifier):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "penalty": rules.one_of("l2", "l1", "elasticnet") | rules.NONE,
        "alpha": rules.real(0),
        "l1_ratio": rules.real(0, 1) | rules.NONE,
        "fit_intercept": rules.FLAG,
        "max_iter": rules.integer(1),
        "tol": rules.real(0) | rules.NONE,
        "shuffle": rules.FLAG,
        "verbose": rules.VERBOSE,
        "eta0": rules.real(0, ends="()"),
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "early_stopping": rules.FLAG,
        "validation_fraction": rules.real(0, 1, "()"),
        "n_iter_no_change": rules.integer(1),
        "class_weight": rules.CLASS_WEIGHT,
        "warm_start": rules.FLAG,
    }
    _state = State(
        n_iter_=rules.integer(1),
        t_=rules.real(1),
        _n_rows_seen=rules.integer(1),
        _mean_weight=rules.real(0, ends="()"),
        _n_averaged=rules.real(0),
        _last_step=Record(Model, coef=Floats("scores", "features"), intercept=Floats("scores"))
        | rules.NONE,
    )
    _sweep_parameters = ("alpha",)
    # The perceptron has no arguments for these.
    loss, learning_rate, epsilon, power_t = "perceptron", "constant", 0.1, 0.5
    average: bool | int = False
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    tol: float | None
    class_weight: ClassWeight
    random_state: Seed
    t_: float
    _last_step: Model | None  # where descent goes on from, if `coef_` is an average

    def _step_rule(self, rows: Rows, alphas: Array) -> sgd.StepRule:
        if self.learning_rate == "optimal" and not alphas.all():
            raise ValueError(
                "alpha must be > 0 since learning_rate is 'optimal', which derives the rate from"
                " it. Use penalty=None to fit without a penalty, or another learning_rate."
            )
        if self.learning_rate in _PASSIVE_AGGRESSIVE and self.loss != "hinge":
            raise ValueError(f"Learning rate {self.learning_rate!r} only works with loss 'hinge'.")
        l1_share = {"elasticnet": self.l1_ratio, "l1": 1.0}.get(str(self.penalty), 0.0)
        if l1_share is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        intercept_rate = _SPARSE_INTERCEPT_RATE if isinstance(rows, Csr) else 1.0
        return sgd.StepRule(
            loss=list(sgd.LOSSES).index(self.loss),
            epsilon=float(self.epsilon),
            kind=_PASSIVE_AGGRESSIVE.get(self.learning_rate, sgd.GRADIENT),
            l2_share=1.0 - float(l1_share) if self.penalty else 0.0,
            l1_share=float(l1_share),
            power=float(self.power_t) if self.learning_rate == "invscaling" else 0.0,
            intercept_rate=intercept_rate if self.fit_intercept else 0.0,
            first_averaged=float(self.average or math.inf),
        )

    def _relative_weights(self, weights: Array | None, n_counted: int) -> Array:
        """Divided by the mean of all so far, which gives the objective of so many copies."""
        total = n_counted if weights is None else float(weights.sum())
        kept = self._n_rows_seen / (self._n_rows_seen + n_counted)
        self._n_rows_seen += n_counted
        self._mean_weight: float = kept * self._mean_weight + total / self._n_rows_seen
        if weights is not None:
            return weights / self._mean_weight
        is_even = math.isclose(self._mean_weight, 1)
        return np.full(0 if is_even else n_counted, 1 / self._mean_weight)

    def _prepare(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
        alphas: Array,
        classes: Array | None = None,
    ) -> tuple[Descent, Array]:
        """Read the rows of a `fit` or, given the `classes`, of a `partial_fit`.

        Also returns which classes have no weight, and can have none in a later batch.
        """
        is_first = "n_features_in_" not in self.__dict__
        if is_first:
            self.t_, self._n_rows_seen, self._mean_weight = 1.0, 0, 0.0
        # Repeated cells would spoil a row's length, which passive-aggressive steps need.
        any_order = self.learning_rate not in _PASSIVE_AGGRESSIVE
        rows = self._read_rows(X, reset=is_first, sparse=True, any_order=any_order)
        codes = self._read_labels(y, rows.shape[0], classes)
        if len(self.classes_) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; got 1 class:"
                f" {self.classes_.tolist()[0]!r}. Add rows of another."
            )
        weights = as_sample_weight(sample_weight, len(codes))
        factors = class_weights(self.class_weight, self.classes_, codes, weights)
        is_void = factors == 0
        if weights is not None and classes is None:
            is_void |= np.bincount(codes, weights) == 0
        order = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        labelled = sgd.Labelled(codes, self._relative_weights(weights, len(order)))
        held, seed = order[:0], rules.draw_seed(self.random_state)
        if self.early_stopping:
            order, held = hold_out(codes, order, self.validation_fraction, check_random_state(seed))
        stop = sgd.StopRule(
            max_iter=int(self.max_iter) if classes is None else 1,
            tol=-math.inf if self.tol is None else float(self.tol),
            patience=int(self.n_iter_no_change),
            is_adaptive=self.learning_rate == "adaptive",
            shuffles=bool(self.shuffle),
            seed=seed,
        )
        return Descent(
            X=rows,
            labelled=labelled,
            class_weights=factors,
            order=order.astype(np.int32),
            held=held.astype(np.int32),
            rule=self._step_rule(rows, alphas),
            stop=stop,
            rate=None if self.learning_rate == "optimal" else float(self.eta0),
            first_step=float(self.t_),
        ), is_void

    def _starting_point(self, coef: MatrixLike | None, intercept: VectorLike | None) -> Checkpoint:
        shape = 1 if len(self.classes_) == 2 else len(self.classes_), self.n_features_in_
        start = Model(np.empty((shape[0], 0)), np.zeros(shape[0]))
        if coef is not None:
            start = start._replace(coef=_given_start(coef, "coef_init", shape))
        if intercept is not None:
            start = start._replace(intercept=_given_start(intercept, "intercept_init", shape[:1]))
        return Checkpoint(start, None, 0.0)

    def _descend(
        self, descent: Descent, is_void: Array, start: Checkpoint, alphas: Array
    ) -> Iterator[bool]:
        """Become the model for one alpha after another; yield whether it met the stopping rule."""
        with progress(self.verbose, type(self).__name__, descent.stop.max_iter, "epoch") as report:
            for end in descend(descent, start, alphas, self.n_jobs, report):
                self.coef_, self.intercept_ = (end.mean or end.last).ruling_out(is_void)
                self._last_step = end.last if end.mean else None
                self._n_averaged, self.n_iter_ = end.n_averaged, end.n_epochs
                self.t_ = descent.first_step + end.n_epochs * len(descent.order)
                yield end.has_stopped

    def _fit_each(
        self,
        values: Sequence[float],
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
        coef_init: MatrixLike | None = None,
        intercept_init: VectorLike | None = None,
    ) -> Iterator[int]:
        if self.warm_start and (earlier := self._earlier_model()):
            coef_init = earlier.coef if coef_init is None else coef_init
            intercept_init = earlier.intercept if intercept_init is None else intercept_init
        self._forget_fit()
        alphas = np.array(values, np.float64)
        descent, is_void = self._prepare(X, y, sample_weight, alphas)
        start = self._starting_point(coef_init, intercept_init)
        for batch in sweep_batches(values, len(start.last.intercept)):
            ends = self._descend(descent, is_void, start, alphas[batch])
            for position, has_stopped in zip(batch, ends, strict=True):
                if self.tol is not None and not has_stopped:
                    self._warn_unconverged(self.n_iter_, "Raise max_iter, or scale the features.")
                yield position

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        coef_init: MatrixLike | None = None,
        intercept_init: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Train until the stopping rule or `max_iter` ends it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, best scaled to about unit size.
        y : array-like of shape (n_samples,)
            Their labels.
        coef_init, intercept_init : array-like, default=None
            Where to start, in the shapes of `coef_` and `intercept_`.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts in the mean loss; zero leaves it out.

        Returns
        -------
        self
        """
        return self._become(
            self._fit_each([self.alpha], X, y, sample_weight, coef_init, intercept_init)
        )

    @fitting
    def partial_fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows, continuing from earlier calls.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like of shape (n_classes,), default=None
            Every label that any call will bring; required in the first.

        Returns
        -------
        self
        """
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit; turn it off.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, since it needs all rows;"
                " give a dict, for instance from sklearn.utils.class_weight.compute_class_weight."
            )
        alphas = np.array([self.alpha], np.float64)
        classes = self._partial_fit_classes(classes)
        descent, is_void = self._prepare(X, y, sample_weight, alphas, classes)
        start = self._starting_point(*self._earlier_model() or (None, None))
        if self.average and "coef_" in self.__dict__ and self._last_step:
            start = Checkpoint(self._last_step, start.last, self._n_averaged)
        return self._become(self._descend(descent, is_void, start, alphas))
