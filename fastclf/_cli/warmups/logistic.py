"""Tiny fits that reach every kernel of logistic regression."""

import numpy as np
from scipy import sparse

from fastclf.linear_model import LogisticRegression


def _fit_and_predict(X: object, y: np.ndarray, **parameters: object) -> None:
    model = LogisticRegression().set_params(**parameters).fit(X, y)
    model.predict(X)
    model.predict_proba(X)


def exercise() -> None:
    generator = np.random.default_rng(0)
    y = np.arange(400) % 3
    # Columns this alike make L-BFGS slow enough to call for a sampled Hessian.
    values = generator.normal(size=(400, 70)) * 0.1 + generator.normal(size=(400, 1))
    is_stored = generator.random(values.shape) < 0.1
    for dtype in (np.float64, np.float32):
        wide = values.astype(dtype)
        for X in (wide[:, :2], wide, sparse.csr_array(wide * is_stored)):
            _fit_and_predict(X, y)
            _fit_and_predict(X, y, solver="gd", learning_rate=0.01, tol=1.0)
        _fit_and_predict(wide[:, :2], y, l1_ratio=1.0)
