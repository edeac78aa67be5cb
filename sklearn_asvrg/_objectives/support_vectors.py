"""The squared hinge under a ridge, solved exactly on the few rows that are near their margin.

Where the classes are nearly separable, the optimum's rows all but touch the hinge. Each Newton step
then ends at the first rows that it turns on, and a fit takes hundreds. The dual has no such kinks.
With signs y, weights s and a ridge l2, it minimises

    a'Q a / 2 - sum(a)  over a >= 0,    Q = (y x)(y x)' / l2 + diag(1 / (2 s)),

and then w = sum_i a_i y_i x_i / l2. Most a_i are 0. So each round solves it for the last round's
support vectors and the rows that fall furthest short, which is Vapnik's chunking (1982).
"""

import numpy as np

from .._kernels.linalg.lasso import Lasso
from .._kernels.linalg.products import row_products
from .._model.penalty import Penalty
from .._runtime.columns import largest_positions
from .._runtime.memory import NEGLIGIBLE_BYTES
from .._runtime.threads import thread_count
from .._runtime.work import count_chunks
from .linear import LinearObjective

# A round has this many times the support vectors, and so many rows more.
GROWTH, SPARE_ROWS = 1.5, 16
MAX_ROUNDS, MAX_ROWS = 20, 4096
# A free intercept is the weight of a constant column, whose square is this many times a usual
# row's, and whose ridge is centred on its last value. Each of some solutions moves that centre.
INTERCEPT_SCALE, INTERCEPT_MOVES = 100, 3


class SupportVectors:
    """X is the objective's one dense block. Points are flat, and `passes` counts those over X."""

    def __init__(self, objective: LinearObjective, X: np.ndarray, penalty: Penalty) -> None:
        self.objective, self.X, self.penalty, self.passes = objective, X, penalty, 0
        self.signs, self.weights = 2 * objective.rows.targets - 1, objective.rows.weights
        self.n_weighted = int(np.count_nonzero(self.weights))

    def first_size(self) -> int:
        """Return the rows of a first round from where the objective stands."""
        return self._size(self.objective.rows.residuals)

    def solve(self, point: np.ndarray) -> np.ndarray:
        """Return the last round's point. The objective stands at `point`, and is moved."""
        duals, size = np.zeros(len(self.X)), self.first_size()
        shortfalls = self._shortfalls()
        for _ in range(MAX_ROUNDS):
            rows = largest_positions(np.where(duals > 0, np.inf, shortfalls), size)
            duals[rows], point = self._solve_rows(rows, duals[rows], point)
            self.objective.move_to(point)
            self.passes += 1
            shortfalls = self._shortfalls()
            size = self._size(duals)
            if not (np.delete(shortfalls, rows) > 0).any() or not self.can_hold(size):
                break
        return point

    def can_hold(self, size: int) -> bool:
        """Whether so many rows' copy and their products are small, or at most four times X."""
        n_bytes = 8 * size * (self.X.shape[1] + 3 * size)
        return size <= MAX_ROWS and n_bytes <= 4 * max(NEGLIGIBLE_BYTES, self.X.nbytes)

    def _size(self, duals: np.ndarray) -> int:
        n_support = np.count_nonzero(duals)
        return min(int(GROWTH * n_support) + SPARE_ROWS, self.n_weighted)

    def _shortfalls(self) -> np.ndarray:
        return np.where(self.weights > 0, 1 - self.signs * self.objective.rows.margins[0], -np.inf)

    def _solve_rows(
        self, rows: np.ndarray, duals: np.ndarray, point: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve these rows' `duals`, and return them with their point."""
        l2, is_free, signs = self.penalty.l2, self.penalty.intercept_l2 == 0, self.signs[rows]
        signed = self.X[rows].astype(float, copy=False)
        origin = signed.mean(axis=0) if is_free else np.zeros(signed.shape[1])
        signed -= origin
        signed *= signs[:, np.newaxis]

        work = len(rows) * signed.size / 2
        width = signed.shape[1]
        n_threads = thread_count(min(self.objective.n_threads, 1 + width // len(rows), width), work)
        Q = row_products(signed, count_chunks(work, n_threads), n_threads)
        Q /= l2
        Q[np.diag_indices(len(Q))] += 1 / (2 * self.weights[rows])
        # The intercept at the origin is its centre plus `ease` times y'a.
        if is_free:
            ease, intercept = INTERCEPT_SCALE * Q.diagonal().mean(), point[-1] + origin @ point[:-1]
        else:
            ease, intercept = 1 / self.penalty.intercept_l2, 0.0
        Q += np.outer(ease * signs, signs)

        lasso, zeros = Lasso(Q), np.zeros(len(rows))
        for _ in range(INTERCEPT_MOVES if is_free else 1):
            lasso.improve(duals, intercept * signs - 1, zeros, zeros, zeros, zeros + np.inf)
            intercept += ease * (signs @ duals)
        weights = duals @ signed / l2
        return duals, np.append(weights, intercept - origin @ weights)
