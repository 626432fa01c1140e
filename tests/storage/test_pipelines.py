"""Files of our estimators among scikit-learn's steps and wrappers."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn import decomposition, ensemble, feature_selection, impute, model_selection
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction import DictVectorizer, FeatureHasher, text
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline, make_union

import fastclf
from fastclf import GaussianNB, LogisticRegression
from fastclf._storage import foreign
from tests.models import answers, assert_same_answers, sample

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = sample()
WORDS = [f"the {label} has {count:.0f}0 legs" for label, count in zip(y, X[:, 0], strict=True)]
FRAME = pd.DataFrame({"size": X[:, 0], "gaps": np.where(X[:, 1] > 1, X[:, 1], np.nan)}).assign(
    colour=np.resize(["red", None, "blue", "red"], 60), note=WORDS, rest=X[:, 2]
)
GRID = {"var_smoothing": [1e-9, 0.1]}
MEMBERS = [("a", GaussianNB()), ("b", LogisticRegression())]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastclf"


def reloaded(model, X, path):
    fastclf.save(model, path)
    copy = fastclf.load(path)
    assert type(copy) is type(model)
    assert_same_answers(answers(copy, X), answers(model, X), 1e-12)
    return copy


def edit(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members["model.json"]
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def title(value):
    return type(value).__name__


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        *(
            (getattr(steps, name)(), X)
            for name, module in foreign.FITTED_CLASSES.items()
            if module == "sklearn.preprocessing" and name != "LabelEncoder"
        ),
        (steps.FunctionTransformer(np.log1p), X),
        (impute.SimpleImputer(add_indicator=True), FRAME[["size", "gaps"]]),
        (make_union(decomposition.PCA(2), decomposition.TruncatedSVD(2)), X),
        (feature_selection.SelectKBest(feature_selection.chi2, k=2), X),
        (feature_selection.SelectPercentile(percentile=70), X),
        (feature_selection.VarianceThreshold(), X),
        (feature_selection.SelectFromModel(LogisticRegression()), X),
        (feature_selection.RFE(LogisticRegression()), X),
        (feature_selection.RFECV(LogisticRegression(), cv=2), X),
        (text.CountVectorizer(max_features=5, stop_words=["the"]), WORDS),
        (text.TfidfVectorizer(ngram_range=(1, 2), stop_words="english"), WORDS),
        (text.HashingVectorizer(n_features=32), WORDS),
        (DictVectorizer(), [{"note": words} for words in WORDS]),
        (FeatureHasher(32), [{"note": words} for words in WORDS]),
    ],
    ids=title,
)
def test_a_step_comes_back(step, rows, path):
    reloaded(make_pipeline(step, LogisticRegression()).fit(rows, y), rows, path)


def test_a_column_transformer_comes_back_and_fits_again(path):
    columns = make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), steps.StandardScaler()), FRAME.columns[:2]),
        (steps.MinMaxScaler(), make_column_selector("size", dtype_include=np.number)),
        (steps.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=16), ["colour"]),
        (text.TfidfVectorizer(), "note"),
        remainder="passthrough",
    )
    model = make_pipeline(columns, LogisticRegression()).fit(FRAME, y)
    copy = reloaded(model, FRAME, path)
    assert list(copy[0].get_feature_names_out()) == list(columns.get_feature_names_out())
    assert_same_answers(answers(copy.fit(FRAME, y), FRAME), answers(model, FRAME), 1e-12)


@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(GaussianNB(), cv=2),
        CalibratedClassifierCV(GaussianNB(), method="isotonic", cv=2),
        model_selection.TunedThresholdClassifierCV(GaussianNB(), cv=2),
        model_selection.GridSearchCV(GaussianNB(), GRID, scoring=["f1", "roc_auc"], refit="f1"),
        model_selection.HalvingGridSearchCV(GaussianNB(), GRID, cv=2),
        model_selection.RandomizedSearchCV(
            GaussianNB(), {"var_smoothing": stats.loguniform(1e-9, 1)}, n_iter=2, cv=2
        ),
        fastclf.GridSearchCV(GaussianNB(), GRID, scoring=make_scorer(fbeta_score, beta=2), cv=2),
        ensemble.AdaBoostClassifier(GaussianNB(), n_estimators=2),
        ensemble.BaggingClassifier(GaussianNB(), n_estimators=2),
        ensemble.StackingClassifier(MEMBERS, cv=2),
        ensemble.VotingClassifier(MEMBERS, voting="soft"),
        OutputCodeClassifier(GaussianNB(), code_size=4, random_state=1),
    ],
    ids=title,
)
def test_a_wrapper_comes_back(wrapper, path):
    copy = reloaded(wrapper.fit(X, y == "bee"), X, path)
    assert copy.score(X, y == "bee") == wrapper.score(X, y == "bee")


def calibrated_with_a_threshold():
    frozen = FrozenEstimator(make_pipeline(steps.StandardScaler(), GaussianNB()).fit(X, y == "bee"))
    calibrated = CalibratedClassifierCV(frozen)
    return model_selection.FixedThresholdClassifier(calibrated, threshold=0.2).fit(X, y == "bee")


def test_a_frozen_calibrated_model_with_a_threshold_comes_back(path):
    reloaded(calibrated_with_a_threshold(), X, path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("StandardScaler", "KernelPCA", "KernelPCA is a class that model files may hold"),
        ('"mean_"', '"transform"', "hides a method"),
        ('"response_method": "auto"', '"response_method": "fit"', "a method that predicts"),
        ('"copy": true', '"copy": {"type": "callable", "value": "builtins.print"}', "may name"),
        ('"copy": true', '"copy": {"type": "callable", "value": "numpy.load"}', "may name"),
        ('"theta_"', '"other_"', "theta_"),
    ],
)
def test_what_is_inside_a_wrapper_is_checked(old, new, message, path):
    fastclf.save(calibrated_with_a_threshold(), path)
    edit(path, old, new)
    with pytest.raises(ValueError, match=message):
        fastclf.load(path)


def test_another_version_of_scikit_learn_is_announced(path):
    fastclf.save(make_pipeline(steps.StandardScaler(), GaussianNB()).fit(X, y), path)
    edit(path, f'"{sklearn.__version__}"', '"1.0.0"')
    with pytest.warns(InconsistentVersionWarning):
        fastclf.load(path)


def test_a_model_without_any_of_ours_is_refused(path):
    with pytest.raises(TypeError, match="fastclf estimator"):
        fastclf.save(steps.StandardScaler().fit(X), path)
    with pytest.raises(TypeError, match="then a path"):
        fastclf.save(path, GaussianNB().fit(X, y))


def test_metadata_requests_and_output_settings_are_kept(path):
    weights = np.arange(len(X)) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(
            steps.StandardScaler().set_fit_request(sample_weight=False),
            fastclf.KNNImputer().set_output(transform="pandas"),
            GaussianNB().set_fit_request(sample_weight="trust"),
        )
        copy = reloaded(model.fit(X, y, trust=weights), X, path)
        assert isinstance(copy[:2].transform(X), pd.DataFrame)
        assert copy.fit(X, y, trust=weights)[-1].class_count_.sum() == weights.sum()
