"""Logistic regression's objective and derivatives in plain NumPy, and data to try it on."""

import numpy as np
from scipy import sparse, special

LAYOUTS = {"dense": np.asarray, "float32": np.float32, "csr": sparse.csr_array}


def make_data(n_rows=300, n_features=5, n_classes=3, density=1.0, seed=0):
    """Correlated columns, and labels drawn from a logistic model of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < density
    scores = X @ rng.normal(size=(n_features, n_classes)) / np.sqrt(n_features * density)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    y[:n_classes] = range(n_classes)
    return X, y


def log_probabilities(X, coef, intercept):
    scores = X @ np.asarray(coef, np.float64).T + intercept
    if len(coef) == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    return special.log_softmax(scores, 1)


def loss_and_gradient(X, y, coef, intercept, weights):
    """The gradient has the intercepts' as its last column."""
    logs = log_probabilities(X, coef, intercept)
    residuals = (np.exp(logs) - np.eye(logs.shape[1])[y])[:, -len(coef) :] * weights[:, None]
    return -weights @ logs[np.arange(len(y)), y], np.c_[(X.T @ residuals).T, residuals.sum(0)]


def hessian(X, coef, intercept, weights):
    probabilities = np.exp(log_probabilities(X, coef, intercept))[:, -len(coef) :]
    curvatures = probabilities[:, :, None] * (np.eye(len(coef)) - probabilities[:, None, :])
    design = np.c_[X, np.ones(len(X))]
    blocks = np.einsum("n,nkl,ni,nj->kilj", weights, curvatures, design, design, optimize=True)
    return blocks.reshape(len(coef) * design.shape[1], -1)


def objective(model, X, y, C=1.0, l1_ratio=0.0):
    coef = np.float64(model.coef_)
    loss = loss_and_gradient(X, y, coef, model.intercept_, np.ones(len(y)))[0]
    return loss + (l1_ratio * abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum()) / C


def distance_from_optimality(model, X, y, weights=None):
    """The largest entry of the shortest subgradient, per unit of weight."""
    weights = np.ones(len(y)) if weights is None else weights
    coef, l1 = model.coef_, model.l1_ratio / model.C
    gradient = loss_and_gradient(X, y, coef, model.intercept_, weights)[1]
    slopes = gradient[:, :-1] + (1 - model.l1_ratio) / model.C * coef
    slopes += np.where(coef == 0, np.clip(-slopes, -l1, l1), l1 * np.sign(coef))
    return abs(np.c_[slopes, gradient[:, -1] * model.fit_intercept]).max() / weights.sum()


def make_text(n_rows, n_classes, n_words=2000, seed=0):
    """Rows of unit length with a dozen words each, a few of which are common; unsorted as well."""
    rng = np.random.default_rng(seed)
    words = np.int32(n_words ** rng.random((n_rows, 12))) - 1
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(n_rows + 1, dtype=np.int32) * 12),
        (n_rows, n_words),
    )
    X.sum_duplicates()
    X.data *= np.log(X.indices + 2)
    X.data /= np.repeat(np.sqrt((X * X).sum(1)), np.diff(X.indptr))
    X = sparse.csr_array(
        (X.data[::-1].copy(), X.indices[::-1].astype(np.int32), np.int32(X.nnz - X.indptr[::-1])),
        X.shape,
    )
    scores = 4 * X @ rng.normal(size=(n_words, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return X, scores.argmax(1)
