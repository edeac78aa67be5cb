"""Asynchronous SVRG (Fang and Lin, AAAI 2017): the outer loop, which no thread runs.

In the paper's symbols, a snapshot's `parameters` are x~, its `gradient` is g, and a rate is eta.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._engines.local import Engine
from .._objectives.network_layout import Layout
from .._objectives.network_minibatches import StepRule
from .asvrg_preconditioner import find_bases, no_bases

# So small a sample's curvature includes a minibatch's noise, which limits the step as well.
CURVATURE_BATCHES, MAX_CURVATURE_ROWS = 2, 400
# Fewer rows, as in a stream's chunk, show no leading directions and only a part of the curvature.
FEW_ROWS = 40
# Saturated rows have none, which must not make the step infinite.
MIN_CURVATURE = 1e-6
# A fresh network is flatter than it will be a few steps on, and too long a step kills its units.
FIRST_CURVATURE = 1.0
# The automatic step grows by at most this factor an epoch.
MAX_GROWTH = 2.0
# No step may promise to remove more than this share of the objective.
MAX_PROMISE = 0.2
# The trust in the step after an epoch that is kept, and after one that is rolled back.
TRUST_GAINED, TRUST_LOST = 1.25, 0.5
# The step falls to 0 over this last share of an epoch, which then ends with little noise.
COOLING = 0.5
# The automatic step times the curvature, for batches of FULL_BATCH rows or more. At 2 a quadratic
# would diverge. Smaller batches vary more about the sample, and get less.
GAIN, FULL_BATCH = 1.5, 144

InnerLoop = Callable[[np.ndarray, np.ndarray, int, StepRule], None]


@dataclass(frozen=True)
class Schedule:
    n_rows: int  # that have weight
    max_epochs: int
    plain_epochs: int  # how many come first, without variance reduction
    plain_steps: int  # in one of those
    corrected_steps: int  # in one of the others
    batch_size: int
    step_size: float | None  # None for automatic
    step_decay: float
    precondition: bool
    atom: bool
    rough_start: bool = False  # a sample gives the first objective, as any epoch will beat it

    @property
    def published(self) -> bool:
        """Whether this is the paper's algorithm, which clips no step and rolls back no epoch."""
        return self.step_size is not None and not self.precondition

    def rates(self, rate: float, epoch: int) -> np.ndarray:
        """Return the rate of each step of an epoch."""
        rate /= 1 + self.step_decay * epoch
        n_steps = self.corrected_steps if self.corrects(epoch) else self.plain_steps
        left = np.linspace(1, 0, n_steps, endpoint=False)
        return rate * (np.ones_like(left) if self.published else np.minimum(1, left / COOLING))

    def corrects(self, epoch: int) -> bool:
        return self.plain_epochs <= epoch < self.max_epochs


@dataclass(frozen=True)
class Snapshot:
    parameters: np.ndarray
    objective: float
    gradient: np.ndarray | None  # of the loss alone, if the next epoch needs it


@dataclass(frozen=True)
class Epoch:
    kept: Snapshot  # the start of this epoch if it was rolled back
    decrease: float  # of the objective, and negative or NaN if it was rolled back
    step_size: float
    rows_drawn: int  # so far
    snapshots: int  # so far


