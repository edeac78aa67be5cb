"""What ASVRG fixes before it starts: the batches, the epochs and the shape of the rates."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from ..._data.sampling import SAMPLE_ROWS

# Larger batches waste rows, and smaller ones waste the sweep over the weights that each step makes.
MIN_BATCH, FULL_BATCH = 24, 144
# What staleness costs goes with the rows in all the threads' batches, so more threads take fewer.
# Without the limit, five epochs of 16 simulated workers end 62% higher.
MAX_ROWS_IN_FLIGHT = 576
# With fewer steps an epoch would not repay its snapshot.
MIN_STEPS = 50
# To measure the bases and the curvature takes longer than a short epoch's steps. So a network's
# serve for up to this many steps. Small fits then take 3 to 26% less time, for the same loss.
MAX_AGE = 200
# A stream's rows change too. With MAX_AGE its loss is about 1% higher.
MAX_STREAM_AGE = 50
# Far from the optimum a snapshot is soon stale, and reduces no variance.
SGD_EPOCHS = 2
# An SVRG epoch draws each row this many times, and an SGD epoch once. With one pass, six epochs
# take 20% less time and end 57% higher.
SVRG_PASSES = 2
# So small a sample's curvature includes a minibatch's noise, which limits the step as well.
# With one batch's, six epochs end 24% higher.
CURVATURE_BATCHES = 2
# The step decays linearly to 0 over this last fraction of an epoch, to end with little noise.
# Over the whole epoch, five end 14% higher.
DECAY_FRACTION = 0.5
# The automatic step times the curvature, for batches of FULL_BATCH rows or more. At 2 a quadratic
# would diverge. Smaller batches vary more about the sample, and get less. At 1, six epochs end 23%
# higher.
GAIN = 1.5


@dataclass(frozen=True)
class Schedule:
    n_rows: int  # that have weight
    max_epochs: int
    sgd_epochs: int  # how many come first, without variance reduction
    sgd_steps: int  # in one of those
    svrg_steps: int  # in one of the others
    batch_size: int
    step_size: float | None  # None for automatic
    step_decay: float
    precondition: bool
    update: str
    n_workers: int = 1  # the updates that are under way at a time
    convex: bool = False
    sampled_start: bool = False  # a sample gives the first objective, as any epoch beats it
    max_age: int = 0  # in steps, of the bases and the curvature
    is_chunk: bool = False  # of a stream, whose next chunk takes those over

    @property
    def published(self) -> bool:
        """Whether this is the paper's algorithm, which clips no step and rolls back no epoch."""
        return self.step_size is not None and not self.precondition

    @property
    def shares_measurements(self) -> bool:
        return self.is_chunk and self.max_age > 0

    def steps(self, epoch: int) -> int:
        return self.svrg_steps if self.is_svrg(epoch) else self.sgd_steps

    def rates(self, rate: float, epoch: int) -> np.ndarray:
        """Return the rate of each step of an epoch."""
        rate /= 1 + self.step_decay * epoch
        n_steps = self.steps(epoch)
        if self.published:
            return np.full(n_steps, rate)
        left = 1 - np.arange(n_steps) * (1 / n_steps)
        return rate * np.minimum(1, left / DECAY_FRACTION)

    def curvature_sample(self) -> tuple[int, float]:
        """Return how many rows measure the curvature, and the step times that curvature.

        Many workers' small batches are sampled together, which hides the noise of each. Noise goes
        as 1 / sqrt(rows), and the gain makes up for both that and a batch under FULL_BATCH.
        """
        size = min(self.batch_size, FULL_BATCH)
        together = min(size * self.n_workers, FULL_BATCH)
        return CURVATURE_BATCHES * together, GAIN * (size / FULL_BATCH * size / together) ** 0.5

    def is_svrg(self, epoch: int) -> bool:
        return self.sgd_epochs <= epoch < self.max_epochs

    def accelerates(self, epoch: int) -> bool:
        """Whether the next epoch takes momentum from this one."""
        return self.convex and self.precondition and self.is_svrg(epoch)


def make_schedule(
    settings: Any,
    n_rows: int,
    n_workers: int,
    *,
    warm: bool,
    chunk: bool = False,
    convex: bool = False,
) -> Schedule:
    """`settings` has the ASVRG estimators' parameters.

    A `chunk` of a stream gets one pass of SGD: its gradient would correct toward it alone.
    """
    size = settings.batch_size
    if size == "auto":
        size = min(SVRG_PASSES * n_rows // MIN_STEPS, MAX_ROWS_IN_FLIGHT // n_workers)
        size = min(max(size, MIN_BATCH), FULL_BATCH)
    size = int(min(size, n_rows))
    if chunk:  # Even batches, so that few rows come twice.
        size = ceil(n_rows / ceil(n_rows / size))

    def steps(passes: int) -> int:
        if settings.epoch_size != "auto":
            return ceil(settings.epoch_size / size)
        return max(ceil(passes * n_rows / size), 1 if chunk else MIN_STEPS)

    step_size = None if settings.step_size == "auto" else float(settings.step_size)
    precondition = settings.preconditioner is not None
    published = step_size is not None and not precondition
    update = settings.update
    if update == "auto":  # Ordered threads repeat exactly, but the paper's never wait.
        update = "wild" if published or settings.random_state is None else "ordered"
    max_epochs, sgd_epochs = 1 if chunk else settings.max_iter, SGD_EPOCHS
    if chunk or not settings.variance_reduction:
        sgd_epochs = max_epochs
    elif warm or published:
        sgd_epochs = 0
    max_age = MAX_STREAM_AGE if chunk else MAX_AGE
    return Schedule(
        n_rows=n_rows,
        max_epochs=max_epochs,
        sgd_epochs=sgd_epochs,
        sgd_steps=steps(1),
        svrg_steps=steps(SVRG_PASSES),
        batch_size=size,
        step_size=step_size,
        step_decay=settings.step_decay,
        precondition=precondition,
        update=update,
        n_workers=n_workers,
        convex=convex,
        sampled_start=sgd_epochs > 0 and not warm and n_rows > 2 * SAMPLE_ROWS,
        max_age=max_age if precondition and step_size is None and not convex else 0,
        is_chunk=chunk,
    )
