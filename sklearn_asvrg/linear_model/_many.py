"""The responses of one model, such as many labels, in one process.

They share what is known of X, and divide the threads. Under a ridge, blocks of them also share each
pass over X. Memory goes with the responses that are being solved, and not with all.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from .._engines.local import Local
from .._kernels.linear.lanes import LaneLosses
from .._objectives.lanes import LaneObjective
from .._objectives.linear import LinearObjective
from .._runtime.memory import require_memory
from .._runtime.work import thread_map
from .._solvers.linear import route
from .._solvers.linear.lanes.ascent import ascend
from .._solvers.linear.lanes.block import Block, LaneEnd
from .._solvers.linear.lanes.descent import Covariance, descend
from .._solvers.linear.problem import LinearProblem
from .._solvers.linear.solver import Solution, solve
from .._solvers.progress import Progress
from ._model import Stored, as_stored
from ._problem import Problem, Task, best_intercepts

# It solves the responses at some positions as one block.
BlockMethod = Callable[[list[int]], list[LaneEnd]]


class Solved(NamedTuple):
    position: int  # of the response
    solution: Solution
    stored: Stored
    history: list[Progress]  # whose points are gone


def _no_point() -> np.ndarray:
    """To keep an iteration's point would keep all the solver's memory."""
    return np.empty(0)


@dataclass
class Many:
    """`settings` is the estimator, and `start` its last model if the fit is warm."""

    task: Task
    C: float
    l1_ratio: float
    start: np.ndarray | None
    settings: Any
    own: threading.local = field(default_factory=threading.local)  # each thread's last problem

    def solve(self, positions: list[int]) -> Iterator[Solved]:
        """Yield the responses at these positions, in an order that repeats."""
        [X] = self.task.rows.gather(lambda shard: shard.operands[0])
        posed = self._problem(positions[0]).under(self.C, self.l1_ratio, self.settings)
        posed.start(None)
        blocks, together = route.blocks_of(posed, len(positions)), None
        if (width := blocks.width) > 1:
            together = self._method_for(blocks, posed, len(positions))
            # Labels that are about as common take about as many iterations.
            positions.sort(key=lambda at: self.task.responses[at].best_intercepts()[0])
        n_groups = math.ceil(len(positions) / width)
        at_once, n_jobs = route.fits_at_once(X, width, n_groups, self.task.shards.n_jobs)
        n_groups = min(at_once * math.ceil(n_groups / at_once), len(positions))  # No thread idles.
        bounds = blocks.bounds(len(positions), n_groups)
        groups = [positions[first:last] for first, last in pairwise(bounds)]
        if at_once > 1:
            self.task, self.own = self.task.on_threads(n_jobs), threading.local()
        with thread_map(at_once) as run_all:
            for solved in run_all(partial(self._solve_group, together), groups):
                yield from solved

    def _problem(self, position: int) -> Problem:
        response, last = self.task.responses[position], getattr(self.own, "problem", None)
        if last is None:
            self.own.problem = self.task.problem(response, bool(self.l1_ratio))
        elif last.response is not response:
            self.own.problem = last.retargeted(response)
        return self.own.problem

    def _solve_group(self, together: BlockMethod | None, positions: list[int]) -> list[Solved]:
        ends = together(positions) if together else []
        if not ends:
            return [
                self._alone(at, self._problem(at).start_from(self.start), []) for at in positions
            ]
        dtype, solved = self.task.shards.dtype, []
        for at, (solution, history) in zip(positions, ends, strict=True):
            if solution.is_solved or solution.n_iter == self.settings.max_iter:
                rounded = replace(solution, point=solution.point.astype(dtype, copy=False))
                point = rounded.whole_point(self.task.shards.n_features)
                stored = Stored(point, float(solution.gap.at(solution.objective)))
                solved.append(Solved(at, solution, stored, history))
            else:
                solved.append(self._alone(at, solution.point, history))
        return solved

    def _method_for(self, blocks: route.Blocks, posed: LinearProblem, count: int) -> BlockMethod:
        """The objective stands at the model that ignores X."""
        if blocks.in_dual:
            return self._ascend
        covariance = Covariance(posed.hessian(), count)
        return lambda group: descend(self._block(group), covariance, self.settings.max_iter)

    def _ascend(self, positions: list[int]) -> list[LaneEnd]:
        """Return no ends if these responses' own weights rule the dual stage out."""
        posed = self._problem(positions[0]).under(self.C, self.l1_ratio, self.settings)
        if not (caps := route.lane_caps(posed, len(positions))):
            return []
        block, warm = self._block(positions), self.start is not None
        return ascend(block, posed.hessian(), caps, warm, self.settings.max_iter)

    def _alone(self, position: int, start: np.ndarray | None, history: list[Progress]) -> Solved:
        """Go on from the iterations of `history`."""
        n_earlier, passes = len(history), history[-1].passes if history else 0

        def observe(progress: Progress) -> bool:
            history.append(replace(progress, passes=passes + progress.passes, point=_no_point))
            return False

        problem, settings = self._problem(position), self.settings
        posed = problem.under(self.C, self.l1_ratio, settings)
        # A warm fit uses the rows' span only if the objective has one. Several responses repay it.
        route.row_space(posed, warm=False)
        solution = solve(
            posed, start, settings._gap(problem), settings.max_iter - n_earlier, observe
        )
        solution.n_iter += n_earlier
        return Solved(position, solution, as_stored(problem, posed, solution), history)

    def _block(self, positions: Sequence[int]) -> Block:
        task, settings, problem = self.task, self.settings, self._problem(positions[0])
        responses = [task.responses[at] for at in positions]
        shard, objective = cast(Local, task.rows).value, cast(LinearObjective, problem.objective)
        columns = problem.columns
        n_bytes = len(responses) * route.lane_bytes(len(shard.weights), columns.size)
        require_memory(n_bytes, f"a block of {len(responses)} outputs")

        targets = np.array([response.targets(shard.y) for response in responses], float)
        weights = np.array([response.row_weights(shard) for response in responses])
        rows = LaneLosses(
            objective.rows.loss, targets, weights, settings.fit_intercept, objective.n_threads
        )
        offsets = None
        if shard.offsets is not None:
            is_shared = shard.offsets.shape[1] == 1
            offsets = shard.offsets.take([0 if is_shared else at for at in positions], axis=1)

        points = np.zeros((columns.size + 1, len(responses)))
        for lane, response in enumerate(responses):
            if self.start is None:
                points[-1, lane] = best_intercepts(task, response, settings.fit_intercept)[0]
            else:
                points[:, lane] = columns.part(response.part(self.start))
        gaps = [settings._gap(replace(problem, response=response)) for response in responses]
        penalty = problem.under(self.C, self.l1_ratio, settings).penalty
        lanes = LaneObjective(objective.matrix, rows, offsets)
        return Block(lanes, penalty, points, gaps, task.shards.dtype)
