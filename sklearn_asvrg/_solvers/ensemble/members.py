"""Each solver as a member of an ensemble: a step at a time, under a penalty that may change."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..commdir.network import NetworkSolver
from ..progress import Progress
from ..svrg.solver import ASVRG, history_entry


class Step(NamedTuple):
    objective: float
    decrease: float  # of the objective, and negative or NaN if the step was undone
    n_rows: int  # that the step visited
    entry: dict[str, float]  # for `history_`

    @classmethod
    def mean(cls, steps: list["Step"]) -> "Step":
        """The decrease is the best member's, so the step has failed only if it has for all."""
        objectives, decreases, n_rows, entries = zip(*steps, strict=True)
        entry = {name: sum(entry[name] for entry in entries) / len(steps) for name in entries[0]}
        return cls(sum(objectives) / len(steps), np.fmax.reduce(decreases), sum(n_rows), entry)


class Member(Protocol):
    """One network under one solver."""

    parameters: np.ndarray  # replaced by each step, and never changed in place

    def step(self, penalties: np.ndarray) -> Step | None:
        """Take an epoch or an iteration. Return None if none can lower the objective."""

    def restart(self) -> None:
        """Go on from `parameters`, on workers that have lost their state."""

    def state(self) -> tuple[Any, ...]:
        """Return what the solver of a later fit goes on from, beside the parameters."""


class ASVRGMember:
    def __init__(self, solver: ASVRG, start: np.ndarray, unit: float) -> None:
        """`unit` is the user's objective over the solver's."""
        self.solver, self.parameters, self.unit = solver, start, unit
        self.restart()

    def restart(self) -> None:
        self.epochs, self.rows_drawn = self.solver.epochs(self.parameters), 0

    def state(self) -> tuple[Any, ...]:
        return self.solver.state()

    def step(self, penalties: np.ndarray) -> Step:
        solver, safety = self.solver, self.solver.control.safety
        solver.penalties = penalties
        epoch = next(self.epochs)
        kept, n_rows = epoch.kept, epoch.rows_drawn - self.rows_drawn
        self.parameters, self.rows_drawn = kept.parameters, epoch.rows_drawn
        entry = history_entry(epoch, solver.schedule.n_rows, self.unit, solver.gradient_norm(kept))
        entry |= getattr(solver.inner_loop, "delays", {})
        # What a whole step would have gained, or one that has collapsed would pass for a plateau.
        decrease = epoch.decrease / safety if epoch.decrease > 0 else epoch.decrease
        return Step(kept.objective, decrease, n_rows, entry)


class CommDirMember:
    """`last_step` is an earlier fit's, and this one's goes on to the next if it is `continued`."""

    def __init__(
        self,
        solver: NetworkSolver,
        start: np.ndarray,
        unit: float,
        continued: bool,
        last_step: Any = None,
    ) -> None:
        self.solver, self.parameters, self.unit, self.continued = solver, start, unit, continued
        self.last_step = last_step if np.shape(last_step) == start.shape else None
        self.objective, self.passes = np.inf, 0
        self.restart()

    def restart(self) -> None:
        self.iterations: Iterator[Progress] = self.solver.solve(self.parameters, self.last_step)
        self.earlier_passes = self.passes

    def state(self) -> tuple[Any, ...]:
        return (self.last_step,) if self.continued else ()

    def step(self, penalties: np.ndarray) -> Step | None:
        solver = self.solver
        changed, solver.penalties = penalties is not solver.penalties, penalties
        if (progress := next(self.iterations, None)) is None:
            if not changed:
                return None
            self.restart()
            progress = next(self.iterations)
        before, self.parameters = self.parameters, progress.point().astype(solver.layout.dtype)
        self.last_step = self.parameters - before if self.continued else None
        decrease, self.objective = self.objective - progress.objective, progress.objective
        self.passes = self.earlier_passes + progress.passes
        entry = {
            "objective": self.unit * progress.objective,
            "gradient_norm": self.unit * progress.gradient_norm,
            "passes": self.passes,
        }
        return Step(progress.objective, max(decrease, 0), solver.n_rows, entry)
