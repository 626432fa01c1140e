"""A whole weight w acts as w copies of its row, and weight 0 as no row."""

import numpy as np
import pytest
from sklearn.utils.validation import has_fit_parameter

from tests.models import ESTIMATORS, answers, assert_same_answers, make, sample

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:batch_size"
)
WEIGHTED = [name for name in ESTIMATORS if has_fit_parameter(make(name), "sample_weight")]
# Without random draws over the rows and limits that count rows, and near enough to the optimum.
_EXACT = {
    "HistGradientBoostingClassifier": {"min_samples_leaf": 1, "max_bins": 16, "max_depth": 2},
    "LinearSVC": {"tol": 1e-9, "max_iter": 100_000},
    "LogisticRegression": {"tol": 1e-9},
    "LogisticRegressionCV": {"Cs": [0.5], "tol": 1e-9},
    "MLPClassifier": {"batch_size": 1000, "shuffle": False, "max_iter": 10},
    "Perceptron": {"shuffle": False},
    "RandomForestClassifier": {"bootstrap": False},
    "SGDClassifier": {"shuffle": False},
    "SVC": {"probability": False, "tol": 1e-9},
}
# Neighbours weigh the votes of k rows; an online learner takes one step a row, whatever its weight.
_NO_COPIES = {"KNeighborsClassifier", "Perceptron", "SGDClassifier"}
# Arguments by which a fit derives more statistics from the data.
_VARIANTS = {
    "LinearDiscriminantAnalysis": {"solver": "lsqr", "shrinkage": "auto"},
    "GaussianNB": {"var_smoothing": 0.1},
}
CASES = [
    *((name, {}) for name in WEIGHTED),
    *((n, {"class_weight": "balanced"}) for n in WEIGHTED if hasattr(make(n), "class_weight")),
    *((name, variant) for name, variant in _VARIANTS.items() if name in WEIGHTED),
]


def assert_weights_count_rows(name, variant, most):
    generator = np.random.default_rng(0)
    (X, y), queries = sample(90), sample(40, seed=1)[0]
    if name != "CategoricalNB":
        X, queries = (rows + generator.random(rows.shape) for rows in (X, queries))
    weights = generator.integers(most + 1, size=len(X)) * (np.arange(len(X)) % 6 > 0)
    X[np.flatnonzero(weights == 0)[:3]] = 90  # outliers, which must leave no trace
    model = make(name, **_EXACT.get(name, {}), **variant)
    weighted = answers(model.fit(X, y, sample_weight=weights), queries)
    copied = answers(model.fit(X.repeat(weights, 0), y.repeat(weights)), queries)
    assert_same_answers(weighted, copied, 1e-4)


@pytest.mark.parametrize(("name", "variant"), CASES, ids=str)
def test_weight_zero_is_no_row(name, variant):
    assert_weights_count_rows(name, variant, 1)


@pytest.mark.parametrize(("name", "variant"), [c for c in CASES if c[0] not in _NO_COPIES], ids=str)
def test_a_whole_weight_is_so_many_copies(name, variant):
    assert_weights_count_rows(name, variant, 4)
