"""The Newton step that moves the capped columns between epochs.

Within an epoch they hardly move, least of all along their collinear directions, where only the
penalty acts. A row's other columns take up part of any change in its margin, so in this Hessian the
row weighs as d / (1 + d * step * ||x||^2), where d is its cost times its curvature.
"""

from typing import NamedTuple

import numpy as np

from ...._objectives.dual import LEAST_DIVISOR, Dual
from ..curvature.blocks import Block, BlockNewton
from ..curvature.hessian import Hessian
from .capping import Caps

# The rows follow a move only in the next epoch, so whole steps with momentum would oscillate.
RELAXATION = 0.8
# The Hessian is measured after epochs 1, 5, 25 and so on.
REFRESH_FACTOR = 5
# A raw column's curvature rests on its few largest values, so a sample has this many of its rows.
RAW_ROWS = 200
# A move has overshot if the residual then points back, and Newton's decrement has risen by this
# factor. The Hessian is measured anew, and the moves are shortened by the root of the rise.
OVERSHOOT = 2
# They are shortened by at most the first factor, and grow back by the second in each epoch.
MOST_CUT, REGROWTH = 4, 1.3
# The lanes of a block measure their Hessians together, once this fraction of them has overshot.
REFRESH_SHARE = 0.25
# The limits of the secant's share in a move. A share of 1 would repeat the last epoch's end.
LEAST_MIX, MOST_MIX = -3, 0.5


class Epoch(NamedTuple):
    """The capped columns in one epoch."""

    ends: np.ndarray  # their weights after Newton's move
    residual: np.ndarray
    move: np.ndarray
    decrement: np.ndarray  # residual' H^-1 residual, in each lane


class CappedNewton:
    last: Epoch | None = None
    length = np.ones(1)  # of each lane's move, as a fraction of the relaxed step

    def __init__(self, dual: Dual, caps: Caps, hessian: Hessian) -> None:
        self.dual, self.caps, self.hessian, self.next_refresh = dual, caps, hessian, 1
        self.origin = np.zeros(len(caps.rows) - 1)
        if caps.raw[:-1].any():
            self.origin = hessian.moments().origin[caps.rows[:-1]]
        self.raw = np.append(np.flatnonzero(caps.raw[:-1]), len(self.origin))  # and the intercept

    def step(self, weights: np.ndarray, residual: np.ndarray, step: float) -> np.ndarray:
        """Return the move of the capped columns, given their w and their w(u) - w.

        The Hessian is sampled and leaves out the other columns' moves, so along a few directions
        its steps are far too long or too short. A secant through the last epoch mends the worst
        (Anderson, JACM 1965).
        """
        whole = self._whole_step(residual, step)
        move = RELAXATION * self.length * whole
        if self.dual.is_softmax:
            # A block for each class has as little as half the curvature of their joint move.
            move = (move - move.mean(axis=1, keepdims=True)) / 2
        decrement = self._dot(residual, whole)
        last, self.last = self.last, Epoch(weights + move, residual, move, decrement)
        if last is None:
            return move
        turn = move - last.move
        curvature = np.maximum(self._dot(turn, residual - last.residual), LEAST_DIVISOR)
        mix = self._dot(turn, residual) / curvature
        return move - np.clip(mix, LEAST_MIX, MOST_MIX) * (weights + move - last.ends)

    def gap(self, residual: np.ndarray) -> float:
        """Estimate what a residual adds to the duality gap, once a Newton step on the raw columns
        and the intercept has taken theirs away."""
        centred = residual - np.append(self.origin, 0)[:, np.newaxis] * residual[-1]
        move = self.raw_newton.solve(centred[self.raw])
        left = centred - np.einsum("kjr,rk->jk", self.raw_products, move)
        others = left[:-1][~self.caps.raw[:-1]]
        total = np.vdot(others, others) + abs(np.vdot(move, centred[self.raw]))
        if self.hessian.penalty.fit_intercept:
            total += self.caps.overlap * np.vdot(residual[-1], residual[-1])
        return total / 2

    def _dot(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return each lane's inner product. All the classes of a softmax are one lane."""
        products = (first * second).sum(axis=0)
        return products.sum(keepdims=True) if self.dual.is_softmax else products

    def _whole_step(self, residual: np.ndarray, step: float) -> np.ndarray:
        """Return H^-1 residual, with a new H if one is due or the last move has overshot."""
        if self.last:
            whole = self.newton.solve(residual)
            rise = self._dot(residual, whole) / np.maximum(self.last.decrement, LEAST_DIVISOR)
            has_overshot = (rise > OVERSHOOT) & (self._dot(residual, self.last.move) < 0)
            shorter = self.length / np.minimum(rise**0.5, MOST_CUT)
            self.length = np.where(has_overshot, shorter, np.minimum(REGROWTH * self.length, 1))
            if has_overshot.mean() < REFRESH_SHARE and self.dual.n_epochs < self.next_refresh:
                return whole
        self._refresh(step)
        return self.newton.solve(residual)

    def _refresh(self, step: float) -> None:
        """Measure the Hessian, from ever more rows."""
        dual, caps, n_rows, raw = self.dual, self.caps, self.hessian.n_rows, self.raw
        self.next_refresh, self.last = REFRESH_FACTOR * dual.n_epochs, None
        n_sampled = caps.rows_per_column * max(len(caps.rows), n_rows**0.5) * dual.n_epochs**0.5
        rarest_raw = self.hessian.counts[caps.rows[raw[:-1]]].min(initial=n_rows)
        n_sampled = max(n_sampled, RAW_ROWS * n_rows / rarest_raw)
        weights = dual.responses(step)
        least = weights.sum(axis=1) / n_sampled
        grams = dual.matrix.gram(weights, least, caps.rows[:-1], self.origin)
        diagonal = grams.diagonal(axis1=1, axis2=2).copy()
        # Collinear columns have the penalty alone: between its 1 and the proximal 1 / step.
        diagonal[:, :-1] += RELAXATION / step**0.5
        penalty = self.hessian.penalty
        diagonal[:, -1] += penalty.intercept_curvature / penalty.l2
        if not penalty.fit_intercept:
            diagonal[:, -1] = 0

        is_below = np.arange(len(caps.rows))[:, np.newaxis] >= raw
        self.raw_products = np.where(is_below, grams[:, :, raw], grams[:, raw].swapaxes(1, 2))
        among_raw = np.ascontiguousarray(self.raw_products[:, raw])
        block = Block(among_raw, diagonal[:, raw], raw[:-1], np.zeros(len(raw) - 1))
        self.raw_newton = BlockNewton(block, 1)
        block = Block(grams, diagonal, caps.rows[:-1], self.origin)
        self.newton = BlockNewton(block, dual.n_threads)
