"""The benchmarks as asv sees them: their cells, and the figures that each records."""

import itertools
from collections.abc import Callable
from typing import ClassVar

from fastclf._cli.models import STUDIED, STUDIED_ROWS

from .contenders import (
    DATA_NAMES,
    ESTIMATORS,
    FAMILIES,
    IS_FULL,
    MOST_ROWS,
    PEER_SECONDS,
    RIVALS,
    is_installed,
    is_offered,
)
from .worker import Cell, Figures, figures

_BOTH = ["fastclf", "sklearn"]
_ROWS = [rows for rows in STUDIED_ROWS if rows <= MOST_ROWS]
_LARGE_ROWS = 100_000  # from here, the data's memory shows beside the libraries' own
_CURVED = ["forest", "boosting", "knn", "logistic", "linear-svc", "multinomial-nb", "svc", "mlp"]
_CURVED = _CURVED if IS_FULL else ["forest", "knn", "logistic", "svc"]
_BOOSTERS = [name for name in ("lightgbm", "xgboost") if is_installed(name)]


def _track(figure: str, unit: str = "seconds") -> Callable[..., float]:
    def track(self: "_Measured", *_: object) -> float:
        return self.figures[figure]

    track.unit = unit
    return track


def study_figures(model: str, rows: int, library: str, further: list[Cell]) -> Figures:
    if library != "fastclf" and rows > STUDIED_ROWS[0]:
        smaller = study_figures(model, rows // 10, library, [])
        if not smaller or smaller["fit"] + smaller["predict"] > PEER_SECONDS / 10:
            return {}
    further = [cell for cell in further if cell[1] == rows < _LARGE_ROWS]
    limit = None if library == "fastclf" else PEER_SECONDS
    return figures("study:half_moons", (model, rows, library), further, limit)


class _Measured:
    """A cell is one of each of `params`; the last names the library."""

    function: ClassVar[str]
    params: ClassVar[list[list[str | float]]]

    def cells(self) -> list[Cell]:
        return list(itertools.product(*self.params))

    def measure(self, cell: Cell, further: list[Cell]) -> Figures:
        limit = None if cell[-1] == "fastclf" else PEER_SECONDS
        return figures(self.function, cell, further, limit)

    def setup_cache(self) -> None:
        """Its presence gives the benchmarks one working folder."""

    def setup(self, *cell: str | float) -> None:
        cells = self.cells()
        further = [other for other in cells[cells.index(cell) + 1 :] if other[-1] == cell[-1]]
        self.figures = self.measure(cell, further)
        if not self.figures:
            raise NotImplementedError  # asv records the cell as not run


class _FitAndPredict(_Measured):
    track_fit = _track("fit")
    track_predict = _track("predict")


class _HalfMoons(_Measured):
    param_names: ClassVar = ["model", "rows", "library"]

    def measure(self, cell: Cell, further: list[Cell]) -> Figures:
        return study_figures(*cell, further)


class Study(_HalfMoons, _FitAndPredict):
    params: ClassVar = [list(STUDIED), _ROWS, _BOTH]
    # One minus accuracy, because asv takes a rise for a regression.
    track_error = _track("error", "share of held-out rows wrong")


class StudyEpochs(_HalfMoons):
    params: ClassVar = [[name for name in STUDIED if name.startswith("mlp")], _ROWS, _BOTH]
    track_epochs = _track("epochs", "epochs")


if IS_FULL:

    class StudyMemory(_HalfMoons):
        params: ClassVar = [list(STUDIED), [rows for rows in _ROWS if rows >= _LARGE_ROWS], _BOTH]
        track_peak_memory = _track("peak_memory", "bytes")


_RIVALLED = [(m, rival) for rival in RIVALS for m in STUDIED if is_offered(rival, STUDIED[m])]
if _RIVALLED:

    class StudyRivals(_FitAndPredict):
        params: ClassVar = [[f"{model} {rival}" for model, rival in _RIVALLED], _ROWS]
        param_names: ClassVar = ["model and library", "rows"]

        def measure(self, cell: Cell, further: list[Cell]) -> Figures:
            (model, library), rows = cell[0].split(), cell[1]
            others = [(m, rows, rival) for m, rival in _RIVALLED if rival == library and m != model]
            return study_figures(model, rows, library, others)


class Columns(_FitAndPredict):
    function = "shapes:over_columns"
    params: ClassVar = [_CURVED, [10, 100, 1_000, 10_000, 100_000][:: 1 if IS_FULL else 2], _BOTH]
    param_names: ClassVar = ["model", "columns", "library"]


class Sparsity(_FitAndPredict):
    function = "shapes:over_density"
    params: ClassVar = [_CURVED, [0.001, 0.01, 0.1], _BOTH]
    param_names: ClassVar = ["model", "density", "library"]


class Classes(_FitAndPredict):
    function = "shapes:over_classes"
    params: ClassVar = [_CURVED, [2, 10, 50], _BOTH]
    param_names: ClassVar = ["model", "classes", "library"]


class Threads(_FitAndPredict):
    function = "shapes:over_threads"
    params: ClassVar = [_CURVED, [1, 2, 4, 8, 16] if IS_FULL else [1, 2], ["fastclf"]]
    param_names: ClassVar = ["model", "threads", "library"]


class Frames(_FitAndPredict):
    function = "frames:with_categories"
    params: ClassVar = [["forest", "boosting"], [10, 200, 2_000], _BOTH + _BOOSTERS]
    param_names: ClassVar = ["model", "categories", "library"]


class RealData(_FitAndPredict):
    function = "real_data:on_table"
    params: ClassVar = [FAMILIES if IS_FULL else _CURVED, DATA_NAMES, _BOTH]
    param_names: ClassVar = ["model", "data", "library"]
    track_error = _track("error", "share of held-out rows wrong")


class Latency(_Measured):
    function = "shapes:one_row"
    params: ClassVar = [FAMILIES, _BOTH]
    param_names: ClassVar = ["model", "library"]
    track_one_row = _track("predict")


class LatencyOfRecords(_Measured):
    function = "frames:one_record"
    params: ClassVar = [
        ["forest", "boosting", "logistic"],
        ["dict", "pandas", "polars"],
        ["fastclf", *_BOOSTERS],
    ]
    param_names: ClassVar = ["model", "form", "library"]
    track_one_record = _track("predict")


class Start(_Measured):
    function = "start:new_process"
    params: ClassVar = [list(ESTIMATORS), ["warm", "cold", "sklearn"] if IS_FULL else ["warm"]]
    param_names: ClassVar = ["model", "start"]
    track_process = _track("seconds")

    def measure(self, cell: Cell, further: list[Cell]) -> Figures:
        return figures(self.function, cell, further)


class Shap(_Measured):
    function = "tools:shap_values"
    params: ClassVar = [["forest", "boosting"], ["fastclf", "shap", "lightgbm"]]
    param_names: ClassVar = ["model", "library"]
    track_shap_values = _track("seconds")

    def measure(self, cell: Cell, further: list[Cell]) -> Figures:
        return figures(self.function, cell, further) if is_installed(cell[-1]) else {}


class Metrics(_Measured):
    function = "tools:metric"
    params: ClassVar = [
        ["confusion_matrix", "f1_score", "matthews_corrcoef", "roc_auc_score"],
        [1_000, 1_000_000],
        _BOTH,
    ]
    param_names: ClassVar = ["metric", "rows", "library"]
    track_metric = _track("seconds")


class Imputer(_Measured):
    function = "tools:imputer"
    params: ClassVar = [[2_000, 20_000] if IS_FULL else [2_000], _BOTH]
    param_names: ClassVar = ["rows", "library"]
    track_fit_transform = _track("seconds")


class Search(_Measured):
    function = "tools:search"
    params: ClassVar = [["knn", "tree", "forest", "boosting", "logistic", "svc"], _BOTH]
    param_names: ClassVar = ["model", "search"]
    track_search = _track("seconds")
