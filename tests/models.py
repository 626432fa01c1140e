"""A small instance of every exported estimator, and data that all of them accept."""

import numpy as np
from sklearn.base import clone

import fastclf

_CLASSIFIERS = [
    fastclf.BernoulliNB(binarize=2.5),
    fastclf.CategoricalNB(),
    fastclf.DecisionTreeClassifier(random_state=0),
    fastclf.GaussianNB(),
    fastclf.KNeighborsClassifier(3),
    fastclf.LinearDiscriminantAnalysis(),
    fastclf.LogisticRegression(),
    fastclf.MLPClassifier((8,), learning_rate_init=0.02, max_iter=100, random_state=0),
    fastclf.MultinomialNB(),
    fastclf.QuadraticDiscriminantAnalysis(reg_param=0.01),
    fastclf.RandomForestClassifier(5, random_state=0),
    fastclf.SVC(probability=True, random_state=0),
]
_OTHERS = [
    fastclf.GridSearchCV(fastclf.GaussianNB(), {"var_smoothing": [1e-9, 0.1]}, cv=2),
    fastclf.HierarchicalClassifier(
        fastclf.GaussianNB(), {"animal": ["insect", "cow"], "insect": ["ant", "bee"]}
    ),
    fastclf.KNNImputer(),
    fastclf.OneVsOneClassifier(fastclf.LogisticRegression()),
    fastclf.OneVsRestClassifier(fastclf.LogisticRegression()),
    fastclf.TablePreparer(),
]
_BY_NAME = {type(model).__name__: model for model in _CLASSIFIERS + _OTHERS}
CLASSIFIERS = [type(model).__name__ for model in _CLASSIFIERS]
ESTIMATORS = list(_BY_NAME)


def make(name, **parameters):
    return clone(_BY_NAME[name]).set_params(**parameters)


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
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}


def assert_same_answers(first, second, tolerance=0):
    assert first.keys() == second.keys()
    for method, answer in first.items():
        if method == "predict":
            np.testing.assert_array_equal(answer, second[method])
        else:
            np.testing.assert_allclose(answer, second[method], tolerance, tolerance, err_msg=method)
