"""A network by L-CommDir.

The small system has the Gauss-Newton matrix where logistic regression has the Hessian, so it is
convex although the objective is not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._data.standardisation import Standardisation
from ..._model.layout import Layout
from ..._model.penalty import Penalty
from ..._objectives.protocols import SampledLoss
from ..._runtime.columns import Columns
from ..._runtime.threads import thread_count
from ..progress import Progress
from .gauss_newton import GaussNewton
from .kfac import KFAC
from .solver import restarted
from .subspace import Subspace


def _penalty(ridges: np.ndarray, n_threads: int) -> Penalty:
    """Each parameter is a column of its own, and the last takes the intercept's place."""
    columns = Columns(np.broadcast_to(1.0, len(ridges)))
    return Penalty(columns, 1, n_threads, l2=ridges[:-1, np.newaxis], intercept_l2=ridges[-1])


@dataclass
class NetworkSolver:
    """Solves for the `n_rows` behind `objective`. `penalties` has one for each row of weights.

    The caller may replace `penalties` between iterations.
    """

    objective: SampledLoss
    inputs: Standardisation
    layout: Layout
    penalties: np.ndarray
    n_rows: int
    directions: str
    memory: int
    n_jobs: int | None

    def solve(self, start: np.ndarray, last_step: np.ndarray | None = None) -> Iterator[Progress]:
        """Report each iteration, until rounding allows no more. No gap is known to stop at."""
        self.objective.bind(self.inputs, self.layout)
        point = start.astype(np.float64)
        n_threads = thread_count(self.n_jobs, len(point))
        ridges = self._ridges()
        space = Subspace(point, _penalty(ridges, n_threads), self.memory, self.memory)
        if not np.isfinite(self.objective.move_to(point)):
            raise ValueError("The loss overflows: X has values that are too large to fit.")
        directions, moved = self._directions(ridges), False
        for count, iterate in enumerate(restarted(self.objective, space, directions)):
            if not count and last_step is not None:
                self.objective.add_direction(space.add_step(last_step), last_step)
                space.renew_gram()
            if iterate.stepped or (iterate.stalled and not moved):
                moved = True
                norm, passes = iterate.gradient_norm, 2 * count + 1 + directions.passes
                penalties = self.penalties
                yield Progress("commdir", iterate.value, norm, np.nan, passes, lambda: point)
                if self.penalties is not penalties:
                    changed = self._ridges()
                    iterate.gradient[:] += (changed - ridges) * point
                    ridges[:] = changed
                    space.penalty = _penalty(ridges, n_threads)
                    space.renew_gram()
                    if isinstance(directions, KFAC):
                        directions.penalties = self.layout.split_rows(self.penalties.astype(float))

    def _ridges(self) -> np.ndarray:
        n_rows, widths = np.transpose(self.layout.shapes)
        return np.repeat(self.penalties.astype(np.float64), np.repeat(widths, n_rows))

    def _directions(self, ridges: np.ndarray) -> GaussNewton | KFAC:
        if self.directions == "gauss-newton":
            return GaussNewton(self.objective, ridges, self.n_rows)
        n_threads = thread_count(self.n_jobs, self.layout.n_dense)
        penalties, squares = self.penalties.astype(float), self.inputs.rare_squares
        return KFAC(self.objective, self.layout, penalties, squares, self.n_rows, n_threads)
