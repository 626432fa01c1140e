import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import fastclf
from fastclf._estimator.base import Estimator, declared_state
from tests.models import ESTIMATORS, answers, assert_same_answers, make, sample
from tests.storage.write_fixtures import FOLDER, STEMS, queries_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FIXTURES = sorted(file.with_suffix("") for file in Path(__file__).parent.glob("version_*/*.pickle"))
X, y = sample()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastclf"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_every_public_estimator_is_declared():
    modules = [getattr(fastclf, name) for name in set(fastclf._ESTIMATORS.values())]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    found = {
        kind.__name__ for kind in public if isinstance(kind, type) and issubclass(kind, Estimator)
    }
    assert found == set(ESTIMATORS)


def fits(name):
    """The model after each of the kinds of fit that set other attributes."""
    model, frame = make(name), pd.DataFrame(X, columns=["größe", "b", "c"])
    labels = y if name == "HierarchicalClassifier" else y == "bee"
    yield model.fit(frame, y), frame
    yield model.fit(X.astype(np.float32), labels), X
    if get_tags(model).input_tags.sparse:
        yield model.fit(sparse.csr_array(X), y), X
    if has_fit_parameter(model, "sample_weight"):
        yield model.fit(X, y, sample_weight=np.arange(len(X)) % 4), X
    if hasattr(model, "categorical_features"):
        table = frame.assign(few=np.resize(["x", None, "z", "x"], 60), many=y + X[:, 0].astype(str))
        yield model.fit(table, y), table
    if hasattr(model, "partial_fit"):
        yield make(name).partial_fit(X[:30], y[:30], classes=np.unique(y)), X
    if hasattr(model, "warm_start"):
        yield make(name, warm_start=True).fit(X, y).fit(X[::-1], y[::-1]), X


@pytest.mark.filterwarnings("ignore:Warm-start")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_kind_of_fit_is_as_declared_and_comes_back_whole(name, path):
    for model, rows in fits(name):
        declared = {*model.get_params(deep=False), *declared_state(type(model)).fields, "_derived"}
        assert vars(model).keys() <= declared
        fastclf.save(model, path)
        for copy in (fastclf.load(path), pickle.loads(pickle.dumps(model))):
            assert vars(copy).keys() == vars(model).keys()
            assert repr(copy) == repr(model)
            assert_same_answers(answers(copy, rows), answers(model, rows))


@pytest.mark.parametrize("stem", FIXTURES, ids=lambda stem: f"{stem.parent.name}-{stem.name}")
def test_files_and_pickles_of_every_version_open(stem):
    expected = dict(np.load(f"{stem}.answers.npz"))
    pickled = pickle.loads(stem.with_suffix(".pickle").read_bytes())
    for model in (fastclf.load(f"{stem}.fastclf"), pickled):
        assert_same_answers(answers(model, queries_for(stem.name)), expected, 1e-5)
        assert repr(model) == repr(make(stem.name.partition("-")[0]))


def test_the_current_version_has_all_its_fixtures():
    assert {FOLDER / stem for stem in STEMS} <= {*FIXTURES}, "run tests.storage.write_fixtures"


@pytest.mark.parametrize("labels", [[0, 7], [False, True], [-1.0, 2.0], np.array(["a", "é"], "O")])
def test_labels_keep_their_type(labels, path):
    model = fastclf.GaussianNB().fit(X, np.resize(labels, len(X)))
    fastclf.save(model, path)
    np.testing.assert_array_equal(fastclf.load(path).predict(X), model.predict(X), strict=True)


def test_a_pipeline_of_our_steps_and_categories(path):
    frame = pd.DataFrame({"colour": np.resize(["red", None, "blue", "red"], 60), "size": X[:, 0]})
    for model in (
        make_pipeline(fastclf.TablePreparer(), fastclf.LogisticRegression(class_weight={"ant": 2})),
        fastclf.RandomForestClassifier(3, random_state=np.random.RandomState(0)),
    ):
        fastclf.save(model.fit(frame, y), path)
        assert_same_answers(answers(fastclf.load(path), frame), answers(model, frame))


