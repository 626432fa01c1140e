"""Models of format 1 whose state differs from a plain dense fit's."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fastclf

FOLDER = Path(__file__).parent / "version_1"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("[!a]*.*")))
def test_an_earlier_model_answers_as_it_did(name):
    path, answers = FOLDER / name, np.load(FOLDER / "answers.npz")
    model = fastclf.load(path) if path.suffix == ".fastclf" else pickle.loads(path.read_bytes())
    for copy in (model, pickle.loads(pickle.dumps(model))):
        found = copy.decision_function(answers[f"{path.stem}_queries"])
        np.testing.assert_allclose(found, answers[path.stem], 1e-10, 1e-12)
