"""The arithmetic of each family's predictions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._export.categories import category_codes
from fastclf._export.graph import DOUBLE, ColumnRun, Graph, Tensor, refusal
from fastclf._export.trees import ensemble_output
from fastclf._gaussian.attributes import quiet_log
from fastclf._typing import Sparse
from fastclf.svm._kernels.platt import LEAST_PROBABILITY

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


class Answers(NamedTuple):
    """Matrices with a row for each row of X; with two classes, `scores` has one column."""

    codes: Tensor
    probabilities: Tensor | None = None
    scores: Tensor | None = None


def _dense(matrix: Array | Sparse) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def likeliest(graph: Graph, probabilities: Tensor) -> Answers:
    # Rounding keeps a tied vote tied, in whichever order the runtime adds.
    rounded = graph("Round", graph("Mul", probabilities, 2.0**40))
    return Answers(graph("ArgMax", rounded, axis=1), probabilities)


def _from_logits(graph: Graph, scores: Tensor, n_columns: int) -> Answers:
    logits = graph("Mul", scores, [0.0, 1.0]) if n_columns == 1 else scores
    return Answers(graph("ArgMax", logits, axis=1), graph("Softmax", logits, axis=1), scores)


def _from_likelihoods(graph: Graph, logs: Tensor) -> Answers:
    return Answers(graph("ArgMax", logs, axis=1), graph("Softmax", logs, axis=1))


def _linear(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    coef, loss = np.atleast_2d(_dense(model.coef_)), getattr(model, "loss", None)
    scores = graph.affine(X, coef.T, np.asarray(model.intercept_, np.float64))
    answers = _from_logits(graph, scores, len(coef))
    if not hasattr(model, "predict_proba"):
        return answers._replace(probabilities=None)
    if loss == "modified_huber":
        own = graph("Clip", graph("Div", graph("Add", scores, 1.0), 2.0), 0.0, 1.0)
        if len(coef) == 1:
            return answers._replace(probabilities=graph.with_complement(own))
        highest = graph("ReduceMax", scores, [1])
        leaders = graph("Where", graph("Equal", scores, highest), 1.0, 0.0)
        own = graph("Where", graph("Greater", highest, -1.0), own, leaders)
        return answers._replace(probabilities=graph.normalised(own, len(coef)))
    if len(coef) > 1 and (loss == "log_loss" or getattr(model, "_is_one_vs_rest", False)):
        # Normalised sigmoids, from their logarithms so that they cannot all underflow.
        small = graph("Exp", graph("Neg", graph("Abs", scores)))
        logs = graph("Sub", graph("Min", scores, 0.0), graph("Log", graph("Add", small, 1.0)))
        return answers._replace(probabilities=graph("Softmax", logs, axis=1))
    return answers


def _gaussian_bayes(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    if not (model.var_ > 0).all():
        raise refusal(model, "a variance is zero. Fit with var_smoothing above 0.")
    offsets = graph("Sub", graph("Unsqueeze", X, [1]), model.theta_)
    distances = graph(
        "ReduceSumSquare", graph("Div", offsets, np.sqrt(2 * model.var_)), [2], keepdims=0
    )
    constants = quiet_log(model.class_prior_) - 0.5 * np.log(model.var_).sum(axis=1)
    return _from_likelihoods(graph, graph("Sub", constants, distances))


def _finite(model: BaseEstimator, logs: Array) -> Array:
    if not np.isfinite(logs).all():
        raise refusal(model, "a feature has probability 0 or 1. Fit with alpha above 0.")
    return logs


def _multinomial_bayes(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    logs = _finite(model, model.feature_log_prob_)
    return _from_likelihoods(graph, graph.affine(X, logs.T, model.class_log_prior_))


def _complement_bayes(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    return _from_likelihoods(graph, graph("MatMul", X, _finite(model, model.feature_log_prob_).T))


def _bernoulli_bayes(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    present = _finite(model, model.feature_log_prob_)
    absent = _finite(model, quiet_log(-np.expm1(present)))
    if model.binarize is not None:
        X = graph("Cast", graph("Greater", X, float(model.binarize)), to=DOUBLE)
    constants = model.class_log_prior_ + absent.sum(axis=1)
    return _from_likelihoods(graph, graph.affine(X, (present - absent).T, constants))


def _categorical_bayes(graph: Graph, model: BaseEstimator, runs: Sequence[ColumnRun]) -> Answers:
    total: Tensor | Array = model.class_log_prior_
    for at, (logs, known) in enumerate(
        zip(model.feature_log_prob_, model.categories_, strict=True)
    ):
        known = np.arange(logs.shape[1]) if known is None else known
        codes = category_codes(graph, graph.column(runs, at), known)
        table = np.pad(_finite(model, logs).T, ((0, 2), (0, 0)))  # no evidence without a code
        total = graph("Add", total, graph("Gather", table, codes))
    return _from_likelihoods(graph, str(total))


def _quadratic(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    distances = []
    for mean, axes, variances in zip(model.means_, model.rotations_, model.scalings_, strict=True):
        whitened = graph("MatMul", graph("Sub", X, mean), axes / np.sqrt(2 * variances))
        distances.append(graph("ReduceSumSquare", whitened, [1]))
    constants = quiet_log(model.priors_) - [0.5 * np.log(each).sum() for each in model.scalings_]
    scores = graph("Sub", constants, graph.stack(distances))
    if len(constants) == 2:
        return _from_logits(graph, graph("MatMul", scores, [[-1.0], [1.0]]), 1)
    return _from_logits(graph, scores, len(constants))


def _network(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    for layer, (coef, intercept) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        X = graph.affine(graph(_ACTIVATIONS[model._activation], X) if layer else X, coef, intercept)
    return _from_logits(graph, X, len(intercept))._replace(scores=None)


def _pair_values(graph: Graph, model: BaseEstimator, X: Tensor, signs: Array) -> Tensor:
    """The SVM's decision value for each pair of classes, positive for the first."""
    name, gamma, coef0, degree = model._kernel
    if name == "precomputed":
        raise refusal(model, "its kernel is precomputed or a function.")
    vectors, dual = _dense(model.support_vectors_).astype(np.float64), _dense(model.dual_coef_)
    owners = np.repeat(np.arange(signs.shape[1]), model.n_support_)
    weights = np.zeros((len(vectors), len(signs)))
    for pair, (first, second) in enumerate(zip(signs.argmax(1), signs.argmin(1), strict=True)):
        weights[owners == first, pair] = dual[second - 1, owners == first]
        weights[owners == second, pair] = dual[first, owners == second]
    flip = -1 if len(signs) == 1 else 1  # the attributes of a binary model favour its second class
    weights, intercepts = flip * weights, flip * model.intercept_
    if name == "linear":
        return graph.affine(X, vectors.T @ weights, intercepts)
    if name == "rbf":
        centre = vectors.mean(axis=0)  # or a large offset would cancel the digits that matter
        X, vectors = graph("Sub", X, centre), vectors - centre
        mixed = graph.affine(X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        own = graph("Mul", graph("ReduceSumSquare", X, [1]), float(gamma))
        values = graph("Exp", graph("Sub", mixed, own))
    else:
        inner = graph.affine(X, gamma * vectors.T, float(coef0))
        values = graph("Pow", inner, float(degree)) if name == "poly" else graph("Tanh", inner)
    return graph.affine(values, weights, intercepts)


def _coupled(graph: Graph, first_wins: Tensor, signs: Array) -> Tensor:
    """Class probabilities from those of pairs, by the system of `svm._kernels.platt.couple`."""
    n_classes = signs.shape[1]
    # Pair (i, j) contributes the square of (1 - r) p[i] - r p[j].
    terms = graph(
        "Sub", 1.0 * (signs > 0), graph("Mul", graph("Unsqueeze", first_wins, [2]), abs(signs))
    )
    form = graph("MatMul", graph("Transpose", terms, perm=[0, 2, 1]), terms)
    system = graph("Add", graph("Pad", form, [0, 0, 0, 0, 0, 1]), 1.0)
    for at, unit in enumerate(np.eye(n_classes)):  # Gauss-Jordan; the matrix is positive definite
        row, column = (graph("Gather", system, [at], axis=axis) for axis in (1, 2))
        row = graph("Div", row, graph("Gather", row, [at], axis=2))
        system = graph("Sub", system, graph("Mul", graph("Sub", column, unit[:, None]), row))
    return graph.normalised(
        graph("Max", graph("Gather", system, n_classes, axis=2), 0.0), n_classes
    )


def _svc(graph: Graph, model: BaseEstimator, X: Tensor) -> Answers:
    units = np.eye(len(model.classes_))
    first, second = np.triu_indices(len(units), 1)
    signs = units[first] - units[second]
    values = _pair_values(graph, model, X, signs)
    wins = graph("Cast", graph("Greater", values, 0.0), to=DOUBLE)
    votes = graph.affine(wins, signs, 1.0 * (signs < 0).sum(axis=0))
    sums = graph("MatMul", values, signs)
    ranks = graph(
        "Add", votes, graph("Div", sums, graph("Add", graph("Mul", graph("Abs", sums), 3.0), 3.0))
    )
    scores = values if model.decision_function_shape == "ovo" else ranks
    probabilities = None
    if hasattr(model, "predict_proba") and len(model.probA_):
        pairwise = graph("Sigmoid", graph("Sub", graph("Mul", values, -model.probA_), model.probB_))
        pairwise = graph("Clip", pairwise, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        probabilities = _coupled(graph, pairwise, signs)
    codes = graph("ArgMax", ranks if model.break_ties else votes, axis=1)
    return Answers(codes, probabilities, graph("Neg", values) if len(signs) == 1 else scores)


_ON_NUMBERS: dict[str | None, Callable[[Graph, BaseEstimator, Tensor], Answers]] = {
    "BernoulliNB": _bernoulli_bayes,
    "ComplementNB": _complement_bayes,
    "GaussianNB": _gaussian_bayes,
    "MLPClassifier": _network,
    "MultinomialNB": _multinomial_bayes,
    "QuadraticDiscriminantAnalysis": _quadratic,
    "SVC": _svc,
}


def classify(graph: Graph, model: BaseEstimator, runs: Sequence[ColumnRun]) -> Answers:
    """A new linear or tree model needs no entry: `coef_` or `_ensemble` says all."""
    name = stored.exported_name(type(model))
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](graph, model, graph.numbers(runs))
    if name == "CategoricalNB":
        return _categorical_bayes(graph, model, runs)
    if name and hasattr(model, "_ensemble"):
        output = ensemble_output(graph, model, runs)
        if not hasattr(model, "decision_function"):
            return likeliest(graph, output)
        return _from_logits(graph, output, len(model._ensemble().baseline))
    if name and hasattr(model, "coef_"):
        return _linear(graph, model, graph.numbers(runs))
    raise refusal(
        model,
        "to_onnx covers fastclf's linear models, naive Bayes, discriminants, MLP, SVC, trees,"
        " forests and boosting. Use fastclf.save for others.",
    )