def test_a_search_without_refit_keeps_its_results(path):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = make("GridSearchCV", refit=False, cv=folds).fit(X, y)
    fastclf.save(search, path)
    loaded = fastclf.load(path)
    np.testing.assert_equal(loaded.cv_results_, search.cv_results_)
    assert repr(loaded.cv) == repr(folds)


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path):
    path.write_bytes(b"earlier")
    with pytest.raises(NotFittedError):
        fastclf.save(fastclf.GaussianNB(), path)
    with pytest.raises(TypeError, match=r"model\.weights.*pickle"):
        fastclf.save(fastclf.KNeighborsClassifier(weights=np.ones_like).fit(X, y), path)
    with pytest.raises(TypeError, match=r"SplineTransformer.*pickle"):
        fastclf.save(make_pipeline(SplineTransformer(), fastclf.GaussianNB()).fit(X, y), path)
    assert path.read_bytes() == b"earlier"


def test_truncated_and_flipped_files_are_refused(path):
    model = fastclf.GaussianNB().fit(X, y)
    fastclf.save(model, path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="Cannot load"):
            fastclf.load(path)
    for at in np.random.default_rng(0).integers(len(whole), size=200):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            loaded = fastclf.load(path)
        except ValueError:
            continue
        assert_same_answers(answers(loaded, X), answers(model, X))  # only a date was hit


def test_newer_foreign_and_oversized_files_are_refused(path):
    model = fastclf.GaussianNB().fit(X, y)
    fastclf.save(model, path)
    members = members_of(path)
    manifest = members["model.json"].decode()
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    )
    for changed, message in [
        ({"model.json": manifest.replace('"format_version": 2', '"format_version": 99')}, "newer"),
        ({"model.json": manifest.replace("GaussianNB", "load")}, "no estimator 'load'"),
        ({"model.json": manifest.replace('"theta_"', '"predict"')}, "hides a method"),
        ({"model.json": "[" * 100_000}, "altered"),
        ({"0.npy": header.getvalue()}, "does not match its size"),
    ]:
        rewrite(path, members | changed)
        with pytest.raises(ValueError, match=message):
            fastclf.load(path)
    rewrite(path, members, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        fastclf.load(path)
    with pytest.raises(ValueError, match="newer"):
        fastclf.GaussianNB().__setstate__(model.__getstate__() | {"_format_version": 99})


def altered_array(content, generator):
    array = np.load(io.BytesIO(content))
    choice = generator.integers(5)
    if choice == 0 and array.ndim:
        array = array[:-1] if generator.integers(2) else array[..., :-1]
    elif choice == 1 and array.dtype.kind in "iuf":
        array = array.astype(generator.choice(["i1", "i4", "i8", "f4", "f8"]))
    elif array.size and array.dtype.kind in "iu":
        array.flat[generator.integers(array.size)] = np.array(
            generator.choice([-(2**30), -2, -1, 0, 1, 2, 3, 100, 2**30])
        ).astype(array.dtype)
    elif array.size and array.dtype.kind == "f":
        array.flat[generator.integers(array.size)] = generator.choice([np.nan, np.inf, -1, 0, 1e30])
    else:
        array = array[None]
    stream = io.BytesIO()
    np.save(stream, np.array(array, order="C"))
    return stream.getvalue()


def altered_manifest(content, generator):
    def places(node):
        for key, member in node.items() if isinstance(node, dict) else enumerate(node):
            yield node, key
            if isinstance(member, dict | list):
                yield from places(member)

    manifest = json.loads(content)
    found = list(places(manifest["model"]))
    node, key = found[generator.integers(len(found))]
    values = [None, -1, 0, 1, 2, 5, 1000, 0.5, "x", [], True]
    if generator.integers(6):
        node[key] = values[generator.integers(len(values))]
    else:
        del node[key]
    return json.dumps(manifest)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_altered_model_is_refused_or_answers_safely(name, path):
    """Valid archives around wrong contents. Under bounds checks, a stray index is an IndexError."""
    fastclf.save(make(name).fit(X, y), path)
    members, generator, refusals = members_of(path), np.random.default_rng(0), 0
    for _ in range(150):
        member = "model.json" if generator.integers(2) else generator.choice(list(members))
        alter = altered_manifest if member == "model.json" else altered_array
        rewrite(path, members | {member: alter(members[member], generator)})
        try:
            given = answers(fastclf.load(path), X)
        except ValueError:
            refusals += 1
        else:
            assert all(len(answer) == len(X) for answer in given.values())
    assert refusals > 30
