"""Each estimator beside scikit-learn's, on data that needs no download."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from fastclf._cli import samples
from fastclf._cli.models import CATEGORY_LEVELS, CLASSIFIERS
from fastclf._cli.study import fit_and_predict_seconds
from fastclf._compute import Array
from fastclf._estimator.display import format_seconds, text_row
from fastclf._estimator.indexing import Data

_FOR_TEXT = ("logistic", "ridge", "sgd", "multinomial-nb", "complement-nb", "linear-svc")
_HEAD = ["", "fit", "sklearn", "ratio", "predict", "sklearn", "ratio", "accuracy", "sklearn"]
_WIDTHS = [14, 8, 8, 6, 8, 8, 6, 8, 7]


def _problems(models: Sequence[str]) -> Iterator[tuple[str, Data, Array, Sequence[str]]]:
    dense = {
        "Digits": datasets.load_digits(return_X_y=True),
        "Breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "Half-moons": samples.moons(10_000),
    }
    for title, (X, y) in dense.items():
        yield title, minmax_scale(X), y, models
    if suited := [name for name in models if name in _FOR_TEXT]:
        yield "Sparse synthetic text", *samples.documents(20_000, 30_000, 40, 10), suited


def _line(name: str, X: Data, y: Array) -> list[str]:
    if name == "categorical-nb":
        X = np.round(X * (CATEGORY_LEVELS - 1))
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    contenders = [CLASSIFIERS[name].build(package) for package in ("fastclf", "sklearn")]
    cells = [name]
    for ours, theirs in zip(
        *(fit_and_predict_seconds(c, X, y, X_test) for c in contenders), strict=True
    ):
        cells += [format_seconds(ours), format_seconds(theirs), f"{theirs / ours:.1f}x"]
    return cells + [f"{np.mean(c.predict(X_test) == y_test):.3f}" for c in contenders]


def run(models: Sequence[str]) -> None:
    print("fastclf beside scikit-learn. A quarter of the rows is held out; values span 0 to 1.")
    for title, X, y, names in _problems(models):
        print(f"\n{title}: {len(y):,} rows, {X.shape[1]:,} columns\n{text_row(_HEAD, _WIDTHS)}")
        for name in names:
            with warnings.catch_warnings(action="ignore"):  # both MLPs run out of epochs
                print(text_row(_line(name, X, y), _WIDTHS), flush=True)
