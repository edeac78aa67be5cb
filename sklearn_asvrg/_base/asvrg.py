"""The parameters that the ASVRG estimators share, and the schedule that they stand for."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._engines.local import LocalEngine
from .._solvers.asvrg import Epoch, InnerLoop, Schedule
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
MIN_BATCH, MAX_BATCH = 20, 100
# With fewer steps an epoch would not repay its snapshot.
MIN_STEPS = 50
# Far from the optimum a snapshot is soon stale, and corrects nothing.
PLAIN_EPOCHS = 2
# A corrected epoch draws each row this many times, and a plain one once.
CORRECTED_PASSES = 2


def make_schedule(estimator: Any, n_rows: int, *, warm: bool, chunk: bool = False) -> Schedule:
    """A `chunk` of a stream gets one plain pass: its gradient would correct toward it alone."""
    size = estimator.batch_size
    if size == "auto":
        size = np.clip(CORRECTED_PASSES * n_rows // MIN_STEPS, MIN_BATCH, MAX_BATCH)
    size = int(min(size, n_rows))

    def steps(passes: int) -> int:
        if estimator.epoch_size != "auto":
            return -(-estimator.epoch_size // size)
        return max(-(-passes * n_rows // size), 1 if chunk else MIN_STEPS)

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
    )


def make_generator(random_state: Any, rows_seen: int = 0) -> np.random.Generator:
    """A fit that continues another must not draw the same minibatches again."""
    return np.random.default_rng([check_random_state(random_state).randint(2**31 - 1), rows_seen])


def make_inner_loop(engine: Any, update: str) -> InnerLoop:
    """Return threads on shared parameters, or MPI's ranks around a server."""
    if isinstance(engine, LocalEngine):
        return engine.objective.run_epoch
    if update != "atom":
        raise ValueError(f'engine="mpi" needs update="atom": {update!r} is for shared memory.')
    from .._engines.star import Star

    return Star(engine) if engine.ranks.size > 1 else engine.own.objective.run_epoch


def history_entry(epoch: Epoch, n_rows: int, unit: float, gradient_norm: float) -> dict[str, float]:
    """A row of `history_`. `unit` is the user's objective over the solver's."""
    return {
        "objective": unit * epoch.kept.objective,
        "gradient_norm": unit * gradient_norm,
        "passes": epoch.snapshots + epoch.rows_drawn / n_rows,
        "step_size": epoch.step_size,
    }
