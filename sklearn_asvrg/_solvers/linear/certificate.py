"""A lower bound on the least objective, from the dual. Every stage proves its gap here.

Take any margins t for the rows, whose residuals u = s l'(t) sum to 0 along every free column, such
as a free intercept. For any convex loss l and penalty R,

    f* >= H + min_w [R(w) + u'X w],    H = sum_i s_i [l(t_i) - t_i l'(t_i)].

H is the entropy of u. It is computed as the loss at the workers' margins z, less u'z, less the
divergence sum_i s_i [l(z_i) - l(t_i) - l'(t_i) (z_i - t_i)]. For one ridge the gap is that
divergence plus ||r||^2 / (2 ridge), where r = ridge w + X'u is the residual.

For t = z the residual is the gradient, and on unscaled columns the gap is loose by many orders. So
u moves along its tangent by an exact Newton step on some columns, which removes their part of r. On
all the columns that gives the Newton decrement. A poor step can make the bound loose, but never
wrong, as X'u is computed from X.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._model.penalty import NO_CURVATURE, Penalty
from .curvature.blocks import BlockNewton
from .curvature.hessian import ColumnMoments, Hessian

# An entry of X'u is exact to this fraction of its terms' sizes. The bound is that of an X whose
# values differ by so much, which is their last few bits.
ROUNDING = 2.0**-48
# The sum of u counts as 0 below this fraction of the rows' curvature, or of its terms' sizes if
# those are larger. The bound errs by that sum times the intercept's distance from its optimum.
BALANCE = 2.0**-40
# However small the terms are, it must be below this fraction of them.
BALANCE_OF_TERMS = 2.0**-26
# Refinement goes on while each round divides the block's error by this.
LEAST_GAIN = 4
# The block's error is negligible below this fraction of the gap.
NEGLIGIBLE = 0.1


@dataclass
class Certificate:
    bound: float
    residual: np.ndarray  # r, beyond its rounding
    products: np.ndarray  # X'u, unless the penalty is smooth
    rounds: int


def certify(
    hessian: Hessian,
    point: np.ndarray,
    loss: float,
    block: BlockNewton,
    slopes: np.ndarray,
    noise: np.ndarray | None,
    allowed: float,
    continues: bool = False,
) -> Certificate:
    """Try for an `allowed` gap at `point`, by Newton's step on a block.

    The workers' margins need not be the point's. There the loss is `loss`, and the objective has
    `slopes` in the block's rows. If it `continues`, u starts from the last `dual_point`.
    """
    penalty, take, columns = hessian.penalty, hessian.columns.take, block.rows[:-1]
    point, moved = point.reshape(-1, hessian.n_outputs), np.zeros_like(slopes)
    curvatures = np.maximum(penalty.of_columns(penalty.l2, columns), NO_CURVATURE)
    total_curvature = block.totals.max()
    bound, error, rounds = 0.0, np.inf, 0
    while True:  # Iterative refinement of Newton's equations.
        step = block.solve(-slopes)
        moved += step
        dual = hessian.objective.dual_point(columns, step, continues or rounds > 0)
        hessian.passes += 2 if len(columns) else 1
        rounds += 1
        slopes = take(dual.products, block.rows) + penalty.block_gradient(point, columns, moved)
        entropy = loss - dual.along_margins - dual.divergence
        found = penalty.dual_bound(entropy, dual.products, point, noise)

        imbalance = _imbalance(dual.products, penalty)
        is_balanced = balances(dual.products, penalty, total_curvature, loss + dual.divergence)
        if is_balanced:
            bound = max(bound, found.bound)
        # Refinement removes only the block's own part of the excess.
        own_excess = (take(found.residual, columns) ** 2 / curvatures).sum() / 2
        is_final = is_balanced and own_excess <= NEGLIGIBLE * max(found.excess, allowed)
        error_before, error = error, own_excess + imbalance**2 / (total_curvature or 1)
        if is_final or not LEAST_GAIN * error < error_before:
            break
    if is_balanced or not len(columns) or not dual.divergence + found.excess <= allowed:
        return Certificate(bound, found.residual, dual.products, rounds)
    # Only the balance is in the way. The columns' steps round it, and the intercept's does not.
    intercept = hessian.newton(columns[:0], None)
    last = certify(hessian, point, loss, intercept, slopes[-1:], noise, allowed, continues=True)
    return replace(last, bound=max(bound, last.bound), rounds=rounds + last.rounds)


def _imbalance(products: np.ndarray, penalty: Penalty) -> float:
    """Return by how much the residuals fail to sum to 0, if a free intercept needs them to."""
    return abs(products[-1]).max() if penalty.intercept_l2 == 0 else 0


def balances(products: np.ndarray, penalty: Penalty, total_curvature: float, loss: float) -> bool:
    """Whether the residuals' imbalance is within the rounding of their sum."""
    size = _size_of_terms(total_curvature, loss)
    allowed = min(BALANCE * max(total_curvature, size), BALANCE_OF_TERMS * size)
    return _imbalance(products, penalty) <= allowed


def rounding_in_products(moments: ColumnMoments, loss: float) -> np.ndarray:
    """Of each column's X'u."""
    squares = moments.variances[:-1] + moments.totals * moments.means[:-1] ** 2
    return ROUNDING * _size_of_terms(squares, loss).max(axis=1)


def _size_of_terms(squares: Any, loss: float) -> Any:
    """Return about sum(|u x|), for residuals u with curvatures d, where `squares` is sum(d x^2).

    By Cauchy and Schwarz, sum(|u x|)^2 <= sum(u^2 / d) sum(d x^2). The first sum is taken to be
    twice the `loss`, as it is for a quadratic. So all that follows from it goes with y's units.
    """
    return max(2 * loss, 0) ** 0.5 * squares**0.5
