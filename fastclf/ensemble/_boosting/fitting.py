"""The steps of a fit: read and bin the rows, then add rounds until it is time to stop."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from fastclf._compute import Array
from fastclf._data import Csr, Dense
from fastclf._estimator.base import fitting
from fastclf._estimator.parameters import draw_seed
from fastclf._estimator.progress import progress
from fastclf._estimator.weights import as_sample_weight, row_weights
from fastclf._trees.categories import ScoredColumn
from fastclf._trees.monotonic import read_directions
from fastclf._typing import MatrixLike, VectorLike
from fastclf.ensemble._boosting import categories, constraints, stopping
from fastclf.ensemble._boosting.base import BoostedClassifier
from fastclf.ensemble._boosting.binning import BinnedColumns, Part, bin_dense, bin_sparse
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


class Prepared(NamedTuple):
    """The rows of a fit, read and binned."""

    parts: list[Part]  # the training rows, and any validation rows
    sources: list[tuple[MatrixLike, Array | None]]  # the user's X of each part, and its rows there
    columns: BinnedColumns
    scored: list[ScoredColumn]
    earlier: BoostedTrees | None
    first_scores: list[Array]


def _weighty(part: Part) -> Part:
    return (
        part
        if part.weights is None or part.weights.all()
        else stopping.subset(part, part.weights > 0)
    )


class BoostingFit(BoostedClassifier):
    _sweep_parameters = ("max_iter",)

    def _read_training(self, data: FitData, is_warm: bool) -> Part:
        if not is_warm:
            self._forget_fit()
            self._seed = draw_seed(self.random_state)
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

    def _prepare(self, data: FitData) -> Prepared:
        is_warm = self.warm_start and "_trees" in vars(self)
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to"
                f" n_iter_={self.n_iter_} when warm_start==True."
            )
        parts = self._read_parts(data, is_warm)
        earlier = self._trees if is_warm else None
        originals = data.X, data.X if data.X_val is None else data.X_val
        sources = [(X, part.rows) for X, part in zip(originals, parts, strict=False)]
        n_codes, n_classes = self._category_counts(), len(self.classes_)
        self.n_trees_per_iteration_ = 1 if n_classes <= 2 else n_classes
        if earlier is None:
            self.train_score_, self.validation_score_, self._scored = np.empty(0), np.empty(0), []
            chosen = categories.choose_scored(parts[0], n_codes)
        else:
            chosen = [each.column for each in self._scored]
        parts, scored = categories.score_columns(parts, chosen, n_codes, n_classes, self._scored)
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
        return Prepared(parts, sources, columns, scored, earlier, first_scores)

    def _limits(self) -> TreeLimits:
        names, n_features = vars(self).get("feature_names_in_"), self.n_features_in_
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

    def _trees_so_far(self, data: Prepared, booster: Booster) -> BoostedTrees:
        if data.earlier is None:
            return booster.trees(data.first_scores[0])
        return data.earlier.followed_by(booster.trees(data.earlier.baseline))

    def _judge(self, data: Prepared, booster: Booster) -> Callable[[], list[float]]:
        """A function that gives the scorer's verdict on each part, as the model then stands."""
        labels = data.parts[0].labels
        chosen: list[slice | Array] = [slice(None)] * len(data.parts)
        if len(labels) > stopping.SCORED_ROWS:
            chosen[0] = stopping.stratified_sample(labels, stopping.SCORED_ROWS, self._seed)
        truths = [
            self.classes_[part.labels[rows]] for part, rows in zip(data.parts, chosen, strict=True)
        ]
        options = [
            {} if part.weights is None else {"sample_weight": part.weights[rows]}
            for part, rows in zip(data.parts, chosen, strict=True)
        ]
        scorer = get_scorer(self.scoring or "accuracy")
        tables = [
            _safe_indexing(X, (np.arange(len(part.labels)) if rows is None else rows)[own])
            for (X, rows), part, own in zip(data.sources, data.parts, chosen, strict=True)
            if callable(self.scoring)
        ]

        def verdicts() -> list[float]:
            if tables:  # a user's scorer may look at the rows, or into the model
                model, inputs = copy.copy(self), tables
                model._trees, model._scored = self._trees_so_far(data, booster), data.scored
            else:
                model = stopping.KnownScores(self.classes_)
                inputs = [booster.scores(at)[rows] for at, rows in enumerate(chosen)]
            return [
                float(scorer(model, X, y, **extra))
                for X, y, extra in zip(inputs, truths, options, strict=True)
            ]

        return verdicts

    def _boost(self, data: Prepared) -> BoostedTrees:
        """All trees, with every category; the scores of early stopping are set on the way."""
        n_rounds = 0 if data.earlier is None else data.earlier.n_rounds
        by_loss = self.do_early_stopping_ and self.scoring == "loss"
        rows = data.columns, data.parts, data.first_scores
        booster = Booster(*rows, self._limits(), n_rounds, by_loss, self._thread_count())
        judge = self._judge(data, booster) if self.do_early_stopping_ and not by_loss else None
        curves = self.train_score_.tolist(), self.validation_score_.tolist()
        watched, patience = curves[len(data.parts) - 1], int(self.n_iter_no_change)

        def note(losses: Array) -> Iterator[bool]:
            for scores in [judge()] if judge else (-losses).tolist():
                for curve, score in zip(curves, scores, strict=False):
                    curve.append(score)
                yield stopping.should_stop(watched, patience, self.tol)

        if not watched:
            list(note(booster.advance(0)))
        most, has_stopped = 1 if judge else patience if by_loss else _NO_LIMIT, False
        with progress(self.verbose, type(self).__name__, self.max_iter, "round") as report:
            while n_rounds < self.max_iter and not has_stopped:
                for has_stopped in note(booster.advance(min(int(self.max_iter) - n_rounds, most))):
                    n_rounds += 1
                    if has_stopped:
                        break
                n_rounds = n_rounds if has_stopped else booster.n_rounds
                report(n_rounds, **({"score": watched[-1]} if watched else {}))
        self.train_score_, self.validation_score_ = map(np.array, curves)
        trees = self._trees_so_far(data, booster).first_rounds(n_rounds)
        with np.errstate(over="ignore"):
            if not np.isfinite(np.abs(trees.values).sum()):
                raise ValueError("The scores overflowed; lower learning_rate.")
        return trees

    def _fit(self, data: FitData) -> None:
        prepared = self._prepare(data)
        self._keep(self._boost(prepared), prepared.scored)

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
        data = fitting(BoostingFit._prepare)(whole, FitData(X, y, **fit_params))
        trees = whole._boost(data)
        for position, n_rounds in enumerate(values):
            model = copy.copy(whole).set_params(max_iter=n_rounds)
            model.train_score_ = whole.train_score_[: n_rounds + 1]
            model.validation_score_ = whole.validation_score_[: n_rounds + 1]
            model._keep(trees.first_rounds(min(n_rounds, trees.n_rounds)), data.scored)
            yield position, model
