"""Standard errors of an unpenalised fit, from the inverse of its Fisher information."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from fastclf._compute import Array, blas
from fastclf._compute.softmax import PROBABILITIES, SCORES
from fastclf._compute.threads import raise_if_cancelled, thread_count
from fastclf._linear.dense import DenseObjective
from fastclf._linear.objective import LinearObjective
from fastclf._linear.samples import Model, Samples
from fastclf._linear.scores import apply_linear
from fastclf._optimize.quadratic import DenseQuadratic
from fastclf._typing import Label

MOST_PARAMETERS = 1000
_SINGULAR = 1e-11  # the least eigenvalue, as a share of the largest diagonal element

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
    reference: Label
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


def _largest_score(samples: Samples, model: Model) -> float:
    return abs(apply_linear(samples.X, *model, SCORES, samples.n_jobs)).max()


def _sparse_information(samples: Samples, model: Model) -> Array:
    """The lower half of the weighted rows' Fisher information."""
    n_outputs, width = len(model.coef), samples.X.shape[1] + 1
    fitted = apply_linear(samples.X, *model, PROBABILITIES, samples.n_jobs)[:, -n_outputs:]
    design = sparse.hstack([samples.X.to_matrix(), np.ones((len(fitted), 1))], "csr", np.float64)
    hessian = np.zeros((n_outputs, width, n_outputs, width))
    for high, low in zip(*np.tril_indices(n_outputs), strict=True):
        factors = samples.row_weights() * fitted[:, high] * ((high == low) - fitted[:, low])
        hessian[high, :, low] = (design.T @ (sparse.diags_array(factors) @ design)).toarray()
        raise_if_cancelled()
    return hessian.reshape(n_outputs * width, -1)


def _expand(objective: LinearObjective, theta: Array) -> DenseQuadratic:
    """With the gradient as outputs x terms, and the Hessian in the same order."""
    if isinstance(objective, DenseObjective):
        return objective.expand(theta, is_exact=True)
    model = objective.to_recoded(objective.by_output(theta))
    lower = objective.samples.reduce(_sparse_information, model)
    loss, gradient = objective.evaluate(theta)
    return DenseQuadratic(theta, loss, objective.by_output(gradient), lower)


def _inverse_root(lower: Array, diagonal: Array, least: float, n_threads: int) -> Array | None:
    """R with R'R the inverse of a Hessian; None if that is singular next to `diagonal`."""
    if not (diagonal > 0).all():
        return None
    scales = diagonal**-0.5
    scaled = lower * scales * scales[:, None]
    factor, n_good = blas.cholesky(scaled, n_threads)
    if n_good < len(lower):
        return None
    root = blas.invert_lower(factor, n_threads)
    return root * scales if blas.dot(root, root) * least * scaled.diagonal().max() < 1 else None


def standard_errors(objective: LinearObjective, model: Model) -> Array | str:
    """For each class but the first, its terms' errors, intercept last; or a key of `OBSTACLES`."""
    n_outputs, width = len(model.coef), model.coef.shape[1] + 1
    if n_outputs * width > MOST_PARAMETERS:
        return "large"
    if objective.recoding.kept is not None:
        return "collinear"
    n_terms = width - (not objective.intercept_scale)
    n_threads = thread_count(objective.samples.n_jobs)
    free = np.arange(n_outputs * width).reshape(n_outputs, width)[n_outputs > 1 :, :n_terms]
    chosen = np.ix_(free.ravel(), free.ravel())
    found = _expand(objective, objective.from_model(model))
    # Dense columns are standardised already. For sparse ones, equal odds in all rows give a scale.
    plain = None if isinstance(objective, DenseObjective) else _expand(objective, objective.zeros())
    diagonal = np.ones(free.size) if plain is None else plain.hessian[chosen].diagonal()
    root = _inverse_root(found.hessian[chosen], diagonal, _SINGULAR, n_threads)
    if root is None or found.value < 1e-9:
        plain = plain or _expand(objective, objective.zeros())
        root = _inverse_root(plain.hessian[chosen], diagonal, 100 * _SINGULAR, n_threads)
        return "collinear" if root is None else "separated"
    gradient, step = found.gradient.ravel()[free.ravel()], objective.zeros()
    whitened = blas.matmul(root, gradient)
    newton_step = blas.matmul(whitened, root).reshape(free.shape)
    objective.by_output(step)[n_outputs > 1 :, :n_terms] = newton_step
    # Where the likelihood has no maximum, a Newton step from any point changes some row's log
    # odds by one or more; near a maximum it changes next to nothing.
    change = objective.to_recoded(objective.by_output(step))
    if objective.samples.reduce(_largest_score, change, combine=max) > 0.4:
        return "separated" if blas.dot(whitened, whitened) < 1e-5 else "unconverged"
    errors, directions = np.empty((len(free), width)), np.zeros((len(root), width))
    for output in range(len(free)):
        directions[:, :n_terms] = root[:, output * n_terms :][:, :n_terms]
        changes = objective.recoding.decode(objective.to_recoded(directions))
        errors[output] = np.hypot.reduce(np.column_stack(changes), axis=0)
    return errors[:, :n_terms] / np.sqrt(objective.samples.total_weight)
