"""A table of a fitted model's coefficients, with their standard errors.

Let H be the loss's Hessian, R the ridge's, and M the sum of the rows' squared scores. The
coefficients' covariance is

    dispersion * (H + R)^-1,    or by White's sandwich (1980),    (H + R)^-1 M (H + R)^-1.

The first takes the expected H, as Fisher's scoring does, and the second the observed one. The
dispersion is Pearson's statistic over the rows' weight less the trace of (H + R)^-1 H.

All matrices are indexed by (contrast, column) with each intercept last. A softmax has a contrast
for each direction in which its classes sum to 0, and any other loss has one.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert, lapack, solve_triangular
from scipy.special import ndtr, ndtri, softmax
from sklearn.utils.validation import check_is_fitted

from .._engines.communicator import communicator_of
from .._estimator.shards import Shard
from .._objectives.linear import LinearObjective
from .._runtime.memory import memory_limit
from .._runtime.threads import serial_blas
from ._problem import Task, build_objective, open_task
from ._responses import Amount, Labels, Response, mean_at

CONFIDENCE = 0.95
# The most matrices of the Hessian's size that are held at once.
N_MATRICES = 8
# A column depends on the others if they leave less than this fraction of its curvature.
LEAST_PIVOT = 1e-11
# A coefficient takes part in such a dependence if it has over this fraction of the largest part.
LEAST_PART = 1e-5


class Information(NamedTuple):
    """Sums over the rows."""

    hessian: np.ndarray
    scores: Any  # M, or 0 unless it is wanted
    pearson: float


def summary_of(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, robust: bool) -> Any:
    import pandas

    check_is_fitted(model, "coef_")
    C, l1_ratio = model._fitted_penalty()
    if l1_ratio and np.isfinite(C):
        raise ValueError(
            f"summary has no standard errors under an L1 penalty, and l1_ratio is {l1_ratio:g}. "
            "Fit the chosen columns again with l1_ratio=0, on other rows if you can."
        )
    model = copy(model)  # To open the rows sets what they say of X and y.
    _check_size(
        np.size(model.intercept_) if getattr(model, "_shares_a_softmax", False) else 1, model
    )
    with (
        communicator_of(model.engine).together(),
        serial_blas(),
        open_task(model, X, y, sample_weight, offset, reset=False) as task,
    ):
        model._learn_targets(task.targets, continues=True)
        coefficients = model._model(task.targets.width)
        is_solved = _solved_columns(model, task, coefficients)
        ridges = np.append(np.broadcast_to(task.terms.factors / C, len(coefficients) - 1), 0)
        origin = _origin(task) * model.fit_intercept
        robust = robust or getattr(model, "_one_against_rest", False)
        errors = np.full(coefficients.shape, np.nan)
        for response in task.responses:
            parts = task.rows.gather(
                _measure, response, response.part(coefficients), origin, robust
            )
            information = Information._make(map(sum, zip(*parts, strict=True)))
            variances = _variances(information, response, ridges, is_solved, origin, robust)
            errors[:, response.outputs] = np.sqrt(variances)

    rows = np.arange(-1 if model.fit_intercept else 0, len(coefficients) - 1)
    index = pandas.Index(np.append(model.encoded_feature_names_, "intercept")[rows])
    if (width := task.targets.width) > 1:
        outputs = task.targets.classes if isinstance(task.targets, Labels) else range(width)
        index = pandas.MultiIndex.from_product([outputs, index])
    return pandas.DataFrame(_table(coefficients[rows].T.ravel(), errors[rows].T.ravel()), index)


def _check_size(n_outputs: int, model: Any) -> None:
    size = n_outputs * (model._n_encoded + 1)
    if (n_bytes := N_MATRICES * 8 * size**2) > memory_limit():
        raise ValueError(
            f"summary needs the whole Hessian, which for {size:,} weights is too large to hold: "
            f"it would take {n_bytes / 2**30:,.0f} GiB of memory."
        )


def _solved_columns(model: Any, task: Task, coefficients: np.ndarray) -> np.ndarray:
    """Mark the rows of `coefficients` that the fit was free to choose."""
    terms, weights = task.terms, coefficients[:-1].T
    is_open = np.broadcast_to(terms.lower < terms.upper, weights.shape[1])
    is_active = is_open & ((weights <= terms.lower) | (weights >= terms.upper)).any(axis=0)
    if is_active.any():
        raise ValueError(
            "summary has no standard errors under active bounds, and the weights of "
            f"{model.encoded_feature_names_[is_active][:5].tolist()} rest on theirs."
        )
    return np.append(is_open, model.fit_intercept)


def _origin(task: Task) -> np.ndarray:
    """Return the means of the columns that every row stores, so that their squares keep digits."""
    counts, sums = np.sum(task.rows.gather(_column_sums, task.responses[0]), axis=0)
    return np.where(counts[:-1] == counts[-1], sums[:-1] / sums[-1], 0)


def _contrasts(n_outputs: int) -> np.ndarray:
    """Return orthonormal rows, each with an entry for each output."""
    return helmert(n_outputs) if n_outputs > 1 else np.ones((1, 1))


def _variances(
    information: Information,
    response: Response,
    ridges: np.ndarray,
    is_solved: np.ndarray,
    origin: np.ndarray,
    robust: bool,
) -> np.ndarray:
    """Return an array of shape (n_encoded + 1, n_outputs), with NaN for what is not identified."""
    contrasts, hessian = _contrasts(response.n_outputs), information.hessian
    n_contrasts, size = len(contrasts), len(ridges)
    penalised = hessian + np.diag(np.tile(ridges, n_contrasts))
    inverse, null_space = _inverse(penalised, np.tile(is_solved, n_contrasts))
    if robust:
        covariance = inverse @ information.scores @ inverse
    else:
        covariance = _dispersion(information, response, np.vdot(inverse, hessian)) * inverse

    def by_output(vectors: np.ndarray) -> np.ndarray:
        """From columns over (contrast, centred column) to an array by (output, column, vector)."""
        mapped = np.tensordot(contrasts.T, vectors.reshape(n_contrasts, size, -1), 1)
        mapped[:, -1] -= origin @ mapped[:, :-1]
        return mapped

    both_sides = by_output(by_output(covariance).reshape(-1, len(covariance)).T)
    variances = both_sides.reshape(2 * (response.n_outputs * size,)).diagonal().reshape(-1, size)
    is_unknown = np.broadcast_to(~is_solved, variances.shape).copy()
    if null_space.size:
        # The parts of a dependence are compared by how far each alone would move the margins.
        curvatures = penalised.diagonal().reshape(n_contrasts, size).sum(axis=0)
        lengths = np.sqrt(curvatures + np.append(origin, 0) ** 2 * curvatures[-1])
        parts = abs(by_output(null_space))
        moves = parts * np.sqrt(curvatures)[:, np.newaxis]
        largest = moves.max(axis=(0, 1)) + LEAST_PART * (parts * lengths[:, None]).max(axis=(0, 1))
        is_unknown |= (moves > LEAST_PART * largest).any(axis=2)
        is_unknown |= curvatures <= LEAST_PIVOT**2 * lengths**2  # a constant column
    return np.where(is_unknown, np.nan, variances.clip(min=0)).T


def _inverse(matrix: np.ndarray, is_solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a generalised inverse among the solved entries, and columns that span the null space.

    Any generalised inverse gives the same variance to whatever is identified (Rao, 1962).
    """
    solved = np.flatnonzero(is_solved)
    scales = np.sqrt(matrix.diagonal()[solved])
    scales[scales == 0] = 1
    correlations = matrix[np.ix_(solved, solved)] / scales / scales[:, np.newaxis]
    factor, pivots, rank, _ = lapack.dpstrf(correlations, LEAST_PIVOT)
    order, scales = solved[pivots - 1], scales[pivots - 1]
    root = solve_triangular(factor[:rank, :rank], np.eye(rank)) / scales[:rank, np.newaxis]
    inverse = np.zeros_like(matrix)
    inverse[np.ix_(order[:rank], order[:rank])] = root @ root.T
    null_space = np.zeros((len(matrix), len(solved) - rank))
    null_space[order[:rank]] = -root @ factor[:rank, rank:]
    null_space[order[rank:]] = np.diag(1 / scales[rank:])
    return inverse, null_space


