"""One member per class."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastclf._compute import Array
from fastclf._compute.softmax import RULED_OUT
from fastclf._estimator.base import fitting
from fastclf._estimator.indexing import Data
from fastclf._estimator.labels import as_array, decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import FLAG
from fastclf._estimator.state import State
from fastclf._typing import Sparse
from fastclf._warnings import warn
from fastclf.multiclass._members import AgainstRest, ConstantClassifier, count_rows, score_of
from fastclf.multiclass._wrapper import Wrapper, members_have


def _as_multilabel(y: Data) -> Sparse | None:
    """y as a sparse matrix of marks if it has several columns, else None."""
    table = y if sparse.issparse(y) else as_array(y)
    if table.ndim != 2 or table.shape[1] < 2:
        return None
    if table.dtype.kind in "biuf":
        marks = sparse.csc_array(table.astype(np.float64))
        if np.isin(marks.data, (0, 1)).all():
            return marks
    raise ValueError(
        "Multioutput target data is not supported: y with several columns must hold only 0 and 1,"
        " a column for each label. sklearn.preprocessing.MultiLabelBinarizer makes one."
    )


class OneVsRestClassifier(Wrapper):
    """Fit a binary model for each class against all others; the highest score wins.

    Parameters
    ----------
    estimator : estimator
        Cloned for each class. Its score is `decision_function`, or else the probability of the
        class, or else its prediction.
    n_jobs : int, optional
        How many members are fitted at once; by default one per core, each on one thread.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        One per class, which it knows as 1; for two classes, only that of the second.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    multilabel_ : bool
        Whether y was a matrix of 0 and 1. Each column is then decided by itself.
    label_binarizer_ : sklearn.preprocessing.LabelBinarizer
        Turns labels into the members' targets.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had names.
    """

    _state = State(multilabel_=FLAG, _sparse_target=FLAG)
    multilabel_: bool

    @fitting
    def fit(self, X: Data, y: Data, **fit_params: Data) -> Self:
        """Fit the members, passing each `fit_params`, such as `sample_weight`."""
        target = _as_multilabel(y)
        is_multilabel = target is not None
        if target is not None:
            self._forget_fit()
            X = self._read_input(X, reset=True)
            if target.shape[0] != count_rows(X):
                raise ValueError(
                    f"X and y have inconsistent numbers of samples: [{count_rows(X)},"
                    f" {target.shape[0]}]; give one row of marks per row."
                )
            self.classes_ = np.arange(target.shape[1])
        else:
            X, target = self._start_fit(X, y)
        self.multilabel_, self._sparse_target = is_multilabel, sparse.issparse(y)
        self._fit_members(self._questions(), X, target, fit_params)
        for (code,), member in zip(self._questions(), self.estimators_, strict=True):
            if isinstance(member, ConstantClassifier) and (is_multilabel or self.n_classes_ == 1):
                label = f"{'' if member.answer_ else 'not '}{self.classes_[code]}"
                warn(f"Label {label} is present in all training examples.")
        return self

    @available_if(members_have("partial_fit"))
    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, **partial_fit_params: Data
    ) -> Self:
        """Go on fitting every member on a batch; the first call names all `classes`."""
        if self.__dict__.setdefault("multilabel_", False):
            raise ValueError("partial_fit cannot continue a multilabel fit; use fit.")
        X, codes = self._start_partial_fit(X, y, classes)
        self._sparse_target = False
        self._fit_members(self._questions(), X, codes, partial_fit_params, "partial_fit")
        return self

    def _questions(self) -> list[AgainstRest]:
        first = int(self.n_classes_ == 2 and not self.multilabel_)
        return [AgainstRest(code) for code in range(first, self.n_classes_)]

    def _ranked(self, scores: list[Array]) -> Array:
        """Classes by rows. One whose rows all weigh nothing loses to every other."""
        table = np.array(scores)
        if len(table) > 1 and not self.multilabel_:
            for row, member in zip(table, self.estimators_, strict=True):
                if isinstance(member, ConstantClassifier) and not member.answer_:
                    row[:] = RULED_OUT
        return table

    @blockwise
    def predict(self, X: Data) -> Array | Sparse:
        """The class that scores highest, the first of equals; or a multilabel matrix."""
        X = self._read_query(X)
        if self.multilabel_ or self.n_classes_ == 2:
            marks = np.array([np.greater(*score_of(m, X)) for m in self.estimators_], np.int64)
            if not self.multilabel_:
                return decode_labels(self.classes_, marks[0])
            return sparse.csr_array(marks.T) if self._sparse_target else marks.T
        scores = self._ranked([score_of(member, X)[0] for member in self.estimators_])
        if np.isnan(scores.max()):
            row = np.isnan(scores).any(axis=0).argmax()
            raise ValueError(f"A member scores row {row} as NaN; check that row, and the members.")
        return decode_labels(self.classes_, scores.argmax(axis=0))

    @available_if(members_have("predict_proba"))
    @blockwise
    def predict_proba(self, X: Data) -> Array:
        """Each member's probability of its class, scaled to sum to one unless multilabel.

        If every member rules out its class, all are taken as equally likely.
        """
        X = self._read_query(X)
        proba = np.array([member.predict_proba(X)[:, 1] for member in self.estimators_], float).T
        if self.multilabel_:
            return proba
        if self.n_classes_ == 2:
            return np.hstack((1 - proba, proba))
        proba[~proba.any(axis=1)] = 1
        return proba / proba.sum(axis=1, keepdims=True)

    @available_if(members_have("decision_function"))
    @blockwise
    def decision_function(self, X: Data) -> Array:
        """Each member's decision value, a column per class; a vector if there is one member."""
        X = self._read_query(X)
        scores = self._ranked([member.decision_function(X).ravel() for member in self.estimators_])
        return scores[0] if len(scores) == 1 else scores.T

    @property
    def label_binarizer_(self) -> LabelBinarizer:
        target = np.ones((1, self.n_classes_), int) if self.multilabel_ else self.classes_
        binarizer = LabelBinarizer(sparse_output=True)
        return binarizer.fit(sparse.csr_array(target) if self._sparse_target else target)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._check_members(len(self._questions()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
