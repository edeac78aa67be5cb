"""Telling that an unpenalised logistic loss has no finite optimum."""

from dataclasses import dataclass

import numpy as np

from .._engines.interface import Engine
from .progress import Stopping
from .subspace import Subspace

# A step that gains nothing but moves some margins this far the right way, and none a tenth as far
# the wrong way, can be repeated for ever.
RECEDING_STEP = 0.2
# As good as nothing: as a share of the loss, or of the lightest class's weight.
VANISHING = 1e-6


@dataclass
class Separation:
    engine: Engine
    lightest_class: float
    found: bool = False  # some rows, or all, can be made ever surer of their class

    def is_complete(self, loss: float, space: Subspace, stopping: Stopping) -> bool:
        """Take in an iteration. Return whether every row is on its own side, and sure of it."""
        vanished = loss <= VANISHING * self.lightest_class
        # A row on the wrong side would lose at least its weight times log(2).
        if vanished and not self.engine.sum("rows_lighter_than", loss / np.log(2)):
            self.found = True
            return True
        if stopping.falls and stopping.falls[-1] > max(stopping.tol, VANISHING) * loss:
            self.found = False
        elif space.steps and not self.found:
            far, near = RECEDING_STEP, RECEDING_STEP / 10
            helped, harmed = self.engine.sum("moved_rows", space.steps[0], far, near)
            self.found = helped > 0 and harmed == 0
        return False
