"""`TablePreparer` as scikit-learn's steps."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from fastclf._conversion.twins import refusal, refuse_kinds_from
from fastclf._estimator.categories import Category
from fastclf._estimator.cells import Kind
from fastclf.model_selection import TablePreparer
from fastclf.model_selection._kernels.prepare import MISSING, RARE


def _encoder(model: TablePreparer, at: int, known: list[Category], codes: list[int]) -> Pipeline:
    is_text = model._kinds[at] == Kind.TEXT
    values = np.array([*known, None, np.nan], object) if is_text else np.array([*known, np.nan])
    return make_pipeline(
        OrdinalEncoder(
            categories=[values],
            handle_unknown="use_encoded_value",
            unknown_value=RARE if model._is_abridged[at] else MISSING,
            encoded_missing_value=MISSING,
        ),
        # To the encoder, None is one more category.
        SimpleImputer(missing_values=len(known), strategy="constant", fill_value=MISSING),
        OneHotEncoder(categories=[codes], handle_unknown="ignore", sparse_output=False),
    )


def convert_preparer(model: TablePreparer) -> BaseEstimator:
    """Fitted on one made-up row, and then given our statistics."""
    if model._lexicons:
        raise refusal(model, "text_features has no twin. Use a TfidfVectorizer.")
    refuse_kinds_from(Kind.MIXED, model)
    numeric, categorical = map(np.flatnonzero, (~model.is_categorical_, model.is_categorical_))
    numbers = make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler(with_mean=bool(model.offset_.any()))
    )
    parts = [("numbers", numbers, numeric.tolist())] if len(numeric) else []
    for at, known, codes in model._indicators():
        parts.append((f"column{at}", _encoder(model, at, known.tolist(), codes.tolist()), [at]))
    row = [["" if kind == Kind.TEXT else 0.0 for kind in model._kinds]]
    twin = ColumnTransformer(parts) if len(categorical) else numbers
    twin.fit(np.array(row, object if Kind.TEXT in model._kinds else float))
    steps = twin.named_transformers_ if len(categorical) else {"numbers": twin}
    for name, _, (at, *_) in parts:
        if model.is_categorical_[at] and model._kinds[at] != Kind.TEXT:
            # The made-up row has objects, if any of its cells is text.
            steps[name][0].categories_ = list(steps[name][0].categories)
    if len(numeric):
        imputer, scaler = steps["numbers"]
        imputer.statistics_ = model.fill_.copy()
        scaler.mean_, scaler.scale_ = model.offset_.copy(), model.scale_.copy()
        scaler.var_ = model.scale_**2
    if (names := model._names) is not None:
        for name, _, columns in parts:
            steps[name][0].feature_names_in_ = names[columns]
        if len(categorical):
            twin.feature_names_in_ = names.copy()
    return twin
