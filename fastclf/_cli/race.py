"""Each estimator beside scikit-learn's, on data that needs no download."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from fastclf._cli import study
from fastclf._cli.study import Model
from fastclf._compute import Array
from fastclf._estimator.display import format_seconds, text_row

_LEVELS = 9
MODELS = {
    **{name: study.MODELS[name] for name in ("tree", "forest")},
    "extra-trees": Model("ensemble", "ExtraTreesClassifier", {"random_state": 0}),
    "boosting": Model("ensemble", "HistGradientBoostingClassifier", {"random_state": 0}),
    **{name: study.MODELS[name] for name in ("knn", "logistic")},
    **{name: study.MODELS[name] for name in ("gaussian-nb", "multinomial-nb")},
    "bernoulli-nb": Model("naive_bayes", "BernoulliNB", {"binarize": 0.5}),
    "categorical-nb": Model("naive_bayes", "CategoricalNB", {"min_categories": _LEVELS}),
    "lda": Model("discriminant_analysis", "LinearDiscriminantAnalysis", {}),
    "qda": Model("discriminant_analysis", "QuadraticDiscriminantAnalysis", {"reg_param": 0.01}),
    "svc": Model("svm", "SVC", {}),
    "mlp": Model("neural_network", "MLPClassifier", {"random_state": 0}),
}
_HEAD = ["", "fit", "sklearn", "ratio", "predict", "sklearn", "ratio", "accuracy", "sklearn"]
_WIDTHS = [14, 8, 8, 6, 8, 8, 6, 8, 7]


def _data_sets() -> Iterator[tuple[str, tuple[Array, Array]]]:
    yield "Digits", datasets.load_digits(return_X_y=True)
    yield "Breast cancer", datasets.load_breast_cancer(return_X_y=True)
    yield "Half-moons", study.moons(10_000)


def _line(name: str, X: Array, y: Array) -> list[str]:
    if name == "categorical-nb":
        X = np.round(X * (_LEVELS - 1))
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    contenders = [MODELS[name].build(package) for package in ("fastclf", "sklearn")]
    cells = [name]
    for ours, theirs in zip(
        *(study.fit_and_predict_seconds(c, X, y, X_test) for c in contenders), strict=True
    ):
        cells += [format_seconds(ours), format_seconds(theirs), f"{theirs / ours:.1f}x"]
    return cells + [f"{np.mean(c.predict(X_test) == y_test):.3f}" for c in contenders]


def run(models: Sequence[str]) -> None:
    print("fastclf beside scikit-learn. A quarter of the rows is held out; columns span 0 to 1.")
    for title, (X, y) in _data_sets():
        print(f"\n{title}: {len(X):,} rows, {X.shape[1]} columns\n{text_row(_HEAD, _WIDTHS)}")
        for name in models:
            with warnings.catch_warnings(action="ignore"):  # both MLPs run out of epochs
                print(text_row(_line(name, minmax_scale(X), y), _WIDTHS), flush=True)
