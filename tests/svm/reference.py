"""The problem that SVC solves, written plainly, and data to pose it on."""

import itertools

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification, make_moons


def moons(n_rows, seed=0):
    X, y = make_moons(n_rows, noise=0.3, random_state=seed)
    return X + 3, y


def clusters(n_rows, n_columns=5, n_classes=2, seed=0):
    return make_classification(
        n_rows,
        n_columns,
        n_informative=min(n_columns, 5),
        n_redundant=0,
        n_classes=n_classes,
        n_clusters_per_class=1,
        flip_y=0.03,
        random_state=seed,
    )


def documents(n_rows, n_classes=2):
    """Unit rows of a few common columns and many rare ones, as tf-idf gives."""
    generator = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    columns = generator.zipf(1.3, (n_rows, 12)) % 3000
    columns[:, :3] += 50 * y[:, None]
    parts = np.full(columns.size, 12**-0.5), (np.arange(n_rows).repeat(12), columns.ravel())
    X = sparse.csr_array(parts, (n_rows, 4000))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # for LIBSVM
    return X, np.where(generator.random(n_rows) < 0.1, 0, y)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def kernel_matrix(kernel, A, B):
    name, gamma, coef0, degree = kernel
    A, B = (np.asarray(dense(matrix), float) for matrix in (A, B))
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "linear":
        return A @ B.T
    base = gamma * (A @ B.T) + coef0
    return np.tanh(base) if name == "sigmoid" else base**degree


def pair_solutions(model, y):
    """For each pair of classes: its rows, their signs, their coefficients, and the intercept."""
    dual = np.zeros((len(model.classes_) - 1, len(y)))
    dual[:, model.support_] = dense(model.dual_coef_)
    flip = -1 if len(dual) == 1 else 1
    pairs = itertools.combinations(range(len(model.classes_)), 2)
    for (first, second), intercept in zip(pairs, model.intercept_, strict=True):
        rows = np.flatnonzero(np.isin(y, model.classes_[[first, second]]))
        is_first = y[rows] == model.classes_[first]
        beta = np.where(is_first, dual[second - 1, rows], dual[first, rows])
        yield rows, np.where(is_first, 1.0, -1.0), flip * beta, flip * intercept


def _values(kernel, X, rows, beta):
    return kernel_matrix(kernel, X[rows], X[rows[beta != 0]]) @ beta[beta != 0]


def objectives(model, kernel, X, y):
    """The dual objective of each pair; lower is better."""
    return np.array(
        [
            beta @ (_values(kernel, X, rows, beta) / 2 - signs)
            for rows, signs, beta, _ in pair_solutions(model, y)
        ]
    )


def assert_optimal(model, X, y, weights=1.0):
    """Every pair is feasible and meets the optimality conditions, as `violation_` claims."""
    bounds = model.C * weights * model.class_weight_[np.searchsorted(model.classes_, y)]
    assert model.fit_status_ == 0 and (model.violation_ <= model.tol).all()
    solutions = pair_solutions(model, y)
    for (rows, signs, beta, intercept), claimed in zip(solutions, model.violation_, strict=True):
        costs = bounds[rows]
        assert (signs * beta >= 0).all() and (np.abs(beta) <= costs * (1 + 1e-15)).all()
        assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
        residual = signs - _values(model._kernel, X, rows, beta)
        has_room, is_used = np.abs(beta) < costs * (1 - 1e-15), beta != 0
        high = residual[np.where(signs > 0, has_room, is_used)].max(initial=-np.inf)
        low = residual[np.where(signs > 0, is_used, has_room)].min(initial=np.inf)
        assert high - low <= claimed + 1e-7
        assert high - model.tol - 1e-7 <= intercept <= low + model.tol + 1e-7
