import numpy as np
import pytest
from scipy import sparse
from sklearn import tree as reference
from sklearn.datasets import load_iris

from fastclf import DecisionTreeClassifier
from fastclf.tree._route import GrowthRoute, choose_route
from tests.tree import twin


def fit(X, y, weights=None, **parameters):
    return DecisionTreeClassifier(**{"random_state": 0, **parameters}).fit(X, y, weights)


def test_textbook_iris_split():
    X, y = load_iris(return_X_y=True)
    tree = fit(X[:, :2], y, criterion="entropy", max_depth=2).tree_
    children = [tree.children_left[0], tree.children_right[0]]
    assert (tree.feature[0], tree.threshold[0]) == (0, pytest.approx(5.55))
    counts = tree.value[children, 0] * tree.n_node_samples[children, None]
    np.testing.assert_allclose(counts, [[47, 11, 1], [3, 39, 49]])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("n_rows", "limits"),
    [(280, {}), (600, {"min_samples_leaf": 4}), (600, {"min_weight_fraction_leaf": 0.031})],
)
def test_every_split_is_the_best(criterion, n_classes, missing, n_rows, limits):
    X, y = twin.make_data(n_rows, n_classes, missing=missing)
    twin.assert_describes_its_rows(fit(X, y, criterion=criterion, **limits), X, y)


@pytest.mark.parametrize(("criterion", "missing"), [("gini", 0), ("entropy", 0.1)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", ["whole", "real", "huge whole"])
def test_every_weighted_split_is_the_best(criterion, missing, n_classes, kind):
    X, y = twin.make_data(500, n_classes, missing=missing)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, 500) * (rng.random(500) if kind == "real" else 1.0)
    model = fit(X, y, weights, criterion=criterion, min_weight_fraction_leaf=0.0041)
    twin.assert_describes_its_rows(model, X, y, weights)
    if kind == "huge whole":
        scaled = fit(X, y, weights * 2.0**40, criterion=criterion, max_depth=3)
        twin.assert_same_tree(scaled, fit(X, y, weights, criterion=criterion, max_depth=3))


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**-900, 2.0**1000])
def test_the_scale_of_weights_is_irrelevant(scale):
    X, y = twin.make_data(200, 3)
    weights = np.random.default_rng(0).integers(1, 50, 200) / 64
    twin.assert_same_tree(fit(X, y, weights * scale, max_depth=3), fit(X, y, weights, max_depth=3))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_two_classes_get_the_best_subset_of_categories(missing):
    X, y = twin.make_data(400, 2, missing=missing)
    model = fit(X, y, categorical_features=[1, 4])
    assert model.tree_.is_categorical.any()
    twin.assert_describes_its_rows(model, X, y)


def test_categories_with_many_classes():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 16, 3000), rng.integers(0, 14, 3000)]).astype(float)
    y = (rng.integers(0, 6, 16)[X[:, 0].astype(int)] + (X[:, 1] % 7 == 0)) % 6
    model = fit(X, y, categorical_features=[0, 1])
    twin.assert_describes_its_rows(model, X, y, is_optimal=False)
    assert model.score(X, y) == 1
    assert fit(X[:, :1], y, categorical_features=[0], max_depth=5).score(X[:, :1], y) > 0.8
    unseen = X + rng.integers(0, 3, X.shape)
    assert np.array_equal(model.apply(unseen), twin.leaves_reached(model, unseen))


