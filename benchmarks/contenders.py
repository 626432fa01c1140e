"""The libraries and models that are timed, and the limits of the chosen profile."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

from fastclf._cli.models import CLASSIFIERS, Contender

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

IS_FULL = {"quick": False, "full": True}[os.environ.get("FASTCLF_BENCH_PROFILE", "quick")]
# Most rows or columns, and the seconds after which a peer's cell is given up.
MOST_ROWS, PEER_SECONDS = (1_000_000, 30) if IS_FULL else (10_000, 5)

ESTIMATORS = CLASSIFIERS | {
    "extra-tree": Contender("tree", "ExtraTreeClassifier", {"random_state": 0}),
    "neighbors": Contender("neighbors", "NearestNeighbors", {}),
    "imputer": Contender("impute", "KNNImputer", {}),
}
FAMILIES = ["tree", "forest", "boosting", "knn", "logistic", "gaussian-nb", "qda", "svc", "mlp"]

_DATA = os.environ.get("FASTCLF_BENCH_DATA", "digits,breast_cancer")
DATA_FILES = {path.name.partition(".")[0]: path for path in sorted(Path(_DATA).glob("*.csv*"))}
DATA_NAMES = list(DATA_FILES) or _DATA.split(",")

RIVALS = {"intel": "Intel", "amd": "AMD", "lightgbm": "LightGBM", "xgboost": "XGBoost"}
_INTEL_CLASSES = {
    "ExtraTreesClassifier",
    "KNeighborsClassifier",
    "LogisticRegression",
    "RandomForestClassifier",
    "SVC",
}
_AMD_MODULES = {
    "DecisionTreeClassifier": "_decision_tree",
    "KNeighborsClassifier": "_neighbors",
    "LogisticRegression": "_linear_model",
    "RandomForestClassifier": "_decision_forest",
    "SVC": "_svm",
}
# Set to grow scikit-learn's default trees: 100 of them, of 31 leaves, at a rate of 0.1.
_LEAF_WISE = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
_BOOSTERS = {
    "lightgbm": ("LGBMClassifier", {"verbose": -1}),
    "xgboost": ("XGBClassifier", {"learning_rate": 0.1, "enable_categorical": True, **_LEAF_WISE}),
}


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def is_offered(library: str, model: Contender) -> bool:
    if library == "intel":
        return model.name in _INTEL_CLASSES and is_installed("sklearnex")
    if library == "amd":
        return model.name in _AMD_MODULES and is_installed("aoclda")
    if library in _BOOSTERS:
        return model.name == "HistGradientBoostingClassifier" and is_installed(library)
    return True


def build(library: str, model: Contender) -> "BaseEstimator":
    if library in _BOOSTERS:
        name, parameters = _BOOSTERS[library]
        return getattr(importlib.import_module(library), name)(**parameters)
    if library == "amd":
        module = importlib.import_module(f"aoclda.sklearn.{_AMD_MODULES[model.name]}")
        return getattr(module, model.name)(**model.parameters)
    return model.build("sklearnex" if library == "intel" else library)
