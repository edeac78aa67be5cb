"""The Newton step that moves the capped columns between epochs.

Within an epoch they hardly move, least of all along their collinear directions, where only the
penalty acts. A row's other columns take up part of any change in its margin, so in this Hessian the
row weighs as d / (1 + d * step * ||x||^2), where d is its cost times its curvature.
"""

import numpy as np

from ..._objectives.dual import TINY, Dual
from ..commdir.hessian.blocks import CoupledBlock, Hessian
from ..commdir.hessian.preconditioner import ROWS_PER_COLUMN
from .capping import Caps

# The rows answer a move late, so whole steps and momentum oscillate: up to three times the epochs.
RELAXATION = 0.8


class CappedNewton:
    # The last epoch's weights after their move, their residual, and that move.
    last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def __init__(self, dual: Dual, caps: Caps, hessian: Hessian) -> None:
        self.dual, self.caps, self.hessian, self.next_refresh = dual, caps, hessian, 1
        self.origin = np.zeros(len(caps.rows) - 1)
        if caps.raw[:-1].any():
            self.origin = hessian.moments().origin[caps.rows[:-1]]
        self.raw = np.append(np.flatnonzero(caps.raw[:-1]), len(self.origin))
        self.blocks: list[CoupledBlock] = []
        self.raw_blocks: list[tuple[CoupledBlock, np.ndarray]] = []  # with their columns of H

    def step(self, weights: np.ndarray, residual: np.ndarray, step: float) -> np.ndarray:
        """Return the move of the capped columns, given their w and their w(q) - w.

        The Hessian is sampled and leaves out the other columns' moves, so along a few directions
        its steps are far too long or too short. A secant through the last epoch mends the worst
        (Anderson, JACM 1965). That saves an eighth of the epochs, and up to two fifths.
        """
        if self.dual.n_epochs >= self.next_refresh:
            self._refresh(step)
        moves, last = self._solve(residual), self.last
        self.last = weights + moves, residual, moves
        if last is None:
            return moves
        ends, residuals, turn = (now - before for now, before in zip(self.last, last, strict=True))
        mix = np.vdot(turn, residual) / max(np.vdot(turn, residuals), TINY)
        return moves - np.clip(mix, -3, 1) * ends

    def _solve(self, residual: np.ndarray) -> np.ndarray:
        moves = np.hstack([block.solve(residual[:, [k]]) for k, block in enumerate(self.blocks)])
        moves *= RELAXATION
        # A block for each class has as little as half the curvature of their joint move.
        return moves if len(self.blocks) == 1 else (moves - moves.mean(axis=1, keepdims=True)) / 2

    def gap(self, residual: np.ndarray) -> float:
        """Estimate what a residual adds to the duality gap, once a Newton step on the raw columns
        and the intercept has taken theirs away."""
        caps, total = self.caps, 0.0
        for own, (block, products) in zip(residual.T, self.raw_blocks, strict=True):
            centred = own - own[-1] * np.append(self.origin, 0)
            move = block.solve(centred[self.raw, np.newaxis])[:, 0]
            rest = (centred - products @ move)[:-1][~caps.raw[:-1]]
            total += rest @ rest + abs(move @ centred[self.raw])
            total += caps.raw[-1] * caps.overlap * own[-1] ** 2
        return total / 2

    def _refresh(self, step: float) -> None:
        """Measure the Hessian after epochs 1, 5, 25 and so on, from ever more rows."""
        dual, caps, n_rows, raw = self.dual, self.caps, self.hessian.n_rows, self.raw
        self.next_refresh, columns = 5 * dual.n_epochs, caps.rows[:-1]
        size = ROWS_PER_COLUMN * max(len(caps.rows), n_rows**0.5) * dual.n_epochs**0.5
        weights = dual.responses(step)
        least = weights.sum(axis=1) * (size < n_rows) / size
        self.blocks, self.raw_blocks, self.last = [], [], None
        grams = dual.matrix.gram(weights, least, columns, self.origin)
        for gram in grams:
            # Collinear columns have the penalty alone: between its 1 and the proximal 1 / step.
            diagonal = gram.diagonal() + (caps.rows >= 0) * RELAXATION / step**0.5
            diagonal[-1] *= self.hessian.fit_intercept
            products = np.where(np.c_[: len(gram)] >= raw, gram[:, raw], gram[raw].T)
            zeros = np.zeros(len(raw) - 1)
            own = CoupledBlock(products[raw], diagonal[None, raw], raw[:-1], zeros, 1)
            self.raw_blocks.append((own, products))
            block = CoupledBlock(gram, diagonal[np.newaxis], columns, self.origin, dual.n_threads)
            self.blocks.append(block)
