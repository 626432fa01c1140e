"""scikit-learn's classical classifiers as Numba kernels."""

# ruff: noqa: F403
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Every estimator, with its public module. Model files, migrations, conversion and the shared
# tests all go by this table.
_ESTIMATORS = {
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "QuadraticDiscriminantAnalysis": "discriminant_analysis",
    "ExtraTreesClassifier": "ensemble",
    "HistGradientBoostingClassifier": "ensemble",
    "RandomForestClassifier": "ensemble",
    "KNNImputer": "impute",
    "LogisticRegression": "linear_model",
    "LogisticRegressionCV": "linear_model",
    "Perceptron": "linear_model",
    "RidgeClassifier": "linear_model",
    "SGDClassifier": "linear_model",
    "GridSearchCV": "model_selection",
    "RandomizedSearchCV": "model_selection",
    "TablePreparer": "model_selection",
    "HierarchicalClassifier": "multiclass",
    "OneVsOneClassifier": "multiclass",
    "OneVsRestClassifier": "multiclass",
    "BernoulliNB": "naive_bayes",
    "CategoricalNB": "naive_bayes",
    "ComplementNB": "naive_bayes",
    "GaussianNB": "naive_bayes",
    "MultinomialNB": "naive_bayes",
    "KNeighborsClassifier": "neighbors",
    "NearestNeighbors": "neighbors",
    "MLPClassifier": "neural_network",
    "LinearSVC": "svm",
    "SVC": "svm",
    "DecisionTreeClassifier": "tree",
    "ExtraTreeClassifier": "tree",
}
_FUNCTIONS = {
    "compare": "model_selection",
    "load": "_storage",
    "save": "_storage",
    "to_onnx": "_export",
    "to_sklearn": "_conversion",
    "warmup": "_cli.warmup",
}
_EXPORTS = _ESTIMATORS | _FUNCTIONS
_SUBPACKAGES = {"metrics", "plot", *_ESTIMATORS.values()}

if TYPE_CHECKING:
    from fastclf import discriminant_analysis as discriminant_analysis
    from fastclf import ensemble as ensemble
    from fastclf import impute as impute
    from fastclf import linear_model as linear_model
    from fastclf import metrics as metrics
    from fastclf import model_selection as model_selection
    from fastclf import multiclass as multiclass
    from fastclf import naive_bayes as naive_bayes
    from fastclf import neighbors as neighbors
    from fastclf import neural_network as neural_network
    from fastclf import plot as plot
    from fastclf import svm as svm
    from fastclf import tree as tree
    from fastclf._cli.warmup import warmup as warmup
    from fastclf._conversion import to_sklearn as to_sklearn
    from fastclf._export import to_onnx as to_onnx
    from fastclf._storage import *
    from fastclf.discriminant_analysis import *
    from fastclf.ensemble import *
    from fastclf.impute import *
    from fastclf.linear_model import *
    from fastclf.model_selection import *
    from fastclf.multiclass import *
    from fastclf.naive_bayes import *
    from fastclf.neighbors import *
    from fastclf.neural_network import *
    from fastclf.svm import *
    from fastclf.tree import *
else:
    __all__ = sorted(_EXPORTS)

    def __getattr__(name: str) -> object:
        """Names are imported on first use, so a program pays only for the families it needs."""
        if name in _EXPORTS:
            return getattr(_import_module(f"{__name__}.{_EXPORTS[name]}"), name)
        if name in _SUBPACKAGES:
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS, *_SUBPACKAGES})
