"""A lower bound on the logistic objective's minimum, from the dual.

Take any probabilities q for the rows, whose weighted residuals u = s (q - y) sum to 0 for each
class if there is an intercept. With p the model's probabilities, the duality gap is

    sum_i s_i KL(q_i || p_i) + ||r||^2 / (2 ridge),    r = ridge W + X'u.

For q = p, r is the gradient, and on unscaled columns the gap is loose by many orders. So q is p
moved along its tangent by an exact Newton step on some columns, which removes their part of r.
On all the columns that gives the Newton decrement. A poor step can make the bound loose, but never
wrong, as r is computed from X.
"""

from dataclasses import dataclass

import numpy as np

from ...._data.moments import ColumnMoments
from .blocks import CoupledBlock, Hessian

# An entry of r counts as 0 up to this fraction of its terms' sizes, which is the product's own
# rounding. The bound is then that of an X whose values differ in their last few bits.
ROUNDING = 2.0**-48
# The same for the classes' sums of u, on which the bound depends far less.
BALANCE = 2.0**-40


@dataclass
class Certificate:
    bound: float
    residual: np.ndarray  # r, beyond its rounding
    block: CoupledBlock
    rounds: int


def certify(
    hessian: Hessian,
    point: np.ndarray,
    value: float,
    columns: np.ndarray,
    slopes: np.ndarray,
    moments: ColumnMoments | None,
    target: float,
) -> Certificate:
    """Try for a gap of `target` by a step on `columns`, given the objective's `value` at the
    workers' margins, and its `slopes` in those columns and the intercept.

    Without `moments` there are no columns, and no allowance for rounding.
    """
    ridges, block = hessian.penalty.ridges_of(columns)[:, None], hessian.block(columns, moments)
    noise = rounding_in_products(moments) if moments else None
    point, moved = point.reshape(-1, hessian.n_outputs), np.zeros_like(slopes)
    take = hessian.columns.take
    start, bound, error, rounds = take(point, block.rows), 0.0, np.inf, 0
    while True:  # Iterative refinement of Newton's equations, r + ridge * step = 0.
        moved += (step := block.solve(-slopes))
        dual = hessian.objective.dual_point(columns, step, rounds > 0)
        hessian.passes, rounds = hessian.passes + 1 + bool(len(columns)), rounds + 1
        residual, balance = dual.products[:-1], dual.products[-1]
        slopes = take(dual.products, block.rows) + np.vstack([ridges, 0]) * (start + moved)
        excess, along_weights = hessian.penalty.fenchel_gap(residual, point[:-1], noise)
        # u'(X W + b) less u' times the workers' margins, which need not be the point's.
        drift = along_weights + balance @ start[-1] - dual.along_margins
        imbalance, total = abs(balance).max() * hessian.fit_intercept, block.totals.max()
        if balanced := imbalance <= BALANCE * total:
            bound = max(bound, value + drift - dual.divergence - excess)
        own_excess = (take(residual, columns) ** 2 / ridges).sum() / 2
        before, error = error, own_excess + imbalance**2 / (total or 1)
        # Refinement removes the block's own part alone.
        is_final = balanced and (own_excess < excess / 10 or own_excess <= target / 10)
        if is_final or not error < before / 4:
            return Certificate(bound, residual, block, rounds)


def rounding_in_products(moments: ColumnMoments) -> np.ndarray:
    """Of each column's X'u. By Cauchy and Schwarz the root is at least sum(curvature * |x|)."""
    squares = moments.variances[:-1] + moments.totals * moments.means[:-1] ** 2
    return ROUNDING * np.sqrt(moments.totals * squares).max(axis=1)
