"""ASVRG: stochastic variance-reduced gradients, with threads that do not wait for each other.

Fang and Lin, "Parallel Asynchronous Stochastic Variance Reduction for Nonconvex Optimization",
AAAI 2017. An epoch takes the full gradient g at a snapshot x~. Then each thread repeats

    v = grad_B(x) - grad_B(x~) + g,    x <- x - eta P v

on minibatches B of its own, and the last x is the next snapshot. That v is SVRG's (Johnson and
Zhang, NIPS 2013), and "wild" reads and writes x with no lock as Hogwild does (Niu, Recht, Ré and
Wright, NIPS 2011). An SGD epoch has v = grad_B(x).

A snapshot's `parameters` are x~, its `gradient` is g, a rate is eta, and `bases` give P. The paper
has P = I and a given eta, which is `Schedule.published`. Otherwise eta follows the curvature, a
step's predicted reduction eta v'Pv is clipped, and an epoch that raises f is rolled back.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._model.layout import Layout
from ..._objectives.protocols import MinibatchLoss, StepRule
from .preconditioner import find_bases, no_bases
from .schedule import MIN_BATCH, Schedule
from .step_size import Momentum, StepControl

# No step may predict a reduction of more than this fraction of the objective.
MAX_REDUCTION = 0.2

InnerLoop = Callable[[np.ndarray, np.ndarray, int, StepRule], None]


@dataclass(frozen=True)
class Snapshot:
    parameters: np.ndarray
    loss: float
    penalties: np.ndarray  # those in `objective`
    objective: float
    gradient: np.ndarray | None  # of the loss alone, if the next epoch needs it
    sampled: bool  # whether the loss is only an estimate


@dataclass(frozen=True)
class Epoch:
    kept: Snapshot  # the start of this epoch if it was rolled back
    decrease: float  # of the objective, and negative or NaN if it was rolled back
    step_size: float
    rows_drawn: int  # so far
    snapshots: int  # so far


class ASVRG:
    """Minimises the objective's loss plus `penalties` times half of each row of weights, squared.

    `inner_loop(x, rates, batch_size, rule)` takes a step at each rate, and changes x in place.
    The caller may replace `penalties` between epochs.
    """

    def __init__(
        self,
        objective: MinibatchLoss,
        inner_loop: InnerLoop,
        layout: Layout,
        penalties: np.ndarray,
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        self.objective, self.inner_loop, self.layout = objective, inner_loop, layout
        self.penalties, self.schedule, self.rng = penalties, schedule, rng
        self.bases, self.snapshots = no_bases(layout), 0
        self.control, self.leading = StepControl(), dict[int, np.ndarray]()
        self.n_steps = self.measured_at = 0  # in a stream, over all its chunks

    def state(self) -> tuple[Any, ...]:
        """Return what `resume` takes, as plain numbers and arrays."""
        control = self.control
        if control.rolled_back or not self.schedule.shares_measurements:
            return control.safety, control.curvature
        shared = self.bases, list(self.leading.values()), self.n_steps, self.measured_at
        return control.safety, control.curvature, *shared

    def resume(
        self,
        safety: float,
        curvature: float,
        bases: Sequence[np.ndarray] = (),
        leading: Sequence[np.ndarray] = (),
        n_steps: int = 0,
        measured_at: int = 0,
    ) -> None:
        """Go on from an earlier solver's `state`. A stream's inputs may have changed in number."""
        self.control.safety, self.control.curvature = safety, curvature
        has_same_inputs = list(map(len, bases)) == list(map(len, self.bases))
        if self.schedule.shares_measurements and has_same_inputs:
            self.bases, self.leading = list(bases), dict(enumerate(leading))
            self.n_steps, self.measured_at = n_steps, measured_at

    def epochs(self, x: np.ndarray) -> Iterator[Epoch]:
        """The paper's Algorithm 2, from x, which is left as it is."""
        schedule, rows_drawn, self.momentum = self.schedule, 0, Momentum()
        snapshot = self._snapshot(x, schedule.is_svrg(0), schedule.sampled_start)
        for epoch in range(schedule.max_epochs):
            # 1. The snapshot and its full gradient.
            snapshot = self._up_to_date(snapshot, schedule.is_svrg(epoch))
            # 2. The preconditioner and the step size.
            if self._must_measure(epoch):
                self._precondition(snapshot, epoch)
                self._measure_curvature(snapshot)
                self.measured_at = self.n_steps
            rates = schedule.rates(self._step_size(), epoch)
            # 3. The threads' steps.
            x = self.momentum.start(snapshot.parameters)
            self.inner_loop(x, rates, schedule.batch_size, self._rule(snapshot))
            rows_drawn += len(rates) * schedule.batch_size
            self.n_steps += len(rates)
            # 4. Their end is the next snapshot.
            snapshot, decrease = self._keep_or_roll_back(snapshot, x, epoch)
            yield Epoch(snapshot, decrease, rates[0], rows_drawn, self.snapshots)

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

    def _snapshot(self, x: np.ndarray, with_gradient: bool, sampled: bool = False) -> Snapshot:
        if not sampled:
            self.snapshots += 1
        with np.errstate(all="ignore"):  # A diverged trial is an answer like any other.
            if with_gradient:
                loss, gradient = self.objective.loss_and_gradient(x)
            else:
                evaluate = self.objective.sample_loss if sampled else self.objective.loss
                loss, gradient = evaluate(x), None
            return Snapshot(x, loss, self.penalties, self._penalised(loss, x), gradient, sampled)

    def _up_to_date(self, snapshot: Snapshot, with_gradient: bool) -> Snapshot:
        if with_gradient and self.control.rolled_back:  # Workers cache the latest snapshot alone.
            return self._snapshot(snapshot.parameters, True)
        if snapshot.penalties is self.penalties:
            return snapshot
        objective = self._penalised(snapshot.loss, snapshot.parameters)
        return replace(snapshot, penalties=self.penalties, objective=objective)

    def _penalised(self, loss: float, x: np.ndarray) -> float:
        return float(loss + self.layout.penalty(x, self.penalties))

    def _must_measure(self, epoch: int) -> bool:
        """Tell whether the bases and the curvature have failed, or would now grow too old.

        A young network changes quickly, so its own serve for no more steps than it had taken.
        """
        age = self.n_steps + self.schedule.steps(epoch) - self.measured_at
        return self.control.rolled_back or age > min(self.measured_at, self.schedule.max_age)

    def _precondition(self, snapshot: Snapshot, epoch: int) -> None:
        """A stream's chunk of under one batch shows no leading directions."""
        if self.schedule.precondition and self.schedule.n_rows >= MIN_BATCH:
            first = 0 if epoch == 0 else 1  # The first layer's inputs never change.
            problem = self.objective, self.layout, snapshot.parameters
            self.bases[first:] = find_bases(*problem, first, self.leading, self.rng)

    def _measure_curvature(self, snapshot: Snapshot) -> None:
        schedule, control = self.schedule, self.control
        if schedule.step_size is not None:
            return
        n_rows, _ = schedule.curvature_sample()
        curvature = self.objective.curvature(snapshot.parameters, self.bases, n_rows)
        # The rare columns' penalties are taken implicitly, and limit no step.
        curvature += float(self.penalties[: len(self.penalties) - self.layout.n_rare].max())
        weight = min(1, schedule.n_rows / MIN_BATCH)
        control.measure(curvature, weight, schedule.precondition and not schedule.convex)

    def _step_size(self) -> float:
        schedule, control = self.schedule, self.control
        if schedule.step_size is not None:
            return control.safety * schedule.step_size
        _, gain = schedule.curvature_sample()
        return control.safety * gain / control.curvature

    def _rule(self, snapshot: Snapshot) -> StepRule:
        return StepRule(
            self.penalties,
            self.bases,
            np.inf if self.schedule.published else MAX_REDUCTION * snapshot.objective,
            self.schedule.update,
            None if snapshot.gradient is None else snapshot.parameters,
            snapshot.gradient,
        )

    def _keep_or_roll_back(
        self, before: Snapshot, x: np.ndarray, epoch: int
    ) -> tuple[Snapshot, float]:
        """Return the snapshot to go on from, and how much lower the objective is at x."""
        schedule = self.schedule
        after = self._snapshot(x, schedule.is_svrg(epoch + 1))
        if before.sampled and not after.objective < before.objective:
            before = self._snapshot(before.parameters, False)
        decrease = before.objective - after.objective
        if schedule.published and not np.isfinite(decrease):
            raise ValueError(
                f"Training diverged with step_size={schedule.step_size}. "
                'Use a smaller step_size, or "auto".'
            )
        self.control.record(kept := decrease >= 0 or schedule.published)
        self.momentum.record(before.parameters, kept and schedule.accelerates(epoch))
        return after if kept else before, decrease


def history_entry(epoch: Epoch, n_rows: int, unit: float, gradient_norm: float) -> dict[str, float]:
    """A row of `history_`. `unit` is the user's objective over the solver's."""
    return {
        "objective": unit * epoch.kept.objective,
        "gradient_norm": unit * gradient_norm,
        "passes": epoch.snapshots + epoch.rows_drawn / n_rows,
        "step_size": epoch.step_size,
    }
