import pickle
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import fastclf
from fastclf._estimator import stored
from fastclf._estimator.parameters import NONE, one_of
from fastclf._estimator.state import (
    Flags,
    Floats,
    Integers,
    Labels,
    ListOf,
    Optional,
    Record,
    Size,
    State,
)
from fastclf._storage.migrations import STEPS
from tests.models import sample


class Kernel(NamedTuple):
    name: str
    scales: np.ndarray


STATE = State(
    classes=Labels(2),
    n_rows=Size("rows"),
    n_features=Size("features"),
    support=Integers("vectors", most="rows - 1"),
    coef=Floats("classes - 1", "vectors", sparse=True),
    logs=Floats("pairs", most=0, inf=True),
    gaps=Floats(2, nan=True),
    masks=NONE | ListOf(Flags(None), "scores"),
    kernel=Optional(Record(Kernel, name=one_of("rbf"), scales=Floats("features", least=0)) | NONE),
)
SOUND = {
    "classes": np.array(["a", "b"]),
    "n_rows": 5,
    "n_features": 1,
    "support": np.array([0, 4]),
    "coef": sparse.csr_array(np.ones((1, 2))),
    "logs": np.array([-np.inf]),
    "gaps": np.array([np.nan, 1]),
    "masks": [np.ones(7, bool)],
    "kernel": Kernel("rbf", np.ones(1)),
}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("classes", np.array(["a", "a"]), "distinct"),
        ("classes", np.array(["a"]), "2 labels"),
        ("n_features", True, "count"),
        ("n_rows", 4, r"support lies in \[0, 3\]"),
        ("support", np.array([-1, 2]), "lies in"),
        ("support", np.array([0, 1], np.int32), "type int64"),
        ("support", [0, 1], "an array"),
        ("support", np.array([0]), r"coef has shape \(1, 1\)"),
        ("coef", np.ones(2), "shape"),
        ("coef", np.array([[1, np.nan]]), "finite"),
        ("coef", sparse.csr_array([[1, np.inf]]), "finite"),
        ("logs", np.array([0.1]), "lies in"),
        ("gaps", np.array([np.nan, np.inf]), "finite"),
        ("masks", [], "None or masks has 1 members"),
        ("kernel", Kernel("rbf", -np.ones(1)), "kernel.scales lies in"),
        ("kernel", ("rbf", np.ones(1)), "has the parts"),
    ],
)
def test_a_departure_from_the_declaration_is_named(name, value, message):
    STATE.check(SOUND, "", {})
    with pytest.raises(ValueError, match=message):
        STATE.check(SOUND | {name: value}, "", {})


def test_only_optional_attributes_may_be_absent():
    STATE.check({name: SOUND[name] for name in SOUND if name != "kernel"}, "", {})
    with pytest.raises(ValueError, match="it has masks"):
        STATE.check({name: SOUND[name] for name in SOUND if name != "masks"}, "", {})


def test_a_named_tuple_is_stored_without_its_class():
    packed = STATE.pack(SOUND)
    assert type(packed["kernel"]) is dict
    assert type(STATE.unpack(packed)["kernel"]) is Kernel


class Subclass(fastclf.GaussianNB):
    pass


def test_old_fits_take_new_defaults_and_the_steps_of_their_class(monkeypatch):
    monkeypatch.setitem(STEPS, ("GaussianNB", 1), lambda state: state.update(migrated=True))
    fitted = Subclass(var_smoothing=0.5).fit(*sample())
    for model, is_migrated in ((fitted, True), (Subclass(), False)):
        state = model.__getstate__() | {stored.VERSION_KEY: 1}
        del state["var_smoothing"]
        opened = object.__new__(Subclass)
        opened.__setstate__(state)
        assert opened.var_smoothing == 1e-9
        assert hasattr(opened, "migrated") == is_migrated
    assert not hasattr(pickle.loads(pickle.dumps(fitted)), "migrated")
