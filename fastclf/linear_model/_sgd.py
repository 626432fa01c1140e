"""Linear classifiers trained by stochastic gradient descent."""

from typing import ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array
from fastclf._compute.softmax import LOG_PROBABILITIES, PROBABILITIES
from fastclf._estimator import parameters as rules
from fastclf._estimator.lazy import blockwise
from fastclf._typing import ClassWeight, MatrixLike, Seed
from fastclf.linear_model._kernels.sgd import LOSSES
from fastclf.linear_model._online import OnlineClassifier


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(
            f"probability estimates are not available for loss={model.loss!r}; use 'log_loss'."
        )
    return True


class SGDClassifier(OnlineClassifier):
    """A linear model, each class against the rest, that takes a gradient step for every row.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge" or "perceptron"; or, as a regression
        on targets of -1 and 1, "squared_error", "huber", "epsilon_insensitive" or
        "squared_epsilon_insensitive". The second and third give probabilities.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        Half the sum of the squared coefficients, the sum of their sizes, or a mix.
    alpha : float, default=0.0001
        The penalty's strength beside the mean loss. It also sets the "optimal" rate.
    l1_ratio : float or None, default=0.15
        The share of L1 in "elasticnet".
    fit_intercept : bool, default=True
        Whether the scores have a constant, which is not penalised.
    max_iter : int, default=1000
        The most epochs in one call to `fit`.
    tol : float or None, default=1e-3
        The least gain in objective or validation accuracy that counts as progress. With None,
        all `max_iter` epochs run.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    epsilon : float, default=0.1
        The error at which "huber" turns linear, or below which the insensitive losses are zero.
    n_jobs : int or None, default=None
        The most threads to use; None means all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Decides the order of the rows, and which are held out.
    learning_rate : str, default="optimal"
        At step t, "optimal" is 1 / (alpha (t - 1) + alpha ** 0.25), "constant" is `eta0` and
        "invscaling" is eta0 / t ** power_t. "adaptive" divides `eta0` by 5 whenever training would
        stop, until it is 1e-6 or less. "pa1" and "pa2" take passive-aggressive steps on "hinge".
    eta0 : float, default=0.01
        The first rate; for "pa1" and "pa2", the aggressiveness.
    power_t : float, default=0.5
        The exponent of "invscaling".
    early_stopping : bool, default=False
        Whether progress is judged by accuracy on held-out rows.
    validation_fraction : float, default=0.1
        The share of rows held out for `early_stopping`.
    n_iter_no_change : int, default=5
        A class's training stops after this many epochs in a row without progress.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows; with more than two classes, only in that
        class's own model. "balanced" is for `fit` only.
    warm_start : bool, default=False
        Whether `fit` starts from the present coefficients.
    average : bool or int, default=False
        Whether the model is the mean over all steps; an integer names the first step to include.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (n_classes, n_features)
        The scores' coefficients; one row for two classes.
    intercept_ : ndarray of shape (n_classes,)
        The scores' constants; one for two classes.
    n_iter_ : int
        The most epochs that any class took in the last call.
    t_ : float
        The number of the next step.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set only after fitting on a frame with named columns.

    Examples
    --------
    >>> from fastclf import SGDClassifier
    >>> X, y = [[-1.0], [-2.0], [1.0], [2.0]], ["low", "low", "high", "high"]
    >>> SGDClassifier(random_state=0).fit(X, y).predict([[-3.0]])
    array(['low'], dtype='<U4')
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **OnlineClassifier._rules,
        "loss": rules.one_of(*LOSSES),
        "epsilon": rules.real(0),
        "learning_rate": rules.one_of(
            "optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"
        ),
        "power_t": rules.real(0),
        "average": rules.FLAG | rules.integer(0),
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Seed = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average

    def _huber_probabilities(self, X: MatrixLike) -> Array:
        """As in Zadrozny and Elkan, KDD 2002: each class's own estimate, normalised."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        shares = np.clip(scores, -1, 1) + 1
        # Where every class is ruled out, the one that `predict` names must still lead.
        is_void = ~shares.any(axis=1)
        shares[is_void] = scores[is_void] == scores[is_void].max(axis=1, keepdims=True)
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """Each class's probability against the rest, divided by the sum of those.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if self.loss == "modified_huber":
            return self._huber_probabilities(X)
        return self._apply(X, PROBABILITIES, one_vs_rest=True)

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`; for "log_loss", accurate where that rounds to zero.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if self.loss == "modified_huber":
            with np.errstate(divide="ignore"):
                return np.log(self._huber_probabilities(X))
        return self._apply(X, LOG_PROBABILITIES, one_vs_rest=True)
