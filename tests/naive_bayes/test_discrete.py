import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import naive_bayes as reference

from fastclf.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB

DISCRETE = pytest.mark.parametrize("model", [MultinomialNB, BernoulliNB, CategoricalNB])
WEATHER = {
    "sky": ["sun", "rain", "sun", None, "fog", "rain"],
    "windy": [True, False, False, True, True, False],
}
PLAY = ["yes", "no", "yes", "yes", "no", "no"]


@pytest.mark.parametrize("model", [MultinomialNB, BernoulliNB, ComplementNB])
def test_sparse_counts_equal_scikit_learn(model):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(0.2, (2000, 400)))
    y, weights = rng.integers(5, size=2000), rng.uniform(size=2000)
    want = getattr(reference, model.__name__)(alpha=0.3).fit(X, y, weights).predict_proba(X)
    one, many = (model(alpha=0.3, n_jobs=n).fit(X, y, weights).predict_proba(X) for n in (1, 3))
    np.testing.assert_allclose(one, want, atol=1e-11)
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("model", [MultinomialNB, BernoulliNB, ComplementNB])
def test_a_matrix_too_large_to_be_dense_stays_sparse(model):
    y = np.arange(200_000) % 2
    X = sparse.csr_array((np.ones(len(y)), y * 500_000, np.arange(len(y) + 1)))
    np.testing.assert_array_equal(model().fit(X, y).predict(X), y)


@DISCRETE
@pytest.mark.parametrize("seed", range(5))
def test_zero_alpha_is_the_limit_of_small_ones(model, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.poisson(0.6, (12, 6)), np.arange(12) % 4
    queries = np.minimum(rng.poisson(1, (200, 6)), X.max(0))
    exact = model(alpha=0).fit(X, y)
    small = getattr(reference, model.__name__)(alpha=1e-9).fit(X, y)
    probabilities = exact.predict_proba(queries)
    np.testing.assert_allclose(probabilities, small.predict_proba(queries), atol=1e-4)
    np.testing.assert_allclose(
        probabilities[range(200), exact.predict(queries)], probabilities.max(1)
    )
    joint, near = exact.predict_joint_log_proba(queries), small.predict_joint_log_proba(queries)
    assert np.isinf(joint).any()
    np.testing.assert_allclose(np.exp(joint), np.exp(near), atol=1e-7)


@DISCRETE
def test_zero_alpha_with_a_class_that_has_no_rows(model):
    fitted = model(alpha=0).partial_fit([[1, 0], [0, 1]], [0, 0], classes=[0, 1])
    np.testing.assert_array_equal(fitted.predict_proba([[1, 1]]), [[1, 0]])


@DISCRETE
@pytest.mark.parametrize("options", [{"fit_prior": False}, {"class_prior": [0.9, 0.1]}])
def test_priors_equal_scikit_learn(model, options):
    X, y = [[1, 0], [0, 1], [1, 1]], [0, 1, 1]
    want = getattr(reference, model.__name__)(**options).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model(**options).fit(X, y).predict_proba(X), want)


@DISCRETE
def test_alpha_is_raised_unless_forced(model):
    with pytest.warns(UserWarning, match="alpha too small"):
        fitted = model(alpha=0, force_alpha=False).fit([[1, 0], [0, 1]], [0, 1])
    assert np.isfinite(fitted.feature_log_prob_).all()


def test_alpha_per_feature():
    X, y, alpha = [[1, 0, 1], [0, 0, 1]], [0, 1], [1, 2, 3]
    got = np.exp(MultinomialNB(alpha=alpha).fit(X, y).feature_log_prob_[0])
    np.testing.assert_allclose(got, [2 / 8, 2 / 8, 4 / 8])
    got = np.exp(BernoulliNB(alpha=alpha).fit(X, y).feature_log_prob_[0])
    np.testing.assert_allclose(got, [2 / 3, 2 / 5, 4 / 7])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "cell"),
    [(MultinomialNB(), -2), (BernoulliNB(binarize=None), -2), (BernoulliNB(binarize=None), 2)],
)
def test_values_out_of_range_are_named(model, cell, container):
    with pytest.raises(ValueError, match=f"{cell} in column 2, row 1"):
        model.fit(container([[1, 0, 0], [0, 1, cell]]), [0, 1])


