import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf


def test_the_preparer_fills_scales_and_encodes():
    table = pd.DataFrame({"n": [1.0, None, 3.0, 8.0], "c": ["b", "a", None, "b"]})
    preparer = fastclf.TablePreparer().fit(table)
    filled = np.array([1, 3, 3, 8])
    expected = np.c_[(filled - filled.mean()) / filled.std(), np.eye(3)[[2, 1, 0, 2]]]
    np.testing.assert_allclose(preparer.transform(table), expected)
    assert preparer.get_feature_names_out().tolist() == ["n", "c=missing", "c=a", "c=b"]
    counts = fastclf.TablePreparer().fit_transform(sparse.csr_array([[0.0, 2], [4, 1]]))
    np.testing.assert_array_equal(counts.toarray(), [[0, 1], [1, 0.5]])


@pytest.mark.parametrize("scale", [True, False])
def test_one_record_is_prepared_as_among_others(scale):
    table = pd.DataFrame(
        {"c": ["a", "a", None, None, "rare"], "n": [1.0, None, 3, 8, 0.1], "d": list("xyxyx")}
    )
    preparer = fastclf.TablePreparer(scale=scale, max_categories=2).fit(table)
    records = [*table.to_dict("records"), {"c": "unseen", "n": None, "d": None}]
    alone = np.vstack([preparer.transform([record]) for record in records])
    np.testing.assert_array_equal(alone, preparer.transform(records))


@parametrize_with_checks([fastclf.TablePreparer()])
def test_the_preparer_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_rows", [30, 500])
def test_identifiers_are_not_kept(n_rows):
    table = pd.DataFrame({"mail": [f"user{i}@example.org" for i in range(n_rows)], "n": 1})
    preparer = fastclf.TablePreparer().fit(table)
    assert b"example" not in pickle.dumps(preparer)
    assert preparer.transform(table).shape == (n_rows, 1)


def test_a_rare_value_is_forgotten_but_not_missing():
    table = pd.DataFrame({"c": ["common"] * 3 + [None] * 3 + ["rare"] * 2})
    preparer = fastclf.TablePreparer(max_categories=2).fit(table)
    assert preparer.categories_[0].tolist() == ["common"]
    assert preparer.transform(table[::3]).tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize("options", [{}, {"max_categories": 3}, {"text_features": ["t"]}])
def test_whole_weights_are_copies(options):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"n": random.normal(size=40), "c": random.choice(list("abcdefgh"), 40)})
    table["t"] = random.choice(["red fox", "red hen", "old fox", "one"], 40)
    table["d"] = pd.to_datetime(random.integers(999, size=40), unit="D")
    table = table.mask(random.random(table.shape) < 0.2)
    table.iloc[0, :3], counts = (1e9, "only here", "new words"), np.arange(40) % 4
    weighted = fastclf.TablePreparer(**options).fit(table, sample_weight=counts)
    copied = fastclf.TablePreparer(**options).fit(table.loc[table.index.repeat(counts)])
    assert_allclose(weighted.transform(table), copied.transform(table))


@pytest.mark.parametrize("sparse_output", [False, True])
def test_free_text_becomes_tf_idf(sparse_output, tmp_path):
    texts = ["Red fox, red hen", "an old hen", None, "the fox", "an old hen"]
    table = pd.DataFrame({"t": texts, "c": list("ababa"), "n": [2, 0, 0, 0, 1]})
    preparer = fastclf.TablePreparer(scale=False, text_features=["t"], sparse_output=sparse_output)
    fastclf.save(preparer.fit(table), tmp_path / "model")
    prepared = fastclf.load(tmp_path / "model").transform(table.to_dict("records"))
    words = TfidfVectorizer(min_df=2).fit_transform(table["t"].fillna("")).toarray()
    expected = np.c_[table["n"], table["c"] == "a", table["c"] == "b", words]
    assert_allclose(prepared.toarray() if sparse_output else prepared, expected)
    assert preparer.get_feature_names_out()[2:].tolist() == [
        "c=b",
        "t:an",
        "t:fox",
        "t:hen",
        "t:old",
    ]
    with pytest.raises(ValueError, match="column 'n', which holds no text"):
        preparer.set_params(text_features=["n"]).fit(table)


def test_statistics_may_be_replaced_but_only_by_their_like():
    rows = np.array([[0.0, 1], [2, 5]])
    preparer = fastclf.TablePreparer().fit(rows)
    assert preparer.transform(rows).tolist() == [[-1, -1], [1, 1]]
    preparer.scale_ = np.ones(2)
    assert preparer.transform(rows).tolist() == [[-1, -2], [1, 2]]
    preparer.scale_ = np.ones(1)
    with pytest.raises(ValueError, match="scale_ has shape"):
        preparer.transform(rows)
