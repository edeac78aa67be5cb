"""The dual stage on a block of lanes, which share the visits to the rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...progress import Progress
from ..curvature.hessian import Hessian
from ..dual.capping import Caps
from ..dual.solver import Catalyst
from ..dual.stopping import DualStopping, End
from ..gap import Gap
from ..solver import Solution
from .block import Block, LaneEnd, concluded


@np.errstate(all="ignore")  # A block that overflows ends unproven.
def ascend(block: Block, hessian: Hessian, caps: Caps, warm: bool, max_iter: int) -> list[LaneEnd]:
    """Take epochs until every lane is proven, or the stage fails. `hessian` is any one lane's."""
    intercepts = block.points[-1].copy()
    if warm:
        block.objective.move_to(block.points)
    proof = _Proof(block, Catalyst(block.objective, hessian, caps, block.points, warm))
    of_sum = Gap(block.gaps[0].tol, negligible=sum(gap.negligible for gap in block.gaps))
    stopping = DualStopping(of_sum, proof.attempt)
    history: list[Progress] = []
    end = None
    while not end and len(history) < max_iter:
        _, estimate, end = stopping.after(*proof.stage.epoch())
        passes = 2 * (len(history) + 1)
        history.append(Progress("dual", np.nan, np.nan, estimate, passes, block.points.copy))
    if end is End.DIVERGED:
        block.points[:-1], block.points[-1] = 0, intercepts
    if end is not End.PROVEN:
        proof.attempt(0)
    return [concluded(each, list(map(replace, history))) for each in proof.solutions]


@dataclass
class _Proof:
    block: Block
    stage: Catalyst
    solutions: list[Solution] = field(default_factory=list)  # as of the last attempt

    def attempt(self, allowed: float) -> tuple[float, float]:
        """Return the sum of the lanes' objectives, and the largest of their gaps."""
        self.solutions = solutions = self.block.solutions()
        self.stage.dual.move_objective()
        self.block.raise_bounds(at_points=False)
        gaps = [each.gap.at(each.objective) for each in solutions]
        return sum(each.objective for each in solutions), np.max(gaps)
