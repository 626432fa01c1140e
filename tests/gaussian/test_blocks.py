import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastclf

NAMES = [
    "GaussianNB",
    "MultinomialNB",
    "BernoulliNB",
    "ComplementNB",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
]
LAYOUTS = {
    "fortran": np.asfortranarray,
    "sliced": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "float32": lambda X: X.astype(np.float32, order="F"),
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": pl.DataFrame,
}


def make_counts(n_rows, n_features):
    y = np.arange(n_rows) % 3
    rates = np.random.default_rng(0).uniform(0.5, 2, (3, n_features))
    return np.random.default_rng(1).poisson(rates[y]).astype(float), y


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(70_000, 3), (5000, 30)])
def test_the_layout_of_many_rows_changes_no_bit(name, shape):
    X, y = make_counts(*shape)
    want = getattr(fastclf, name)().fit(X, y)
    for layout, arrange in LAYOUTS.items():
        given = arrange(X)
        got = getattr(fastclf, name)().fit(given, y)
        for method in {"predict", "predict_proba", "transform"} & set(dir(want)):
            answer = getattr(got, method)(given)
            assert (answer == getattr(want, method)(X).astype(answer.dtype)).all(), layout


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("row", [0, 39_999])
def test_a_missing_cell_of_a_large_frame_is_named(name, row):
    X, y = make_counts(40_000, 2)
    frame = pd.DataFrame(X, columns=["age", "debt"])
    model = getattr(fastclf, name)().fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["debt", "age"]])
    frame.loc[row, "debt"] = np.nan
    for call in (lambda: model.fit(frame, y), lambda: model.predict(frame)):
        with pytest.raises(ValueError, match=f"NaN.* column 'debt', row {row}"):
            call()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("columns", [slice(None), slice(0, -1)])
def test_a_mapped_file_streams(name, columns, tmp_path):
    X, y = make_counts(150_000, 16)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")[:, columns]
    model = getattr(fastclf, name)(n_jobs=1)
    model.fit(mapped[:5000], y[:5000]).predict(mapped[:5000])
    tracemalloc.start()
    model.fit(mapped, y).predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
