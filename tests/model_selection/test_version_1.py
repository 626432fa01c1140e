"""Stored preparers and wrappers of format 1, in variants that the shared fixtures lack.

The pickle holds `models()` fitted by that release, and what each answered to `QUERY`.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import fastclf

FOLDER = Path(__file__).with_name("version_1")
TABLE = pd.DataFrame(
    {
        "town": ["Ulm", "Aue", None, "Ulm", "Zell", None, "Aue", "Ulm"],
        "size": [1, 2, "big", "small", 1, "big", None, 2],
        "floor": pd.Categorical([3, 1, 3, 3, None, 1, 1, 3]),
        "day": pd.Categorical(pd.to_datetime(["2020-01-01", "2020-06-01"] * 4)),
        "rent": [1.5, None, 3, 4, 2, 8, 1, 1],
    }
)
QUERY = pd.concat([TABLE, TABLE[:1].assign(town="Bonn")])
MARKS = np.c_[np.arange(8) % 2, np.zeros(8, int), np.arange(8) // 4]


def models():
    member = make_pipeline(fastclf.TablePreparer(), fastclf.GaussianNB(var_smoothing=0.1))
    search = fastclf.GridSearchCV(
        member,
        {"gaussiannb__var_smoothing": [0.1, 1]},
        cv=2,
        scoring=["accuracy"],
        refit="accuracy",
    )
    return {
        "preparer": fastclf.TablePreparer(max_categories=2).fit(TABLE),
        "constant member": fastclf.OneVsRestClassifier(member).fit(TABLE, MARKS),
        "search": search.fit(TABLE, MARKS[:, 0]),
    }


def answer(model):
    return getattr(model, "predict_proba", None) or model.transform


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("name", ["preparer", "constant member", "search"])
def test_a_pickle_answers_as_it_did(name, tmp_path):
    model, expected = pickle.loads((FOLDER / "models.pickle").read_bytes())[name]
    fastclf.save(model, tmp_path / "model")
    for opened in (model, fastclf.load(tmp_path / "model")):
        np.testing.assert_allclose(answer(opened)(QUERY), expected, atol=1e-12)
