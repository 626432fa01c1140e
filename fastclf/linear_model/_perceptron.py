"""The perceptron (Rosenblatt, Psychological Review 65, 1958)."""

from fastclf._typing import ClassWeight, Seed
from fastclf.linear_model._online import OnlineClassifier


class Perceptron(OnlineClassifier):
    """A linear model, each class against the rest, that moves only for the rows it gets wrong.

    It is `SGDClassifier` with `loss="perceptron"` and `learning_rate="constant"`.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default=None
        Half the sum of the squared coefficients, the sum of their sizes, or a mix.
    alpha : float, default=0.0001
        The strength of the penalty, if there is one.
    l1_ratio : float, default=0.15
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
    eta0 : float, default=1.0
        The multiple of a row that one step adds.
    n_jobs : int or None, default=None
        The most threads to use; None means all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        Decides the order of the rows, and which are held out.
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

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, t_, n_features_in_, feature_names_in_
        As in `SGDClassifier`.

    Examples
    --------
    >>> from fastclf import Perceptron
    >>> Perceptron().fit([[-1.0], [1.0]], ["low", "high"]).predict([[-3.0]])
    array(['low'], dtype='<U4')
    """

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
