"""The classes and functions of other libraries that a model file may name.

skops does the like for all of scikit-learn, but it would rebuild our estimators inside a wrapper
without their checks, and it admits models whose compiled code follows stored indices on trust.
"""

import importlib
import inspect
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from fastclf._estimator.state import expect


def _by_name(modules: dict[str, str]) -> dict[str, str]:
    return {name: module for module, names in modules.items() for name in names.split()}


# Their whole state is their arguments, which mean the same in every version of scikit-learn.
PLAIN_CLASSES = _by_name(
    {
        "sklearn.compose": "make_column_selector",
        "sklearn.model_selection": """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
            LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RepeatedKFold
            RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
            StratifiedShuffleSplit TimeSeriesSplit""",
        "sklearn.pipeline": "Pipeline",
    }
)
# These are stored with the attributes that scikit-learn would pickle.
FITTED_CLASSES = _by_name(
    {
        "sklearn.calibration": """CalibratedClassifierCV _CalibratedClassifier _SigmoidCalibration
            _TemperatureScaling""",
        "sklearn.compose": "ColumnTransformer",
        "sklearn.decomposition": "PCA TruncatedSVD",
        "sklearn.ensemble": """AdaBoostClassifier BaggingClassifier StackingClassifier
            VotingClassifier""",
        "sklearn.feature_extraction": "DictVectorizer FeatureHasher",
        "sklearn.feature_extraction.text": """CountVectorizer HashingVectorizer TfidfTransformer
            TfidfVectorizer""",
        "sklearn.feature_selection": """RFE RFECV SelectFromModel SelectKBest SelectPercentile
            VarianceThreshold""",
        "sklearn.frozen": "FrozenEstimator",
        "sklearn.impute": "MissingIndicator SimpleImputer",
        "sklearn.isotonic": "IsotonicRegression",
        "sklearn.linear_model": "LogisticRegression",  # the default last step of stacking
        "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
        "sklearn.model_selection": """FixedThresholdClassifier GridSearchCV RandomizedSearchCV
            TunedThresholdClassifierCV""",
        "sklearn.model_selection._search_successive_halving": """HalvingGridSearchCV
            HalvingRandomSearchCV""",
        "sklearn.model_selection._split": "_CVIterableWrapper",
        "sklearn.multiclass": "OutputCodeClassifier _ConstantPredictor",
        "sklearn.pipeline": "FeatureUnion",
        "sklearn.preprocessing": """Binarizer FunctionTransformer KBinsDiscretizer LabelEncoder
            MaxAbsScaler MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures
            PowerTransformer QuantileTransformer RobustScaler StandardScaler TargetEncoder""",
    }
)
_NUMPY_TYPES = (np.number, np.integer, np.floating, np.datetime64, *np.sctypeDict.values())
_TYPES = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (bool, float, int, object, str, *_NUMPY_TYPES)
}
_SCORE_MODULES = ("fastclf.metrics", "sklearn.metrics", "sklearn.feature_selection")
_RESPONSES = {"auto", "decision_function", "predict", "predict_log_proba", "predict_proba"}
REQUESTS = "_metadata_request"  # where `set_fit_request` and its like keep their settings


def find_class(name: str, table: dict[str, str]) -> Any:
    expect(name in table, f"{name} is a class that model files may hold")
    return getattr(importlib.import_module(table[name]), name)


def is_listed(value: object, table: dict[str, str]) -> bool:
    name = type(value).__name__
    return name in table and type(value) is find_class(name, table)


def changed_arguments(instance: object) -> dict[str, object]:
    """Those that differ from their defaults, so that another scikit-learn accepts them too."""
    given = {**getattr(instance, "cvargs", {}), **vars(instance)}
    parameters = inspect.signature(type(instance)).parameters
    changed = {name: given[name] for name, p in parameters.items() if given[name] is not p.default}
    return changed | ({REQUESTS: given[REQUESTS]} if REQUESTS in given else {})


def check_attributes(name: str, attributes: dict[str, Any]) -> None:
    """Refuse the settings by which data could choose a method to call or a file to read."""
    for key in ("response_method", "_response_method", "stack_method_"):
        methods = attributes.get(key) or []
        is_known = set([methods] if isinstance(methods, str) else methods) <= _RESPONSES
        expect(is_known, f"{name}.{key} names a method that predicts")
    expect(attributes.get("input", "content") == "content", f"{name} reads text, not files")


def find_callable(path: str) -> object:
    """A scalar type, a NumPy ufunc, or a public function that scores; otherwise None."""
    if path in _TYPES:
        return _TYPES[path]
    module, _, name = path.rpartition(".")
    if module == "numpy":
        return found if isinstance(found := vars(np).get(name), np.ufunc) else None
    if module in _SCORE_MODULES and name in importlib.import_module(module).__all__:
        found = getattr(importlib.import_module(module), name)
        return found if inspect.isfunction(found) else None
    return None


def callable_path(value: object) -> str | None:
    name = getattr(value, "__name__", "")
    paths = (f"{module}.{name}" for module in ("builtins", "numpy", *_SCORE_MODULES))
    return next((path for path in paths if find_callable(path) is value), None)


def find_distribution(name: str) -> Any:
    """A named distribution of `scipy.stats`, from which a randomised search draws, or None."""
    from scipy import stats

    found = vars(stats).get(name)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def describe_requests(request: MetadataRequest) -> dict[str, dict[str, object]]:
    parts = vars(request).items()
    return {name: part.requests for name, part in parts if name != "owner" and part.requests}


def restore_requests(owner: object, methods: dict[str, dict[str, object]]) -> None:
    request = vars(owner)[REQUESTS] = MetadataRequest(owner=owner)
    for method, aliases in methods.items():
        for parameter, alias in aliases.items():
            getattr(request, method).add_request(param=parameter, alias=alias)
