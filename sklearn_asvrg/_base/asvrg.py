"""The parameters that the ASVRG estimators share, and the schedule that they stand for."""

from math import ceil
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._engines.local import LocalEngine
from .._objectives.network_minibatches import SAMPLE_ROWS
from .._solvers.asvrg import FULL_BATCH, Epoch, InnerLoop, Schedule
from .parameters import BOOLEAN, NOT_NEGATIVE, POSITIVE, integer, one_of

ASVRG_RULES = {
    "update": one_of("wild", "atom"),
    "batch_size": one_of("auto") | integer(1),
    "step_size": one_of("auto") | POSITIVE,
    "step_decay": NOT_NEGATIVE,
    "epoch_size": one_of("auto") | integer(1),
    "preconditioner": one_of("auto", None),
    "variance_reduction": BOOLEAN,
    "engine": one_of("auto", "mpi"),
}

# Larger batches waste rows, and smaller ones waste the sweep over the weights that each step makes.
MIN_BATCH, MAX_BATCH = 24, FULL_BATCH
# What staleness costs goes with the rows in all the threads' batches, so more threads take fewer.
MAX_ROWS_IN_FLIGHT = 576
# With fewer steps an epoch would not repay its snapshot.
MIN_STEPS = 50
# Far from the optimum a snapshot is soon stale, and corrects nothing.
PLAIN_EPOCHS = 1
# A corrected epoch draws each row this many times, and a plain one once.
CORRECTED_PASSES = 2


class ASVRGMixin:
    update: str

    def _inner_loop(self, engine: Any) -> tuple[InnerLoop, int]:
        """Return what runs an epoch, and how many updates it has under way at a time.

        That is threads on shared parameters, or MPI's ranks around a server. To simulate a delay,
        override this.
        """
        n_workers = int(engine.sum("threads_at_work"))
        if isinstance(engine, LocalEngine):
            return engine.objective.run_epoch, n_workers
        if self.update != "atom":
            raise ValueError('engine="mpi" needs update="atom": "wild" is for shared memory.')
        from .._engines.star import Star

        return Star(engine) if engine.ranks.size > 1 else engine.own.objective.run_epoch, n_workers


def make_schedule(
    estimator: Any,
    n_rows: int,
    n_workers: int,
    *,
    warm: bool,
    chunk: bool = False,
    min_steps: int = MIN_STEPS,
) -> Schedule:
    """A `chunk` of a stream gets one plain pass: its gradient would correct toward it alone."""
    size = estimator.batch_size
    if size == "auto":
        size = min(CORRECTED_PASSES * n_rows // MIN_STEPS, MAX_ROWS_IN_FLIGHT // n_workers)
        size = np.clip(size, MIN_BATCH, MAX_BATCH)
    size = int(min(size, n_rows))
    if chunk:  # Even batches, so that few rows come twice.
        size = ceil(n_rows / ceil(n_rows / size))

    def steps(passes: int) -> int:
        if estimator.epoch_size != "auto":
            return ceil(estimator.epoch_size / size)
        return max(ceil(passes * n_rows / size), 1 if chunk else min_steps)

    step_size = None if estimator.step_size == "auto" else float(estimator.step_size)
    precondition = estimator.preconditioner is not None
    max_epochs = 1 if chunk else estimator.max_iter
    if chunk or not estimator.variance_reduction:
        plain_epochs = max_epochs
    else:
        plain_epochs = 0 if warm or (step_size and not precondition) else PLAIN_EPOCHS
    return Schedule(
        n_rows=n_rows,
        max_epochs=max_epochs,
        plain_epochs=plain_epochs,
        plain_steps=steps(1),
        corrected_steps=steps(CORRECTED_PASSES),
        batch_size=size,
        step_size=step_size,
        step_decay=estimator.step_decay,
        precondition=precondition,
        atom=estimator.update == "atom",
        rough_start=plain_epochs > 0 and not warm and n_rows > 2 * SAMPLE_ROWS,
    )


def make_generator(random_state: Any, rows_seen: int = 0) -> np.random.Generator:
    """A fit that continues another must not draw the same minibatches again."""
    return np.random.default_rng([check_random_state(random_state).randint(2**31 - 1), rows_seen])


def history_entry(epoch: Epoch, n_rows: int, unit: float, gradient_norm: float) -> dict[str, float]:
    """A row of `history_`. `unit` is the user's objective over the solver's."""
    return {
        "objective": unit * epoch.kept.objective,
        "gradient_norm": unit * gradient_norm,
        "passes": epoch.snapshots + epoch.rows_drawn / n_rows,
        "step_size": epoch.step_size,
    }
