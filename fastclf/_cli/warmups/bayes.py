"""Naive Bayes and discriminant analysis."""

from typing import Any

import numpy as np
from scipy import sparse

import fastclf

_WIDTHS = (2, 100)  # narrow and wide rows take different kernels


def _use(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y).predict(X)
    model.predict_proba(X)


def exercise() -> None:
    generator = np.random.default_rng(0)
    y = np.arange(300) % 2
    for width in _WIDTHS:
        counts = generator.integers(0, 5, (len(y), width))
        for dtype in (np.float64, np.float32):
            X = counts.astype(dtype)
            _use(fastclf.GaussianNB(), X, y)
            _use(fastclf.CategoricalNB(), X, y)
            _use(fastclf.LinearDiscriminantAnalysis(), X, y)
            _use(fastclf.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"), X, y)
            for model in (fastclf.MultinomialNB(), fastclf.BernoulliNB()):
                _use(model, X, y)
                _use(model, sparse.csr_array(X), y)
    for model in (fastclf.MultinomialNB(), fastclf.BernoulliNB(), fastclf.CategoricalNB()):
        _use(model, counts, y)
