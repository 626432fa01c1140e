"""Write this format version's fixtures: `python -m tests.storage.write_fixtures`.

Released fixtures are never written again, so existing files are left alone. Each is named after its
estimator and, if that was not a plain matrix, the kind of input.
"""

import datetime
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse

import fastclf
from fastclf._estimator.stored import FORMAT_VERSION
from fastclf._estimator.tables import TableEstimator
from tests.models import ESTIMATORS, answers, make, sample

FOLDER = Path(__file__).parent / f"version_{FORMAT_VERSION}"
STEMS = [
    *ESTIMATORS,
    *(f"{name}-table" for name in ESTIMATORS if isinstance(make(name), TableEstimator)),
    *(f"{name}-sparse" for name in ("KNeighborsClassifier", "LinearSVC", "SVC")),
]


def rows_for(stem, n_rows=60, seed=0):
    """A table has short and long lists of categories, missing cells and, where taken, dates."""
    (X, y), (name, _, kind) = sample(n_rows, seed=seed), stem.partition("-")
    if kind != "table":
        return sparse.csr_array(X) if kind == "sparse" else X, y
    records = [
        {"few": ["x", None, "z"][a % 3], "many": f"{label}{b}{'ab'[at % 2]}", "size": c or None}
        | ({} if name == "CategoricalNB" else {"day": datetime.date(2024, 1, 1 + a)})
        for at, ((a, b, c), label) in enumerate(zip(X.astype(int).tolist(), y, strict=True))
    ]
    return records, y


def queries_for(stem):
    return rows_for(stem, 12, seed=1)[0]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stem in STEMS:
        if not (FOLDER / f"{stem}.fastclf").exists():
            model = make(stem.partition("-")[0]).fit(*rows_for(stem))
            fastclf.save(model, FOLDER / f"{stem}.fastclf")
            (FOLDER / f"{stem}.pickle").write_bytes(pickle.dumps(model, protocol=4))
            np.savez(FOLDER / f"{stem}.answers.npz", **answers(model, queries_for(stem)))
