"""The models that the race, the study and the asv suite time.

asv starts a process for every figure, and each reads these tables, so nothing heavy is imported.
"""

import importlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Contender(NamedTuple):
    """An estimator that fastclf and scikit-learn have under one name."""

    module: str
    name: str
    parameters: dict[str, object]

    def build(self, package: str = "fastclf") -> "BaseEstimator":
        kind = getattr(importlib.import_module(f"{package}.{self.module}"), self.name)
        estimator = kind(**self.parameters)
        # scikit-learn gets all cores wherever it can use them.
        is_threaded = self.module in ("ensemble", "neighbors") or self.name in _THREADED_BY_CLASS
        if is_threaded and hasattr(estimator, "n_jobs"):
            estimator.set_params(n_jobs=-1)
        return estimator

    def given(self, **parameters: object) -> "Contender":
        return self._replace(parameters=self.parameters | parameters)


_THREADED_BY_CLASS = ("SGDClassifier", "Perceptron")
_SEEDED: dict[str, object] = {"random_state": 0}
CATEGORY_LEVELS = 9
CLASSIFIERS = {
    "tree": Contender("tree", "DecisionTreeClassifier", _SEEDED),
    "forest": Contender("ensemble", "RandomForestClassifier", _SEEDED),
    "extra-trees": Contender("ensemble", "ExtraTreesClassifier", _SEEDED),
    # Without early stopping, every library grows the same number of trees at every size.
    "boosting": Contender("ensemble", "HistGradientBoostingClassifier", {"early_stopping": False}),
    "knn": Contender("neighbors", "KNeighborsClassifier", {}),
    "logistic": Contender("linear_model", "LogisticRegression", {}),
    "logistic-cv": Contender("linear_model", "LogisticRegressionCV", {"scoring": "accuracy"}),
    "ridge": Contender("linear_model", "RidgeClassifier", {}),
    "sgd": Contender("linear_model", "SGDClassifier", _SEEDED),
    "perceptron": Contender("linear_model", "Perceptron", {}),
    "gaussian-nb": Contender("naive_bayes", "GaussianNB", {}),
    "multinomial-nb": Contender("naive_bayes", "MultinomialNB", {}),
    "complement-nb": Contender("naive_bayes", "ComplementNB", {}),
    "bernoulli-nb": Contender("naive_bayes", "BernoulliNB", {"binarize": 0.5}),
    "categorical-nb": Contender(
        "naive_bayes", "CategoricalNB", {"min_categories": CATEGORY_LEVELS}
    ),
    "lda": Contender("discriminant_analysis", "LinearDiscriminantAnalysis", {}),
    "qda": Contender("discriminant_analysis", "QuadraticDiscriminantAnalysis", {"reg_param": 0.01}),
    "linear-svc": Contender("svm", "LinearSVC", _SEEDED),
    "svc": Contender("svm", "SVC", {}),
    "mlp": Contender("neural_network", "MLPClassifier", _SEEDED),
}

# The study has the models of S. Herbold, Introduction to Data Science, chapter on classification,
# and those others that suit its two continuous columns.
_UNSUITED = ("bernoulli-nb", "categorical-nb")
_SVC = CLASSIFIERS["svc"].given(probability=True, **_SEEDED)
_MLP = CLASSIFIERS["mlp"].given(hidden_layer_sizes=(100, 100, 100), max_iter=10_000)
STUDIED_ROWS = (1_000, 10_000, 100_000, 1_000_000)
STUDIED = {
    **{name: m for name, m in CLASSIFIERS.items() if name not in (*_UNSUITED, "svc", "mlp")},
    "qda": CLASSIFIERS["qda"].given(reg_param=0.0),
    "svc-linear": _SVC.given(kernel="linear", C=0.025),
    "svc-poly": _SVC.given(kernel="poly"),
    "svc-rbf": _SVC.given(gamma=2.0),
    **{f"mlp-{f}": _MLP.given(activation=f) for f in ("identity", "logistic", "tanh", "relu")},
}