@pytest.mark.parametrize(
    "route",
    [GrowthRoute(), GrowthRoute(is_sparse=True, branch_cells=200)],
    ids=["as dense", "sparse"],
)
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (3, {"min_samples_leaf": 3}),
        (7, {"max_features": 5}),
        (2, {"max_features": 5, "criterion": "entropy"}),
        (4, {"criterion": "gain_ratio"}),
        (3, {"splitter": "random", "max_features": 6}),
        (2, {"splitter": "random", "monotonic_cst": [1, 1, 1, -1] * 10}),
    ],
    ids=str,
)
def test_sparse_input_gives_the_dense_tree(route, n_classes, parameters):
    X, y = twin.make_data(400, n_classes, missing=0.03)
    rng = np.random.default_rng(0)
    words = rng.integers(1, 4, (400, 34)) * (rng.random((400, 34)) < np.linspace(0, 0.2, 34))
    X, weights = np.column_stack([X, words]), rng.integers(0, 4, 400)
    dense, cells = (
        fit(X, y, weights, **parameters),
        sparse.coo_array(X + (X == 0) * 99 * (y == 0)[:, None]),
    )
    cells.data[cells.data == 99] = 0  # zeros that are stored
    with choose_route.forced(route):
        model = fit(cells, y, weights, n_jobs=3, **parameters)
    twin.assert_same_tree(model, dense)
    assert np.array_equal(model.predict_proba(sparse.csc_matrix(-X)), dense.predict_proba(-X))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_random_splitter(missing):
    X, y = twin.make_data(400, 3, missing=missing)
    models = [fit(X, y, splitter="random", random_state=seed) for seed in range(3)]
    assert len({model.tree_.threshold[0] for model in models}) == 3
    twin.assert_describes_its_rows(models[0], X, y, is_optimal=False)
    assert models[0].score(X, y) > 0.99
    mixed = fit(X, y, splitter="random", categorical_features=[1], min_samples_leaf=3)
    twin.assert_describes_its_rows(mixed, X, y, is_optimal=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_random_cuts_on_values_and_on_ranks_agree(dtype, n_classes):
    X, y = twin.make_data(4000, n_classes, missing=0.05)
    X = X.astype(dtype)
    on_values = fit(X, y, splitter="random", max_features=5)
    with choose_route.forced(GrowthRoute(is_sparse=True)):
        on_ranks = fit(sparse.csr_array(X), y, splitter="random", max_features=5)
    with choose_route.forced(GrowthRoute(transposes=True)):
        twin.assert_same_tree(on_values, fit(X, y, splitter="random", max_features=5))
    twin.assert_same_tree(on_values, on_ranks)
    twin.assert_describes_its_rows(on_values, X, y, is_optimal=False)


def test_random_thresholds_are_uniform():
    X, y = np.arange(11.0)[:, None] ** 3, np.arange(11) % 2
    stumps = [fit(X, y, splitter="random", max_depth=1, random_state=seed) for seed in range(300)]
    thresholds = np.sort([stump.tree_.threshold[0] for stump in stumps])
    assert np.abs(thresholds - np.linspace(0, 1000, 300)).max() < 90


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_wide_sparse_rows_find_the_features_that_dense_ones_do(splitter):
    X = sparse.csr_array(np.random.default_rng(1).random((300, 1500)) < 0.003, dtype=float)
    X, y = X[np.arange(320) % 300], np.random.default_rng(0).integers(3, size=320)
    with choose_route.forced(GrowthRoute(is_sparse=True)):
        model = fit(X, y, max_features=3, splitter=splitter)
    twin.assert_same_tree(model, fit(X.toarray(), y, max_features=3, splitter=splitter))
    assert len(set(model.apply(X))) > 150
    assert model.score(X, y) == fit(X, y).score(X, y)


def test_gain_ratio_follows_quinlan():
    X, y = twin.make_data(400, 3)
    model = fit(X, y, criterion="gain_ratio", max_depth=4, min_samples_split=40)
    n_unlike_entropy = 0
    for node, rows in twin.rows_by_node(model, X).items():
        if model.tree_.children_left[node] < 0:
            continue
        offers = {}
        for feature, column in enumerate(X[rows].T):
            gains, left = twin.column_gains(model, column, np.eye(3)[y[rows]])
            if len(gains):
                sides = np.array([left[gains.argmax()], len(rows) - left[gains.argmax()]])
                offers[feature] = gains.max(), gains.max() / twin.cost(sides, "entropy")
        mean = np.mean([gain for gain, _ in offers.values()])
        best = max(ratio for gain, ratio in offers.values() if gain >= mean)
        assert offers[model.tree_.feature[node]][1] == pytest.approx(best)
        n_unlike_entropy += model.tree_.feature[node] != max(offers, key=offers.get)
    assert n_unlike_entropy


def test_purity_threshold():
    X, y = twin.make_data(500, 2)
    tree = fit(X, y, purity_threshold=0.9).tree_
    assert np.array_equal(tree.value.max(axis=(1, 2)) >= 0.9, tree.children_left < 0)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_monotonic_constraints_hold(missing, seed):
    X, y = twin.make_data(600, 2, seed, missing)
    model = fit(X, y, monotonic_cst=[1, -1, 0, -1, 0, 0])
    shares = model.predict_proba(X)
    assert np.allclose(shares, model.tree_.value[model.apply(X), 0])
    for step in ([0.7, 0, 0, 0, 0, 0], [0, -1, 0, 0, 0, 0], [0, 0, 0, -0.5, 0, 0]):
        assert (model.predict_proba(X + step)[:, 1] >= shares[:, 1] - 1e-12).all()
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 12, "max_depth": 4, "criterion": "entropy"},
        {"min_impurity_decrease": 0.006},
        {"min_impurity_decrease": 0.02, "criterion": "log_loss"},
        {"min_samples_split": 0.2, "min_samples_leaf": 0.05},
        {"ccp_alpha": 0.008},
        {"max_depth": 3, "class_weight": {0: 0.3, 1: 1.7}},
        {"min_samples_leaf": 40, "monotonic_cst": [1, 1, 0, 0, 0, -1]},
    ],
    ids=str,
)
def test_same_model_as_scikit_learn(parameters):
    X, y = twin.make_data(900, 2)
    X = X.astype(np.float32)
    ours = fit(X, y, **parameters)
    theirs = reference.DecisionTreeClassifier(random_state=0, **parameters).fit(X, y)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(600) * 1e-300,
        np.linspace(-1, 1, 600) * 1.7e308,
        1.7e9 + np.arange(600),
        1 + np.arange(600) * 2.0**-52,
        np.arange(600) * 5e-324,
    ],
    ids=["tiny", "huge", "seconds", "adjacent", "denormal"],
)
def test_all_distinct_values_can_be_told_apart(column):
    rng = np.random.default_rng(0)
    X, y = rng.permutation(column)[:, None], rng.integers(0, 2, 600)
    assert fit(X, y).score(X, y) == 1


