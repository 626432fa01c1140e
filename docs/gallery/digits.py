"""Ten one-vs-rest models by gradient descent, at several rates. Writes to the current folder."""

import warnings

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastclf import LogisticRegression, OneVsRestClassifier, metrics, plot

TOLERANCE = 1e-6
X, y = load_digits(return_X_y=True)  # pixels from 0 to 16, left unscaled
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)


def fit(rate):
    member = LogisticRegression(solver="gd", learning_rate=rate, tol=TOLERANCE, max_iter=5000)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # see `ending`
        return OneVsRestClassifier(member).fit(X_train, y_train)


def ending(member):
    changes = np.diff(member.loss_curve_[-100:])
    if abs(changes[-1]) < TOLERANCE:
        return "settles"
    return "swings" if changes.max() > 0 else "stalls"


def print_row(title, cells, form=""):
    print(f"{title:15}" + "".join(f"{cell:>8{form}}" for cell in cells))


try:
    fit(1.0)
except ValueError as error:
    print(error)

figure, axes = pyplot.subplots(1, 4, figsize=(11, 3.4), sharey=True, layout="constrained")
for rate, ax in zip((0.1, 0.01, 0.001, 0.0001), axes, strict=True):
    model = fit(rate)
    print()
    print_row(f"rate {rate}", [*model.classes_, "all"])
    print_row("descent", map(ending, model.estimators_))
    for name, rows, actual in ("train", X_train, y_train), ("test", X_test, y_test):
        report = metrics.metric_report(actual, model.predict(rows))
        print_row(f"{name} F1", [*report.per_class["f1"], report.macro["f1"]], ".3f")
        print_row(f"{name} accuracy", [*report.per_class["accuracy"], report.accuracy], ".3f")

    plot.loss_curves({f"digit {digit}": model.estimators_[digit] for digit in (0, 1, 8)}, ax=ax)
    ax.set(title=f"learning rate {rate}", xscale="log", yscale="log")
    ax.get_legend().set_visible(ax is axes[-1])
    ax.label_outer()
figure.savefig("digits.png", dpi=80)
