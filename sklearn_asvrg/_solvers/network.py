"""A network by L-CommDir.

The small system has the Gauss-Newton matrix where logistic regression has the Hessian, so it is
convex although the objective is not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._engines.interface import Engine
from .._kernels.threads import thread_count
from .._objectives.network_columns import Standardisation
from .._objectives.network_layout import Layout
from .commdir import Directions, commdir
from .gauss_newton import GaussNewton
from .kronecker import Kronecker
from .progress import Progress, Stopping
from .subspace import WeightedSubspace


@dataclass
class NetworkSolver:
    """Solves for the `n_rows` behind `engine`. `penalties` has one for each row of weights."""

    engine: Engine
    inputs: Standardisation
    layout: Layout
    penalties: np.ndarray
    n_rows: int
    directions: str
    memory: int
    n_jobs: int | None
    lowest: float = np.inf

    def solve(self, start: np.ndarray) -> Iterator[Progress]:
        """Report each iteration, until rounding allows no more. No gap is known to stop at."""
        self.engine.tell("bind", self.inputs, self.layout)
        point, stopping = start.astype(np.float64), Stopping(tol=0)
        n_rows, widths = np.transpose(self.layout.shapes)
        ridges = np.repeat(self.penalties.astype(np.float64), np.repeat(widths, n_rows))
        n_threads = thread_count(self.n_jobs, len(point))
        space = WeightedSubspace(point, ridges, self.memory, self.memory, n_threads)
        if not np.isfinite(self.engine.sum("move_to", point)):
            raise ValueError("The loss overflows: X has values that are too large to fit.")
        directions = self._directions(space, stopping)
        for progress in commdir(self.engine, space, directions, stopping):
            # Sums that are computed afresh at the same point may round upward.
            self.lowest = min(self.lowest, progress.objective)
            yield replace(progress, objective=self.lowest)

    def _directions(self, space: WeightedSubspace, stopping: Stopping) -> Directions:
        if self.directions == "gauss-newton":
            return GaussNewton(self.engine, space.ridges, stopping.falls, self.n_rows)
        inputs, n_threads = self.inputs, thread_count(self.n_jobs, self.layout.n_dense)
        squares = inputs.moments.square[inputs.n_head :] * inputs.tail_factors.astype(float) ** 2
        penalties = self.penalties.astype(float)
        return Kronecker(self.engine, self.layout, penalties, squares, self.n_rows, n_threads)
