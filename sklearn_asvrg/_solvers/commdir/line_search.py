"""Armijo's backtracking search, and longer steps where the curvature falls along the way."""

from collections.abc import Callable

# The constant in Armijo's rule, as in the L-CommDir paper.
SUFFICIENT_DECREASE = 0.01
# Past a saturated outlier on its wrong side, Newton's step can be over 1e16 times too long.
SHORTEST_LENGTH = 1e-32
# A longer step is tried if the actual reduction is over this many times the predicted one.
EXTRAPOLATION_RATIO = 1.06


def line_search(
    reduction_by: Callable[[float], float], descent: float, extrapolate: bool, length: float = 1.0
) -> tuple[float, float]:
    """Return a step's length and its reduction of f, which is 0 if no length will do.

    `descent` is the rate at which f falls at the start, and `length` is the first to be tried.
    """
    if not descent > 0:
        return length, 0.0
    first, reduction = length, reduction_by(length)
    while not reduction > SUFFICIENT_DECREASE * length * descent:
        length /= 2
        if not length > SHORTEST_LENGTH * first:
            return length, 0.0
        reduction = reduction_by(length)
    # At the minimum of a parabola the ratio is 1.
    ratio = 2 * reduction / (first * descent)
    if extrapolate and ratio > EXTRAPOLATION_RATIO:
        # Try the minimum of the cubic that explains the ratio. If that has none, as down a loss's
        # exponential tail, keep doubling.
        factor = 2 / (1 + max(7 - 6 * ratio, 0) ** 0.5)
        while (further := reduction_by(factor * length)) > reduction:
            length, reduction = factor * length, further
            if factor < 2:
                break
    return length, reduction
