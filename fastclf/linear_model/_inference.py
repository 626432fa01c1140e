"""Standard errors of an unpenalised fit, from the inverse of its Fisher information."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from fastclf._compute import Array
from fastclf._compute.blas import single_blas_thread
from fastclf._compute.threads import raise_if_cancelled
from fastclf._linear.scores import linear_proba, linear_scores
from fastclf.linear_model._kernels import moments
from fastclf.linear_model._kernels.moments import INVERSE, MEAN
from fastclf.linear_model._passes import PanelPass, StandardisedPass
from fastclf.linear_model._problem import Problem

MOST_PARAMETERS = 1000
_SINGULAR = 1e-11  # the least eigenvalue, as a share of the largest

# Why a fit has no standard errors. Fitted models store the keys.
OBSTACLES = {
    "penalised": "Standard errors and p-values hold for unpenalised fits only; fit with C=np.inf.",
    "descent": "Gradient descent stops short of the optimum that standard errors assume; fit with"
    " the default solver.",
    "unconverged": "The fit did not converge, so it has no standard errors; raise max_iter or"
    " lower tol.",
    "large": f"Standard errors are computed for up to {MOST_PARAMETERS:,} parameters; fit fewer"
    " columns.",
    "collinear": "Columns of X are constant or collinear, so their coefficients are not"
    " determined; drop the redundant ones, such as one level of each one-hot group.",
    "separated": "The classes are perfectly separated, in all rows or in some, so the likelihood"
    " has no maximum and some coefficients are really infinite. Drop the columns that give the"
    " class away, or fit with a penalty (a finite C).",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Wald statistics of a fit. Print it, or pass `to_dict()` to a data frame's constructor.

    Every array has one entry for each term and each class but the first, with which it is
    compared.

    Attributes
    ----------
    label, term : ndarray
        The class, and the column's name or "intercept".
    coef, std_error, z, p_value : ndarray
        The log odds ratio, its standard error, their quotient and its two-sided p-value.
    lower, upper : ndarray
        The confidence interval of `coef`.
    reference : object
        The first class.
    confidence : float
        The level of the intervals.
    """

    label: Array
    term: Array
    coef: Array
    std_error: Array
    z: Array
    p_value: Array
    lower: Array
    upper: Array
    reference: Any
    confidence: float

    def to_dict(self) -> dict[str, Array]:
        """The table's columns by name."""
        return {name: cells for name, cells in vars(self).items() if isinstance(cells, np.ndarray)}

    def __repr__(self) -> str:
        columns = []
        for name, cells in self.to_dict().items():
            is_text = name in ("label", "term")
            texts = [name, *(str(cell) if is_text else f"{cell:.4g}" for cell in cells)]
            width = max(map(len, texts))
            columns.append([text.ljust(width) if is_text else text.rjust(width) for text in texts])
        title = f"Log odds against {self.reference!r}, with {100 * self.confidence:g}% intervals"
        return "\n".join([title, *map("  ".join, zip(*columns, strict=True))])


def summarise(
    classes: Array, terms: list[str], estimates: Array, errors: Array, confidence: float
) -> Summary:
    coef, errors = estimates.ravel(), errors.flatten()
    z, margin = coef / errors, -special.ndtri((1 - confidence) / 2) * errors
    names = np.repeat(classes[1:], len(terms)), np.array(terms * (len(classes) - 1), object)
    statistics = coef, errors, z, 2 * special.ndtr(-abs(z)), coef - margin, coef + margin
    return Summary(*names, *statistics, classes.tolist()[0], confidence)


def _over_rows(function: Any, problem: Problem, theta: Array) -> Array:
    n_features = problem.shape[1] - 1
    coef, intercept = np.empty((len(theta), n_features)), np.empty(len(theta))
    moments.to_model(theta, problem.scaling, (n_features, 1), coef, intercept)
    return function(problem.rows.X, coef, intercept, problem.rows.n_threads)


def _sparse_hessian(problem: Problem, theta: Array) -> Array:
    rows, (n_outputs, width), scaling = problem.rows, problem.shape, problem.scaling
    chances = _over_rows(linear_proba, problem, theta)[:, -n_outputs:]
    design = sparse.hstack([rows.X, np.ones((len(chances), 1))], "csr", np.float64)
    change = np.diag(np.append(scaling[INVERSE, :-1], 1))
    change[:-1, -1] = -(scaling[MEAN] * scaling[INVERSE])[:-1]
    weights = rows.weights if len(rows.weights) else 1 / len(chances)
    hessian = np.empty((n_outputs, width, n_outputs, width))
    for high, low in zip(*np.tril_indices(n_outputs), strict=True):
        factors = weights * chances[:, high] * ((high == low) - chances[:, low])
        block = (design.T @ (sparse.diags_array(factors) @ design)).toarray()
        hessian[high, :, low] = hessian[low, :, high] = change @ block @ change.T
        raise_if_cancelled()
    return hessian.reshape(theta.size, theta.size)


def _expand(problem: Problem, theta: Array) -> tuple[float, Array, Array]:
    if problem.is_dense:
        return PanelPass(problem.rows, problem.scaling, True).expand(theta)
    loss, gradient = StandardisedPass(problem.rows, problem.scaling).evaluate(theta)
    return loss, gradient.ravel(), _sparse_hessian(problem, theta)


def standard_errors(problem: Problem, theta: Array, total_weight: float) -> Array | str:
    """For each class but the first, its terms' errors, intercept last; or a key of `OBSTACLES`."""
    if theta.size > MOST_PARAMETERS:
        return "large"
    n_outputs, width = theta.shape
    n_terms = width - (not problem.rows.has_intercept)
    free = np.arange(theta.size).reshape(theta.shape)[n_outputs > 1 :, :n_terms]
    chosen = np.ix_(free.ravel(), free.ravel())
    with single_blas_thread():
        loss, gradient, hessian = _expand(problem, theta)
        values, vectors = np.linalg.eigh(hessian[chosen])
        if values[0] <= _SINGULAR * values[-1] or loss < 1e-9:
            plain = np.linalg.eigvalsh(_expand(problem, np.zeros_like(theta))[2][chosen])
            return "collinear" if plain[0] <= 100 * _SINGULAR * plain[-1] else "separated"
        root = vectors / np.sqrt(values)
        step = np.zeros_like(theta)
        step.ravel()[free.ravel()] = root @ (gradient[free.ravel()] @ root)
    # Where the likelihood has no maximum, a Newton step from any point changes some row's log
    # odds by one or more; near a maximum it changes next to nothing.
    if abs(_over_rows(linear_scores, problem, step)).max() > 0.4:
        return "separated" if np.vdot(step, gradient) < 1e-5 else "unconverged"
    errors = np.empty((len(free), width))
    for output, block in enumerate(root.reshape(len(free), n_terms, -1)):
        directions = np.zeros((len(root), width))
        directions[:, :n_terms] = block.T
        errors[output] = np.hypot.reduce(np.column_stack(problem.to_model(directions)), axis=0)
    return errors[:, :n_terms] / np.sqrt(total_weight)
