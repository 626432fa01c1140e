"""The steps of a fit: read and bin the rows, then add rounds until it is time to stop."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer

from fastclf._data import Csr, Dense
from fastclf._estimator.base import fitting
from fastclf._estimator.indexing import take_rows
from fastclf._estimator.parameters import draw_seed
from fastclf._estimator.progress import progress
from fastclf._estimator.weights import as_sample_weight, row_weights
from fastclf._trees.monotonic import read_directions
from fastclf._typing import MatrixLike, VectorLike
from fastclf.ensemble._boosting import categories, constraints, stopping
from fastclf.ensemble._boosting.base import BoostedClassifier
from fastclf.ensemble._boosting.binning import Part, bin_dense, bin_sparse
from fastclf.ensemble._boosting.booster import MOST_ROWS, Booster, TreeLimits, baseline_of
from fastclf.ensemble._boosting.model import BoostedTrees
from fastclf.ensemble._boosting.predictor import ScorePredictor

_NO_LIMIT = 2**31
_AUTO_STOPPING_ROWS = 10_000


class FitData(NamedTuple):
    """The arguments of `fit`."""

    X: MatrixLike
    y: VectorLike
    sample_weight: VectorLike | None = None
    X_val: MatrixLike | None = None
    y_val: VectorLike | None = None
    sample_weight_val: VectorLike | None = None


def _weighty(part: Part) -> Part:
    return part if part.weights is None or part.weights.all() else part.subset(part.weights > 0)


class BoostingFit(BoostedClassifier):
    _sweep_parameters = ("max_iter",)

    def _read_training(self, data: FitData, is_warm: bool) -> Part:
        if not is_warm:
            self._forget_fit()
            self._seed = draw_seed(self.random_state)
            self.train_score_, self.validation_score_, self._scored = np.empty(0), np.empty(0), []
        X = self._read_cells(data.X, reset=not is_warm, extend=is_warm).densified()
        if is_warm and self.is_categorical_.any():
            self._recode(self._sort_categories(X))
        labels = self._read_labels(data.y, X.shape[0], self.classes_ if is_warm else None)
        if len(labels) > MOST_ROWS:
            raise ValueError(f"X has over {MOST_ROWS:,} rows, which is the limit; fit a sample.")
        weights = row_weights(data.sample_weight, self.class_weight, self.classes_, labels)
        return _weighty(Part(X, None, labels, weights))

    def _read_validation(self, data: FitData, training: Part) -> Part:
        if data.X_val is None or data.y_val is None:
            given, absent = ("y_val", "X_val") if data.X_val is None else ("X_val", "y_val")
            raise ValueError(f"{given} is provided, but {absent} was not provided; pass both.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False;"
                " set it to True or 'auto', or leave them out."
            )
        try:
            X = self._read_cells(data.X_val)
            labels = self._read_labels(data.y_val, X.shape[0], self.classes_)
            weights = as_sample_weight(data.sample_weight_val, len(labels))
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error
        X = X if isinstance(training.X, Csr) else Dense(X.to_array())
        return _weighty(Part(X, None, labels, weights))

    def _read_parts(self, data: FitData, is_warm: bool) -> list[Part]:
        whole = self._read_training(data, is_warm)
        is_given = data.X_val is not None or data.y_val is not None
        if data.sample_weight_val is not None and not is_given:
            raise ValueError("sample_weight_val needs X_val and y_val; pass them too.")
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = is_given or len(whole.labels) > _AUTO_STOPPING_ROWS
        if is_given:
            return [whole, self._read_validation(data, whole)]
        if self.do_early_stopping_ and self.validation_fraction is not None:
            return stopping.split_part(whole, self.validation_fraction, self._seed)
        return [whole]

    def _start_booster(self, parts: list[Part], earlier: BoostedTrees | None) -> Booster:
        """Score the columns of many categories, and bin the rows."""
        n_codes, n_classes = self._category_counts(), len(self.classes_)
        chosen = self._score_features() if earlier else categories.choose_scored(parts[0], n_codes)
        parts, self._scored = categories.score_columns(
            parts, chosen, n_codes, n_classes, self._scored
        )
        if earlier is None:
            first_scores = [baseline_of(parts[0], n_classes)] * len(parts)
        else:
            predictor = ScorePredictor(earlier, n_codes)
            first_scores = [predictor.scores(part.taken(), self.n_jobs) for part in parts]
        if isinstance(parts[0].X, Csr):
            columns = bin_sparse(parts, self.max_bins, self.min_samples_leaf)
        else:
            by_subsets = np.setdiff1d(np.flatnonzero(self.is_categorical_), chosen).tolist()
            codes = categories.number_commonest(parts, by_subsets, n_codes)
            columns = bin_dense(parts, codes, int(self.max_bins), self.n_jobs)
        by_loss = self.do_early_stopping_ and self.scoring == "loss"
        limits, n_threads = self._limits(), self._thread_count()
        return Booster(columns, parts, first_scores, limits, earlier, by_loss, n_threads)

    def _limits(self) -> TreeLimits:
        names, n_features = self._names, self.n_features_in_
        return TreeLimits(
            float(self.learning_rate),
            int(self.max_leaf_nodes or _NO_LIMIT),
            int(self.max_depth or _NO_LIMIT),
            int(min(self.min_samples_leaf, _NO_LIMIT)),
            float(self.l2_regularization),
            read_directions(self.monotonic_cst, self.is_categorical_, names, len(self.classes_)),
            constraints.read_column_rules(
                self.interaction_cst, n_features, self.max_features, self._seed
            ),
        )

    def _judge(self, X: MatrixLike, part: Part, at: int, booster: Booster) -> Callable[[], float]:
        """A function that gives the scorer's verdict on a part of X, as the model then stands."""
        scorer, rows = get_scorer(self.scoring or "accuracy"), np.arange(len(part.labels))
        if at == 0 and len(rows) > stopping.SCORED_ROWS:
            rows = rows[stopping.stratified_sample(part.labels, stopping.SCORED_ROWS, self._seed)]
        y, known = self.classes_[part.labels[rows]], stopping.KnownScores(self.classes_)
        extra = {} if part.weights is None else {"sample_weight": part.weights[rows]}
        if not callable(self.scoring):
            return lambda: scorer(known, booster.scores(at)[rows], y, **extra)
        table = take_rows(X, rows if part.rows is None else part.rows[rows])
        return lambda: scorer(self, table, y, **extra)

    def _scores_by_round(
        self, booster: Booster, judges: list[Callable[[], float]], from_start: bool
    ) -> Iterator[list[float]]:
        """Run the rounds, and yield each part's score after each; none without early stopping."""
        most = 1 if judges else self.n_iter_no_change if self.do_early_stopping_ else _NO_LIMIT
        while from_start or booster.n_rounds < self.max_iter:
            n_rounds = 0 if from_start else int(min(self.max_iter - booster.n_rounds, most))
            losses, from_start = booster.advance(n_rounds), False
            if judges and callable(self.scoring):  # it may look at the rows, or into the model
                self._trees, self._derived = booster.trees(), {}
            yield from [[float(judge()) for judge in judges]] if judges else (-losses).tolist()

    def _boost(self, booster: Booster, judges: list[Callable[[], float]], n_parts: int) -> None:
        curves = self.train_score_.tolist(), self.validation_score_.tolist()
        watched, patience = curves[n_parts - 1], int(self.n_iter_no_change)
        from_start = self.do_early_stopping_ and not watched
        n_rounds = booster.n_rounds - from_start
        with progress(self.verbose, type(self).__name__, self.max_iter, "round") as report:
            for scores in self._scores_by_round(booster, judges, from_start):
                for curve, score in zip(curves, scores, strict=False):
                    curve.append(score)
                n_rounds += 1
                report(n_rounds, **({"score": watched[-1]} if scores else {}))
                if scores and stopping.should_stop(watched, patience, self.tol):
                    break
        self.train_score_, self.validation_score_ = map(np.array, curves)
        self._trees = booster.trees().first_rounds(n_rounds)
        with np.errstate(over="ignore"):
            if not np.isfinite(np.abs(self._trees.values).sum()):
                raise ValueError("The scores overflowed; lower learning_rate.")

    def _fit(self, data: FitData) -> None:
        """Fit, short of forgetting the categories that the trees do not need."""
        is_warm = self.warm_start and "_trees" in vars(self)
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to"
                f" n_iter_={self.n_iter_} when warm_start==True."
            )
        parts = self._read_parts(data, is_warm)
        self.n_trees_per_iteration_ = 1 if len(self.classes_) <= 2 else len(self.classes_)
        booster, judges = self._start_booster(parts, self._trees if is_warm else None), []
        if self.do_early_stopping_ and self.scoring != "loss":
            tables = data.X, data.X if data.X_val is None else data.X_val
            judges = [self._judge(tables[at], part, at, booster) for at, part in enumerate(parts)]
        self._boost(booster, judges, len(parts))

    def _sweep(
        self,
        parameter: str,
        values: Sequence[int],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: MatrixLike,
    ) -> Iterator[tuple[int, Self]]:
        """A model of fewer rounds is the start of one of more."""
        whole = clone(self).set_params(max_iter=max(values))
        fitting(BoostingFit._fit)(whole, FitData(X, y, **fit_params))
        for position, n_rounds in enumerate(values):
            model = copy.copy(whole).set_params(max_iter=n_rounds)
            model.train_score_ = whole.train_score_[: n_rounds + 1]
            model.validation_score_ = whole.validation_score_[: n_rounds + 1]
            model._trees = whole._trees.first_rounds(min(n_rounds, whole.n_iter_))
            model._forget_categories()
            yield position, model
