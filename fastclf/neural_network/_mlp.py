"""MLPClassifier: its parameters, and what each kind of fit starts from and records."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array
from fastclf._data import Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.features import MAX_LENGTH
from fastclf._estimator.state import FLOATS, NUMBER, Floats, ListOf, Optional, Record, State, expect
from fastclf._estimator.weights import row_weights
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.neural_network._backprop import LOSSES, TrainingSet
from fastclf.neural_network._fitted import output_width
from fastclf.neural_network._packing import ACTIVATIONS, Weights, architecture
from fastclf.neural_network._solve import TrainableNetwork

_CURVE = Optional(ListOf(NUMBER) | rules.NONE)
_COUNT = rules.integer(0, 2**62)
_WIDTH = rules.integer(1, MAX_LENGTH)
_WIDTHS = rules.Rule(
    "a sequence of such integers",
    lambda sizes: (
        rules.ARRAY_LIKE.accepts(sizes) and np.iterable(sizes) and all(map(_WIDTH.accepts, sizes))
    ),
)
_PRECISION = rules.one_of("float32", "float64") | rules.Rule(
    "the NumPy type of that name",
    lambda dtype: isinstance(dtype, type | np.dtype) and np.dtype(dtype) in ("float32", "float64"),
)


def _is_stochastic(model: "MLPClassifier") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError('partial_fit needs a stochastic solver: "adam" or "sgd".')
    return True


class MLPClassifier(TrainableNetwork):
    """Multi-layer perceptron, trained by backpropagation.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units in each hidden layer; may be empty.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The function of the hidden units.
    solver : {"lbfgs", "sgd", "adam"}, default="adam"
        "lbfgs" works on all rows at once; the others step after each batch.
    alpha : float, default=0.0001
        Strength of the L2 penalty on `coefs_`, divided by the size of a batch.
    batch_size : int or "auto", default="auto"
        Rows in a batch of "sgd" or "adam"; "auto" is 200, or all if there are fewer.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        The schedule of "sgd". "invscaling" divides the rate by ``(t_ + 1) ** power_t``.
        "adaptive" divides it by 5 whenever training would stop, until it is 1e-6 or less.
    learning_rate_init : float, default=0.001
        The first rate of "sgd", and the rate of "adam".
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or iterations of "lbfgs", in one call to `fit`.
    shuffle : bool, default=True
        Whether each epoch draws its batches anew.
    random_state : int, RandomState or None, default=None
        Decides the first weights, the batches and the validation rows.
    tol : float, default=1e-4
        The least gain in loss or validation score that counts as progress. "lbfgs" stops
        when no derivative exceeds it.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` starts from the present weights.
    momentum : float, default=0.9
        The momentum of "sgd", from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether "sgd" uses Nesterov's form of momentum.
    early_stopping : bool, default=False
        Whether "sgd" and "adam" judge progress by accuracy on held-out rows, and keep the
        weights of the best epoch.
    validation_fraction : float, default=0.1
        The share of rows held out for `early_stopping`.
    beta_1 : float, default=0.9
        The decay of Adam's mean gradient.
    beta_2 : float, default=0.999
        The decay of Adam's mean squared gradient.
    epsilon : float, default=1e-8
        Keeps Adam's divisor away from zero.
    n_iter_no_change : int or inf, default=10
        Training stops after more than this many epochs in a row without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    loss : {"log_loss", "squared_error"}, default="log_loss"
        Cross-entropy, or half the sum of squared differences between outputs and 0/1 targets.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. "balanced" is for `fit` only.
    dtype : {"float32", "float64"}, default="float32"
        The precision of the weights and the arithmetic, whatever that of `X`.
    n_jobs : int or None, default=None
        The most threads to use; None means all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (units below, units), and biases. Edits take effect.
    loss_ : float
        The last training loss, with the penalty.
    loss_curve_ : list of float
        The training loss of each epoch. Like the next four, "lbfgs" does not set it.
    best_loss_ : float or None
        The least training loss; None with `early_stopping`.
    validation_scores_ : list of float or None
        With `early_stopping`, the accuracy on the held-out rows after each epoch.
    validation_loss_curve_ : list of float or None
        Likewise their mean loss, without the penalty.
    best_validation_score_ : float or None
        The highest of `validation_scores_`.
    n_iter_ : int
        The epochs or iterations of the last call.
    t_ : int
        The rows that "sgd" or "adam" has seen, counted once per epoch.
    n_layers_, n_outputs_ : int
        The number of layers, including the input, and of units in the last.
    out_activation_ : {"logistic", "softmax"}
        The function of the last layer.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had strings for names.

    Examples
    --------
    >>> from fastclf import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "hidden_layer_sizes": _WIDTH | _WIDTHS,
        "activation": rules.one_of(*ACTIVATIONS),
        "solver": rules.one_of("lbfgs", "sgd", "adam"),
        "alpha": rules.real(0),
        "batch_size": rules.one_of("auto") | rules.integer(1),
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": rules.real(0, ends="()"),
        "power_t": rules.real(0),
        "max_iter": rules.integer(1),
        "shuffle": rules.FLAG,
        "random_state": rules.RANDOM_STATE,
        "tol": rules.real(0),
        "verbose": rules.VERBOSE,
        "warm_start": rules.FLAG,
        "momentum": rules.real(0, 1),
        "nesterovs_momentum": rules.FLAG,
        "early_stopping": rules.FLAG,
        "validation_fraction": rules.real(0, 1, "[)"),
        "beta_1": rules.real(0, 1, "[)"),
        "beta_2": rules.real(0, 1, "[)"),
        "epsilon": rules.real(0, ends="()"),
        "n_iter_no_change": rules.integer(1) | rules.INFINITY,
        "max_fun": rules.integer(1),
        "loss": rules.one_of(*LOSSES),
        "class_weight": rules.CLASS_WEIGHT,
        "dtype": _PRECISION,
        "n_jobs": rules.N_JOBS,
    }
    _state = State(
        loss_=NUMBER,
        loss_curve_=_CURVE,
        validation_scores_=_CURVE,
        validation_loss_curve_=_CURVE,
        best_loss_=Optional(NUMBER | rules.NONE),
        best_validation_score_=Optional(NUMBER | rules.NONE),
        n_iter_=_COUNT,
        t_=_COUNT,
        n_layers_=_COUNT,
        n_outputs_=_COUNT,
        out_activation_=rules.one_of("softmax", "logistic"),
        _n_stale_epochs=_COUNT,
        _optimiser=Record(
            moments=ListOf(ListOf(Floats(None, None, dtype=FLOATS))),
            n_steps=_COUNT,
            n_rate_cuts=_COUNT,
        )
        | rules.NONE,
    )

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        loss: str = "log_loss",
        class_weight: ClassWeight = None,
        dtype: DTypeLike = "float32",
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.loss = loss
        self.class_weight = class_weight
        self.dtype = dtype
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Train until the stopping rule or `max_iter` ends it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, best scaled to about unit size.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts; zero leaves it out.

        Returns
        -------
        self
        """
        earlier_classes = self.__dict__.get("classes_") if self.warm_start else None
        if earlier_classes is None:
            self._forget_fit()
        rows = self._read_rows(X, reset=earlier_classes is None, sparse=True)
        codes = self._read_labels(y, rows.shape[0])
        if earlier_classes is not None and not np.array_equal(earlier_classes, self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous"
                f" call to fit. Previously got {earlier_classes}, `y` has {self.classes_}."
            )
        return self._train(rows, codes, sample_weight, partial=False)

    @available_if(_is_stochastic)
    @fitting
    def partial_fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        classes: VectorLike | None = None,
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
            raise ValueError("partial_fit does not support early_stopping=True; turn it off.")
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all rows at once; give partial_fit a dict, for'
                " instance from sklearn.utils.class_weight.compute_class_weight."
            )
        known = self._partial_fit_classes(classes)
        rows = self._read_rows(X, reset="n_features_in_" not in self.__dict__, sparse=True)
        return self._train(
            rows, self._read_labels(y, rows.shape[0], known), sample_weight, partial=True
        )

    def _train(
        self, X: Rows, codes: Array, sample_weight: VectorLike | None, *, partial: bool
    ) -> Self:
        counts = row_weights(sample_weight, self.class_weight, self.classes_, codes)
        training = TrainingSet(X, codes, counts, self.loss, self.alpha)
        random, state = check_random_state(self.random_state), self.__dict__
        weights, self.t_ = self._starting_weights(random), state.get("t_", 0)
        self._n_stale_epochs = state.get("_n_stale_epochs", 0) if state.get("loss_curve_") else 0
        if self.solver == "lbfgs":
            self._fit_lbfgs(weights, training)
        else:
            self._fit_stochastic(weights, training, random, partial)
        self._adopt(weights)
        self._activation = self.activation
        self.n_layers_, self.n_outputs_ = len(weights.shape.widths), weights.shape.widths[-1]
        self.out_activation_ = "softmax" if self.n_outputs_ > 1 else "logistic"
        return self

    def _starting_weights(self, random: np.random.RandomState) -> Weights:
        sizes, n_classes = self.hidden_layer_sizes, len(self.classes_)
        hidden = tuple(map(int, np.ravel(sizes)))
        widths = self.n_features_in_, *hidden, output_width(n_classes)
        weights = Weights(architecture(widths, np.dtype(self.dtype)), self.activation, n_classes)
        if "coefs_" not in self.__dict__:
            weights.initialise(random)
        elif (stored := self._stored_widths()) == widths:
            weights.assign(self.coefs_, self.intercepts_)
        else:
            raise ValueError(
                f"hidden_layer_sizes={hidden} cannot continue a network with {stored[1:-1]};"
                " restore it, or fit anew without warm_start."
            )
        return weights

    def _check_invariants(self) -> None:
        super()._check_invariants()
        shapes = [(len(coef) + 1, coef.shape[1]) for coef in self.coefs_]
        for matrices in self._optimiser["moments"] if self._optimiser else ():
            expect([m.shape for m in matrices] == shapes, "the optimiser has a moment per weight")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
