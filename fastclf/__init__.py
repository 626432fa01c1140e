"""scikit-learn's classical classifiers as Numba kernels."""

from importlib import import_module as _import_module
from typing import Any as _Any

__version__ = "0.1.0"

# Names are imported on first use, so a program pays only for the families it needs.
_EXPORTS = {
    "BernoulliNB": "naive_bayes",
    "CategoricalNB": "naive_bayes",
    "DecisionTreeClassifier": "tree",
    "GaussianNB": "naive_bayes",
    "GridSearchCV": "model_selection",
    "HierarchicalClassifier": "multiclass",
    "KNNImputer": "impute",
    "KNeighborsClassifier": "neighbors",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "LogisticRegression": "linear_model",
    "MLPClassifier": "neural_network",
    "MultinomialNB": "naive_bayes",
    "OneVsOneClassifier": "multiclass",
    "OneVsRestClassifier": "multiclass",
    "QuadraticDiscriminantAnalysis": "discriminant_analysis",
    "RandomForestClassifier": "ensemble",
    "SVC": "svm",
    "TablePreparer": "model_selection",
    "compare": "model_selection",
    "load": "_storage",
    "save": "_storage",
    "warmup": "_cli.warmup",
}
_SUBPACKAGES = {"metrics", "plot", *(name for name in _EXPORTS.values() if name[0] != "_")}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> _Any:
    if name in _EXPORTS:
        return getattr(_import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    if name in _SUBPACKAGES:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS, *_SUBPACKAGES})
