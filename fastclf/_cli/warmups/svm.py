"""Reaches the kernels of SVC."""

import numpy as np

from fastclf.svm import SVC


def exercise() -> None:
    generator = np.random.default_rng(0)
    jobs = [
        *((kernel, 300, 8, 3) for kernel in ("linear", "poly", "rbf", "sigmoid")),
        *((kernel, 600, 200, 2) for kernel in ("poly", "rbf", "sigmoid")),
        ("rbf", 300, 70, 2),
        ("rbf", 3100, 8, 2),
        ("linear", 3000, 2, 2),
        ("poly", 3000, 2, 2),
        ("rbf", 30_000, 1, 2),
    ]
    for kernel, n_rows, n_columns, n_classes in jobs:
        y = np.arange(n_rows) % n_classes
        rows = generator.normal(size=(n_rows, n_columns)) + y[:, None]
        for X in (rows, rows.astype(np.float32)):
            model = SVC(kernel=kernel, probability=n_classes > 2, random_state=0).fit(X, y)
            for queries in (X[:1], np.resize(X, (3000, n_columns))):
                model.predict(queries)
                model.decision_function(queries)
                if n_classes > 2:
                    model.predict_proba(queries)
            # A tight tolerance rules out float32 kernel values.
            SVC(kernel=kernel, tol=1e-6, solver="smo", max_iter=5).fit(X[:600], y[:600])
    list(SVC()._sweep("C", [1.0, 2.0], X[:20], y[:20]))
