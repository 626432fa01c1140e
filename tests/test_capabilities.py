"""What each estimator takes. `python -m tests.test_capabilities` rewrites the docs' table."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastclf._estimator.tables import TableEstimator
from tests.models import ESTIMATORS, make, sample

PAGE = Path(__file__).parents[1] / "docs" / "capabilities.md"
NAMES = sorted(name for name in ESTIMATORS if "estimator" not in make(name).get_params())
COLUMNS = {
    "Sparse rows": lambda model: get_tags(model).input_tags.sparse,
    "Categories": lambda model: isinstance(model, TableEstimator),
    "Missing cells": lambda model: get_tags(model).input_tags.allow_nan,
    "Weights": lambda model: has_fit_parameter(model, "sample_weight"),
    "`partial_fit`": lambda model: hasattr(model, "partial_fit"),
    "Dask": lambda model: model._fits_on_dask,
}
INPUTS = {
    "Sparse rows": sparse.csr_array,
    "Categories": lambda X: pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 3, "up", "down")}),
    "Missing cells": lambda X: np.where(X == 1, np.nan, X),
}


def table():
    rows = [["Estimator", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    for name in NAMES:
        rows.append([f"`{name}`", *("Yes" if has(make(name)) else "" for has in COLUMNS.values())])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def test_the_table_in_the_docs_is_current():
    assert PAGE.read_text("utf-8").endswith(table()), "run python -m tests.test_capabilities"


@pytest.mark.parametrize("column", INPUTS)
@pytest.mark.parametrize("name", NAMES)
def test_an_input_is_taken_just_where_the_table_says_so(name, column):
    (X, y), model = sample(), make(name)
    is_taken = COLUMNS[column](model)
    with contextlib.nullcontext() if is_taken else pytest.raises((TypeError, ValueError)):
        model.fit(INPUTS[column](X), y)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition("| Estimator")[0] + table(), "utf-8")
