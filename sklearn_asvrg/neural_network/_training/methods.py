"""What differs between a network's two solvers. `settings` has the estimator's parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._model.parametrisation import Parametrisation
from ..._objectives.network.loss import SMALL_FIT_DISCOUNT
from ..._objectives.network.minibatches import MinibatchObjective
from ..._objectives.network.samples import SampledObjective
from ..._objectives.protocols import MinibatchLoss, SampledLoss
from ..._runtime.threads import MIN_WORK_PER_THREAD
from ..._solvers.commdir.network import NetworkSolver
from ..._solvers.ensemble.members import ASVRGMember, CommDirMember, Member
from ..._solvers.svrg.schedule import make_schedule
from ..._solvers.svrg.solver import ASVRG, InnerLoop
from .rows import TargetRows

# scikit-learn divides alpha by its batch size, which is this by default.
STOCK_BATCH = 200
# Standardised targets of less variance than this are all alike.
MIN_VARIANCE = 1e-7
# L-CommDir takes tol=0 as this, so that steps which gain nothing at all still end a fit.
MIN_TOL = 1e-300
# A smaller tol than this is lost in float32's rounding.
MIN_FLOAT32_TOL = 1e-6


class Start(NamedTuple):
    """What sets one member apart."""

    number: int
    parameters: np.ndarray
    state: tuple[Any, ...]  # of an earlier fit's solver, or empty
    seed: int  # of its objective
    rng: np.random.Generator


class Method(Protocol):
    steps: str  # what `max_iter` counts
    tol: float
    standardises: bool
    second_order: bool
    published: bool  # which trains on every row, and returns its last step

    def strength(self, rows: TargetRows) -> float:
        """Return the penalty that a numeric `alpha` stands for."""

    def dtype(self, rows: TargetRows, n_weights: int) -> type[np.floating]:
        """Standardised inputs lose nothing in float32, which is twice as fast."""

    def member(self, rows: TargetRows, model: Parametrisation, start: Start) -> Member: ...


class ASVRGMethod:
    steps, second_order = "epochs", False

    def __init__(
        self, settings: Any, inner_loop: Callable[[Any], tuple[InnerLoop, int]], chunk: bool
    ) -> None:
        self.settings, self.inner_loop, self.chunk = settings, inner_loop, chunk
        self.tol, self.standardises = settings.tol, settings.preconditioner is not None
        self.published = not self.standardises and settings.step_size != "auto"

    def strength(self, rows: TargetRows) -> float:
        size = STOCK_BATCH if self.settings.batch_size == "auto" else self.settings.batch_size
        return self.settings.alpha / (min(size, rows.n_rows) * rows.weight / rows.n_rows)

    def dtype(self, rows: TargetRows, n_weights: int) -> type[np.floating]:
        return np.float32 if self.standardises else rows.shards.dtype.type

    def member(self, rows: TargetRows, model: Parametrisation, start: Start) -> Member:
        objective = rows.training(MinibatchLoss, MinibatchObjective, start.number, start.seed)
        objective.bind(model.inputs, model.layout)
        inner_loop, n_workers = self.inner_loop(objective)
        options = {"warm": bool(model.previous), "chunk": self.chunk}
        schedule = make_schedule(self.settings, rows.n_training, n_workers, **options)
        solver = ASVRG(objective, inner_loop, model.layout, np.empty(0), schedule, start.rng)
        # Targets that are all alike give no curvature. The long steps would let the penalty wipe
        # out every weight, so such a chunk starts like a fresh network.
        if start.state and rows.constant.variance > MIN_VARIANCE:
            solver.resume(*start.state)
        return ASVRGMember(solver, start.parameters, model.output.unit)


class CommDirMethod:
    steps, standardises, second_order, published = "iterations", True, True, False

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.tol = max(settings.tol, MIN_TOL)

    def strength(self, rows: TargetRows) -> float:
        return float(self.settings.alpha) / rows.weight

    def dtype(self, rows: TargetRows, n_weights: int) -> type[np.floating]:
        small = rows.n_rows * n_weights < SMALL_FIT_DISCOUNT * MIN_WORK_PER_THREAD  # and no slower
        exact = 0 < self.settings.tol < MIN_FLOAT32_TOL
        return np.float64 if exact or small else np.float32

    def member(self, rows: TargetRows, model: Parametrisation, start: Start) -> Member:
        objective = rows.training(SampledLoss, SampledObjective, start.number, start.seed)
        problem = objective, model.inputs, model.layout, np.empty(0), rows.n_training
        options = self.settings.directions, int(self.settings.memory), rows.n_jobs
        solver = NetworkSolver(*problem, *options)
        unit, continued = model.output.unit, self.settings.warm_start
        return CommDirMember(solver, start.parameters, unit, continued, *start.state)
