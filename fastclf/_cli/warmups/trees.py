"""Trees and forests."""

import itertools

import numpy as np
from scipy import sparse

from fastclf.ensemble import RandomForestClassifier
from fastclf.tree import DecisionTreeClassifier


def exercise() -> None:
    generator = np.random.default_rng(0)
    plain, y, weights = generator.random((40, 3)), np.arange(40) % 2, generator.random(40)
    holed = np.where(plain < 0.1, np.nan, plain)
    # Growth is compiled apart for each criterion, for fractional weights and for missing values.
    for criterion, X, w in itertools.product(("gini", "entropy"), (plain, holed), (None, weights)):
        DecisionTreeClassifier(criterion=criterion).fit(X, y, w)
    options = {"max_leaf_nodes": 8, "ccp_alpha": 0.01, "monotonic_cst": [1, 0, 0]}
    DecisionTreeClassifier(**options).fit(plain, y).predict(plain)  # type: ignore[arg-type]
    for dtype in (np.float64, np.float32):
        for X in (holed.astype(dtype), sparse.csr_array(holed.astype(dtype))):
            forest = RandomForestClassifier(
                40, oob_score=True, oob_importances=True, random_state=0
            )
            forest.fit(X, y).predict(X)
        wide = np.tile(plain, 100).astype(dtype)  # is walked in place
        DecisionTreeClassifier().fit(wide, y).predict(wide)
    # Only large data gets a second copy of its ranks, or stays sparse.
    stump = RandomForestClassifier(2, max_depth=1)
    stump.fit(np.tile(plain, (1, 9_000)), y)
    stump.fit(sparse.eye_array(4_200, format="csr"), np.arange(4_200) % 2)