def _dispersion(information: Information, response: Response, n_fitted: float) -> float:
    """The likelihoods of classes and of Poisson's counts fix it at 1."""
    if not isinstance(response, Amount) or response.power == 1:
        return 1.0
    if (freedom := response.weight - n_fitted) < 0.5:
        raise ValueError(
            f"summary cannot estimate the dispersion: the rows' weights sum to "
            f"{response.weight:g}, and the model has {n_fitted:.3g} degrees of freedom. Weights "
            "count as numbers of rows."
        )
    return information.pearson / freedom


@np.errstate(divide="ignore", invalid="ignore")  # A perfect fit has errors of 0.
def _table(coefficients: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
    z, reach = coefficients / errors, ndtri((1 + CONFIDENCE) / 2) * errors
    return {
        "coef": coefficients,
        "std_err": errors,
        "z": z,
        "p_value": 2 * ndtr(-abs(z)),
        "lower": coefficients - reach,
        "upper": coefficients + reach,
    }


# The rest runs on each worker.


def _column_sums(shard: Shard, response: Response) -> np.ndarray:
    """Return how many rows store each column, and its weighted sum, with the intercept last."""
    matrix = build_objective(shard, response).matrix
    matrix.transposed_product(
        shard.weights[np.newaxis], sums := np.empty((matrix.n_columns + 1, 1))
    )
    return np.array([matrix.held_counts.whole(), sums[:, 0]])


def _measure(
    shard: Shard, response: Response, point: np.ndarray, origin: np.ndarray, robust: bool
) -> Information:
    objective = build_objective(shard, response, np.ones(len(shard.weights)))
    objective.move_to(point)
    rows, weights, contrasts = (
        objective.rows,
        response.row_weights(shard),
        _contrasts(response.n_outputs),
    )
    slopes = contrasts @ rows.residuals
    curvatures = rows.second_derivatives()[0]
    if isinstance(response, Amount) and not robust:
        curvatures = mean_at(response.power, rows.margins[0]) ** (2 - response.power)
        if not response.power:
            curvatures = np.ones(len(weights))
    probabilities = softmax(rows.margins, axis=0) if len(weights) else rows.margins

    def curvature(a: int, b: int) -> np.ndarray:
        if response.n_outputs == 1:
            return weights * curvatures
        first, second = contrasts[[a, b]]
        means = (first @ probabilities) * (second @ probabilities)
        return weights * ((first * second) @ probabilities - means)

    hessian = _blocks(objective, origin, len(contrasts), curvature)
    if robust:
        scores = _blocks(
            objective, origin, len(slopes), lambda a, b: weights * slopes[a] * slopes[b]
        )
        return Information(hessian, scores, 0.0)
    squares = np.divide(slopes[0] ** 2, curvatures, np.zeros(len(weights)), where=curvatures > 0)
    return Information(hessian, 0.0, weights @ squares)


def _blocks(objective: LinearObjective, origin: np.ndarray, count: int, factors_of: Any) -> Any:
    """Return the symmetric matrix whose block (a, b) is X' diag(factors_of(a, b)) X."""
    size = len(origin) + 1
    blocks = np.zeros((count, size, count, size))
    for a, b in zip(*np.tril_indices(count), strict=True):
        factors = factors_of(a, b)
        # The kernel takes the factors' roots, so each sign has its own sum.
        for sign in (1, -1) if a != b else (1,):
            own = np.maximum(sign * factors, 0)[np.newaxis]
            lower = objective.matrix.gram(own, np.zeros(1), np.arange(size - 1), origin)[0]
            blocks[a, :, b] += sign * (np.tril(lower) + np.tril(lower, -1).T)
        blocks[b, :, a] = blocks[a, :, b]
    return blocks.reshape(count * size, -1)