def test_overflowing_counts_are_refused():
    with pytest.raises(ValueError, match="overflow"):
        MultinomialNB().fit(np.full((4, 2), 1e308), [0, 0, 1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_value_equal_to_the_threshold_is_absent(dtype):
    X = np.array([[0.1], [0.2]], dtype)
    fitted = BernoulliNB(binarize=0.1).fit(X, [0, 1])
    assert fitted.feature_count_.tolist() == [[0], [1]]
    assert fitted.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("level", [2, 10**6, 1e300, np.nan])
def test_an_unknown_category_is_no_evidence(level):
    X, y = np.array([[0, 0], [0, 1], [1, 1], [1, 1]]), [0, 0, 1, 1]
    got = CategoricalNB().fit(X, y).predict_proba(np.array([[1, level]] * 2))
    np.testing.assert_allclose(got, [[0.25, 0.75]] * 2)


def test_missing_cells_are_left_out_of_the_counts():
    X = np.array([[0, np.nan], [np.nan, np.nan], [1, np.nan], [0, np.nan]])
    fitted = CategoricalNB().fit(X, [0, 0, 1, 1])
    assert fitted.n_categories_.tolist() == [2, 0]
    np.testing.assert_allclose(np.exp(fitted.feature_log_prob_[0]), [[2 / 3, 1 / 3], [0.5, 0.5]])
    np.testing.assert_allclose(fitted.predict_proba([[0, 3]]), [[4 / 7, 3 / 7]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_equal_their_codes(frame):
    codes = np.array([[2, 1, 2, np.nan, 0, 1], WEATHER["windy"]]).T
    query = frame({"sky": ["snow", "fog", "sun"], "windy": [True, False, True]})
    want = CategoricalNB().fit(codes, PLAY).predict_proba([[np.nan, 1], [0, 0], [2, 1]])
    np.testing.assert_allclose(CategoricalNB().fit(frame(WEATHER), PLAY).predict_proba(query), want)


def test_batches_of_a_frame_may_bring_new_categories():
    table, stepwise = pd.DataFrame(WEATHER), CategoricalNB()
    for start in (0, 2, 4):
        stepwise.partial_fit(table[start : start + 2], PLAY[start : start + 2], ["no", "yes"])
    want = CategoricalNB().fit(table, PLAY).predict_proba(table)
    np.testing.assert_allclose(stepwise.predict_proba(table), want)


@pytest.mark.parametrize("least", [None, 5])
def test_a_value_of_weight_zero_is_neither_counted_nor_stored(least):
    table = pd.DataFrame({"sky": ["hail", "tornado", *WEATHER["sky"]]})
    weighted = CategoricalNB(min_categories=least).fit(table, ["no"] * 2 + PLAY, [0, 0] + [1] * 6)
    want = CategoricalNB(min_categories=least).fit(table[2:], PLAY)
    np.testing.assert_array_equal(weighted.predict_proba(table), want.predict_proba(table))
    assert b"hail" not in pickle.dumps(weighted)
    for model in (weighted, want):
        model.partial_fit(table[:1], ["yes"])
    np.testing.assert_array_equal(weighted.predict_proba(table), want.predict_proba(table))


@pytest.mark.parametrize("pair", [[2**53, 2**53 + 1], ["02134", "2134"], [2**24, 2**24 + 1]])
def test_long_codes_stay_distinct(pair):
    X, y = pd.DataFrame({"code": pair}), [0, 1]
    assert CategoricalNB().fit(X.astype("category"), y).predict(X).tolist() == y
    if pair[0] == 2**53:
        for numbers in (X, X.to_numpy()):
            with pytest.raises(ValueError, match=r"column ('code'|0)"):
                CategoricalNB().fit(numbers, y)


@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_complement_weights_and_their_limit(norm, container):
    rng = np.random.default_rng(0)
    X, y, alpha = rng.poisson(0.2, (12, 9)), np.arange(12) % 3, rng.uniform(size=9)
    want = reference.ComplementNB(alpha=alpha, norm=norm).fit(X, y)
    got = ComplementNB(alpha=alpha, norm=norm).fit(container(X), y)
    np.testing.assert_allclose(got.feature_log_prob_, want.feature_log_prob_, 1e-13)
    exact, small = (ComplementNB(alpha=a, norm=norm).fit(container(X), y) for a in (0, 1e-300))
    assert np.isinf(exact.feature_log_prob_).any() != norm
    np.testing.assert_allclose(
        exact.predict_proba(X), small.predict_proba(X), atol=0.01 if norm else 1e-9
    )


def test_complement_says_that_priors_change_nothing():
    with pytest.warns(UserWarning, match="use no priors"):
        ComplementNB(class_prior=[0.9, 0.1]).fit([[1, 0], [0, 1]], [0, 1])


@pytest.mark.parametrize("least", [4, [1, 5]])
def test_min_categories_equals_scikit_learn(least):
    X, y = [[0, 1], [2, 0]], [0, 1]
    want = reference.CategoricalNB(min_categories=least).fit(X, y)
    got = CategoricalNB(min_categories=least).fit(X, y)
    np.testing.assert_array_equal(got.n_categories_, want.n_categories_)
    np.testing.assert_allclose(got.predict_joint_log_proba(X), want.predict_joint_log_proba(X))


@pytest.mark.parametrize(
    ("cell", "message"),
    [(-1, "Negative values.* column 1, row 0"), (10**12, "limit.*column 1"), (1e300, "limit")],
)
def test_numbers_that_cannot_be_codes_are_refused(cell, message):
    with pytest.raises(ValueError, match=message):
        CategoricalNB().fit(np.array([[0, cell], [1, 0]]), [0, 1])


def test_fractions_are_refused_unless_declared_as_categories():
    X, y = pd.DataFrame({"stars": [1.0, 1.5]}), [0, 1]
    for call in (
        lambda: CategoricalNB().fit(X, y),
        lambda: CategoricalNB().fit(X // 1, y).predict(X),
    ):
        with pytest.raises(ValueError, match=r"1.5 in column 'stars', row 1.*categorical dtype"):
            call()
    assert CategoricalNB().fit(X.astype("category"), y).predict(X).tolist() == y


@pytest.mark.parametrize("alpha", [1e-12, 1e-30])
def test_a_tiny_alpha_treats_absence_as_it_does_presence(alpha):
    fitted = BernoulliNB(alpha=alpha).fit([[1, 1], [0, 0]] * 500, [0, 1] * 500)
    want = np.log(0.5 * alpha / 500)
    np.testing.assert_allclose(fitted.predict_joint_log_proba([[1, 0]]), [[want, want]], 1e-12)


def test_a_text_column_may_be_blank_in_the_first_chunks_of_a_file():
    text = "sky,storeys\n,\n,\nsun,\nfog,3\n,0\nsun,3\n"
    table, stepwise = pd.read_csv(io.StringIO(text)), CategoricalNB()
    for chunk in pd.read_csv(io.StringIO(text), chunksize=2):
        stepwise.partial_fit(chunk, np.take(PLAY, chunk.index), ["no", "yes"])
    assert stepwise.is_categorical_.tolist() == [True, False]
    want = CategoricalNB().fit(table, PLAY).predict_proba(table)
    np.testing.assert_allclose(stepwise.predict_proba(table), want)
