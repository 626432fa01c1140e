"""A small instance of every exported estimator, and data that all of them accept."""

import numpy as np
from sklearn.base import clone, is_classifier

import fastclf

# An estimator that is not listed takes its defaults. The fixtures of format 1 were made with these.
_ARGUMENTS = {
    "BernoulliNB": {"binarize": 2.5},
    "DecisionTreeClassifier": {"random_state": 0},
    "ExtraTreeClassifier": {"random_state": 0},
    "ExtraTreesClassifier": {"n_estimators": 5, "random_state": 0},
    "GridSearchCV": {
        "estimator": fastclf.GaussianNB(),
        "param_grid": {"var_smoothing": [1e-9, 0.1]},
        "cv": 2,
    },
    "HierarchicalClassifier": {
        "estimator": fastclf.GaussianNB(),
        "hierarchy": {"animal": ["insect", "cow"], "insect": ["ant", "bee"]},
    },
    "HistGradientBoostingClassifier": {"max_iter": 10, "min_samples_leaf": 3, "random_state": 0},
    "KNeighborsClassifier": {"n_neighbors": 3},
    "LinearSVC": {"random_state": 0},
    "LogisticRegressionCV": {"Cs": 3, "cv": 2},
    "MLPClassifier": {
        "hidden_layer_sizes": (8,),
        "learning_rate_init": 0.02,
        "max_iter": 100,
        "random_state": 0,
    },
    "NearestNeighbors": {"n_neighbors": 3},
    "OneVsOneClassifier": {"estimator": fastclf.LogisticRegression()},
    "OneVsRestClassifier": {"estimator": fastclf.LogisticRegression()},
    "QuadraticDiscriminantAnalysis": {"reg_param": 0.01},
    "RandomForestClassifier": {"n_estimators": 5, "random_state": 0},
    "RandomizedSearchCV": {
        "estimator": fastclf.GaussianNB(),
        "param_distributions": {"var_smoothing": [1e-9, 0.01, 0.1]},
        "n_iter": 2,
        "cv": 2,
        "random_state": 0,
    },
    "SGDClassifier": {"random_state": 0},
    "SVC": {"probability": True, "random_state": 0},
}


def make(name, **parameters):
    return clone(getattr(fastclf, name)(**_ARGUMENTS.get(name, {}))).set_params(**parameters)


ESTIMATORS = list(fastclf._ESTIMATORS)
# Those that wrap no other.
CLASSIFIERS = [
    name
    for name in ESTIMATORS
    if is_classifier(make(name)) and "estimator" not in make(name).get_params()
]


def sample(n_rows=60, n_columns=3, seed=0):
    """Small whole numbers as floats. RandomState's streams never change, as fixtures need."""
    generator = np.random.RandomState(seed)
    codes = np.arange(n_rows) % 3
    X = generator.randint(0, 5, (n_rows, n_columns)) + 3 * (
        codes[:, None] == np.arange(n_columns) % 3
    )
    return X.astype(np.float64), np.array(["ant", "bee", "cow"])[codes]


def answers(model, X):
    """Everything that a fitted model can say about X."""
    methods = ("predict", "predict_proba", "decision_function", "transform")
    given = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    return given or {"kneighbors": model.kneighbors(X)[0]}


def assert_same_answers(first, second, tolerance=0):
    assert first.keys() == second.keys()
    for method, answer in first.items():
        if method == "predict":
            np.testing.assert_array_equal(answer, second[method])
        else:
            np.testing.assert_allclose(answer, second[method], tolerance, tolerance, err_msg=method)