def test_both_zeros_are_one_value():
    assert fit([[0.0], [-0.0]], [0, 1]).get_n_leaves() == 1


def test_being_missing_can_be_the_only_signal():
    y = np.arange(12) % 2
    model = fit(np.where(y, np.nan, 7.0)[:, None], y)
    assert model.predict([[np.nan], [7], [1e300], [-1e300]]).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_features": 2}, {"max_leaf_nodes": 50}, {"categorical_features": [1]}],
    ids=str,
)
def test_threads_share_one_tree_without_changing_it(parameters):
    X, y = twin.make_data(70_000 if not parameters else 9000, 3)
    alone = fit(X, y, n_jobs=1, **parameters)
    with choose_route.forced(GrowthRoute(list_from=300, branch_cells=1000)):
        twin.assert_same_tree(alone, fit(X, y, n_jobs=3, **parameters))
    assert "max_leaf_nodes" in parameters or alone.score(X, y) == 1


def test_a_tree_as_deep_as_it_has_rows():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = fit(X, y)
    assert model.get_depth() == 2999
    assert model.score(X, y) == 1


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_empty_columns_of_hashed_data_change_nothing(form):
    generator = np.random.default_rng(0)
    narrow, y = generator.random((40, 30)).round(1), generator.integers(2, size=40)
    narrow[3, 7] = np.nan
    X, used = np.zeros((40, 2**16)), np.sort(generator.choice(2**16, 30, replace=False))
    X[:, used], directions = narrow, np.zeros(2**16, int)
    directions[used[::5]] = 1
    wide = DecisionTreeClassifier(random_state=0, monotonic_cst=directions).fit(form(X), y)
    plain = DecisionTreeClassifier(random_state=0, monotonic_cst=directions[used]).fit(narrow, y)
    np.testing.assert_array_equal(wide.apply(form(X)), plain.apply(narrow))
    np.testing.assert_allclose(wide.feature_importances_[used], plain.feature_importances_)
