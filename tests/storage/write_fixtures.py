"""Write this format version's fixtures: `python -m tests.storage.write_fixtures`.

Released fixtures are never written again, so existing files are left alone.
"""

import pickle
from pathlib import Path

import numpy as np

import fastclf
from fastclf._estimator.stored import FORMAT_VERSION
from tests.models import ESTIMATORS, answers, make, sample

if __name__ == "__main__":
    folder = Path(__file__).parent / f"version_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name in ESTIMATORS:
        if not (folder / f"{name}.fastclf").exists():
            model = make(name).fit(*sample())
            fastclf.save(model, folder / f"{name}.fastclf")
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
            np.savez(folder / f"{name}.answers.npz", **answers(model, sample(12, seed=1)[0]))