class ASVRG:
    """Minimises the engine's loss plus `penalties` times half of each row of weights, squared.

    `inner_loop(x, rates, batch_size, rule)` takes a step at each rate, and changes x in place.
    """

    def __init__(
        self,
        engine: Engine,
        inner_loop: InnerLoop,
        layout: Layout,
        penalties: np.ndarray,
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        self.engine, self.inner_loop, self.layout = engine, inner_loop, layout
        self.penalties, self.schedule, self.rng = penalties, schedule, rng
        self.bases, self.snapshots = no_bases(layout), 0
        # The automatic step is trust / curvature. A fit that continues another may set both.
        self.trust, self.curvature = 1.0, 0.0

    def epochs(self, parameters: np.ndarray) -> Iterator[Epoch]:
        schedule, rows_drawn = self.schedule, 0
        rough = schedule.rough_start
        kept = trial = self._snapshot(parameters, schedule.corrects(0), rough)
        del parameters
        for epoch in range(schedule.max_epochs):
            if schedule.corrects(epoch) and kept is not trial:  # Workers cache the latest alone.
                kept = self._snapshot(kept.parameters, True)
            if schedule.precondition and schedule.n_rows >= FEW_ROWS:
                first = min(epoch, 1)  # The first layer's inputs never change.
                self.bases[first:] = find_bases(
                    self.engine, self.layout, kept.parameters, first, self.rng
                )
            rates = schedule.rates(self.trust * self._step_size(kept), epoch)

            x = kept.parameters.copy()
            self.inner_loop(x, rates, schedule.batch_size, self._rule(kept))
            rows_drawn += len(rates) * schedule.batch_size
            trial = self._snapshot(x, schedule.corrects(epoch + 1))
            if rough and epoch == 0 and not trial.objective < kept.objective:
                kept = self._snapshot(kept.parameters, False)

            decrease = kept.objective - trial.objective
            if schedule.published and not np.isfinite(decrease):
                raise ValueError(
                    f"Training diverged with step_size={schedule.step_size}. "
                    'Use a smaller step_size, or "auto".'
                )
            if decrease >= 0 or schedule.published:
                kept, self.trust = trial, min(1.0, TRUST_GAINED * self.trust)
            else:
                self.trust *= TRUST_LOST
            yield Epoch(kept, decrease, rates[0], rows_drawn, self.snapshots)

    def gradient_norm(self, snapshot: Snapshot) -> float:
        """Return the norm of the objective's gradient, or NaN if the snapshot has none."""
        if snapshot.gradient is None:
            return np.nan
        split, squares = self.layout.split, 0.0
        penalties = self.layout.split_rows(self.penalties)
        for g, w, p in zip(
            split(snapshot.gradient), split(snapshot.parameters), penalties, strict=True
        ):
            whole = g + p[:, None] * w
            squares += float(np.vdot(whole, whole))
        return squares**0.5

    def _snapshot(
        self, parameters: np.ndarray, with_gradient: bool, rough: bool = False
    ) -> Snapshot:
        self.snapshots += not rough
        with np.errstate(all="ignore"):  # A diverged trial is an answer like any other.
            if with_gradient:
                answer = self.engine.sum("loss_and_gradient", parameters)
                loss, gradient = answer[-2:].sum(dtype=np.float64), answer[:-2]
            else:
                loss, gradient = (
                    self.engine.sum("sample_loss" if rough else "loss", parameters),
                    None,
                )
            squares = [np.einsum("ij,ij->i", w, w) for w in self.layout.split(parameters)]
            penalty = np.concatenate(squares, dtype=np.float64) @ self.penalties / 2
        return Snapshot(parameters, float(loss + penalty), gradient)

    def _step_size(self, snapshot: Snapshot) -> float:
        if self.schedule.step_size is not None:
            return self.schedule.step_size
        n_rows = min(CURVATURE_BATCHES * self.schedule.batch_size, MAX_CURVATURE_ROWS)
        curvature = self.engine.sum("curvature", snapshot.parameters, self.bases, n_rows)
        # The tail's penalties are taken implicitly, and limit no step.
        curvature += float(self.penalties[: len(self.penalties) - self.layout.n_tail].max())
        if self.curvature:
            news = min(1, self.schedule.n_rows / FEW_ROWS)
            curvature = news * curvature + (1 - news) * self.curvature
        elif self.schedule.precondition:
            curvature = max(curvature, FIRST_CURVATURE)
        self.curvature = max(curvature, self.curvature / MAX_GROWTH, MIN_CURVATURE)
        return GAIN * min(1, self.schedule.batch_size / FULL_BATCH) ** 0.5 / self.curvature

    def _rule(self, snapshot: Snapshot) -> StepRule:
        return StepRule(
            self.penalties,
            self.bases,
            np.inf if self.schedule.published else MAX_PROMISE * snapshot.objective,
            self.schedule.atom,
            None if snapshot.gradient is None else snapshot.parameters,
            snapshot.gradient,
        )
