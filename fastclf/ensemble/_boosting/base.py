"""A fitted boosting model: its state, and all that it can say about rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import FLAG, integer
from fastclf._estimator.state import DATA, Floats, Record, Size, State, expect
from fastclf._trees.base import TreeModel
from fastclf._trees.categories import needed_codes, relisted
from fastclf._trees.model import Ensemble
from fastclf._trees.topology import Topology, check_topology
from fastclf._typing import MatrixLike
from fastclf.ensemble._boosting.model import BoostedTrees
from fastclf.ensemble._boosting.predictor import ScorePredictor
from fastclf.ensemble._boosting.stopping import as_decisions, as_labels, as_probabilities


class BoostedClassifier(TreeModel):
    _state = State(
        n_trees_per_iteration_=Size("scores", most=2**20),
        do_early_stopping_=FLAG,
        train_score_=Floats(None, inf=True, nan=True),
        validation_score_=Floats(None, inf=True, nan=True),
        _trees=Record(
            BoostedTrees,
            topology=Record(Topology, **dict.fromkeys(Topology._fields, DATA)),
            gains=Floats("splits", least=0),
            values=Floats("leaves"),
            covers=Floats("leaves", least=5e-324),
            baseline=Floats("scores"),
        ),
        _seed=integer(0),
    )
    _max_categories = 2**31 - 1
    _trees: BoostedTrees

    def _check_invariants(self) -> None:
        super()._check_invariants()
        trees, counts = self._trees, self._category_counts()
        counts[[each.column for each in self._scored]] = -1
        check_topology(trees.topology, counts)
        n_trees, n_splits = len(trees.topology.n_splits), len(trees.topology.threshold)
        expect(n_trees % len(trees.baseline) == 0, "each round has a tree for each score")
        lengths = len(trees.gains), len(trees.values)
        expect(lengths == (n_splits, n_splits + n_trees), "splits have gains, and leaves values")

    def _forget_categories(self) -> None:
        """Keep only those that the trees need."""
        self._derived = {}
        if self.is_categorical_.any():
            needed = needed_codes(self._trees.topology, self._scored, self._score_features())
            self._recode(self._keep_categories(needed))

    def _recode(self, new_codes: Mapping[int, Array]) -> None:
        """Follow a change of `categories_`. Added ones score NaN."""
        topology, counts = self._trees.topology, self._category_counts()
        topology = topology._replace(listed=relisted(topology, new_codes))
        self._trees = self._trees._replace(topology=topology)
        self._scored = [
            each.recoded(new_codes[each.column], counts[each.column], np.nan)
            for each in self._scored
        ]

    def _ensemble(self) -> Ensemble:
        return self._trees.ensemble(self.n_features_in_)

    def _predictor(self) -> ScorePredictor:
        self._check_fitted()
        if "predictor" not in self._derived:
            self._derived["predictor"] = ScorePredictor(self._trees, self._category_counts())
        return self._derived["predictor"]

    def _scores(self, X: MatrixLike) -> Array:
        return self._predictor().scores(self._tree_rows(X), self.n_jobs)

    def _staged_scores(self, X: MatrixLike) -> Iterator[Array]:
        return self._predictor().staged_scores(self._tree_rows(X), self.n_jobs)

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
        """The likeliest class of each row."""
        return as_labels(self._scores(X), self.classes_)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """Each class's probability, in the order of `classes_`."""
        return as_probabilities(self._scores(X), len(self.classes_), self.n_jobs)

    @blockwise
    def decision_function(self, X: MatrixLike) -> Array:
        """The log odds of the second of two classes, or a score for each of several."""
        return as_decisions(self._scores(X))

    def staged_predict(self, X: MatrixLike) -> Iterator[Array]:
        """`predict` after each round."""
        return (as_labels(scores, self.classes_) for scores in self._staged_scores(X))

    def staged_predict_proba(self, X: MatrixLike) -> Iterator[Array]:
        """`predict_proba` after each round."""
        stages = self._staged_scores(X)
        return (as_probabilities(scores, len(self.classes_), self.n_jobs) for scores in stages)

    def staged_decision_function(self, X: MatrixLike) -> Iterator[Array]:
        """`decision_function` after each round."""
        return (as_decisions(scores) for scores in self._staged_scores(X))

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        self._check_fitted()
        return self._trees.n_rounds

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gains of all splits."""
        self._check_fitted()
        gains = self._trees.gains / (self._trees.gains.max(initial=0) or 1)
        sums = np.bincount(self._trees.topology.split_features, gains, self.n_features_in_)
        return sums / (sums.sum() or 1)
