"""Which columns the dual stage caps, and among how many tasks it divides a batch.

Rows that are solved at once each correct what they have in common, and together overshoot. The
load of a batch is its size, times the rows' mean overlap, times how far each corrects its margin:

    load = size * sum_j r_j s_j density_j / (sum_j r_j s_j + 1 / (step * C * l'')),

where s_j is column j's mean square, and its step is r_j times the others'. A few frequent or raw
columns make most of that overlap. They get r_j = cap / s_j, with the highest cap that the
load allows.

Most of what the capped columns still add to the load lies along one direction, their mean row. Many
tasks need a larger batch, so for them the steps in that direction alone are damped further.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import dsymv

from ...._model.penalty import Penalty
from ...._objectives.dual import ColumnSizes
from .tasks import ROW_COST, divide

# The proximal weight over the rows' condition number. SDCA and the moves of the centre then
# converge at about the same rate.
PROXIMITY = 0.25
# For the columns and for the intercept. The epochs diverge near a total of 2.5.
MAX_LOAD, INTERCEPT_LOAD = 0.9, 0.5
# For columns that vary together. They do so in a cluster of like rows, which may have smaller norms
# and more curvature than the mean row. On click logs the squared hinge diverges near 0.65.
CLUSTER_LOAD = 0.35
# Threads meet twice in a batch, so it should take some microseconds: so many values. It has at
# most sqrt(n) rows, so that a capped column is in enough of them for a Newton step.
BATCH_VALUES = 2**13
# Where damping allows a larger batch, it grows until each task has this much work in it.
TASK_WORK = 2**12
# Two threads wait so little that the larger batch gains them nothing.
LEAST_DAMPING_THREADS = 3
# A column is raw if its values' squares are this many times the typical ones.
RAW = 10
# The most capped columns, for one output.
MAX_CAPPED = 1024
# A batch has at least this many rows, if the load allows.
LEAST_BATCH = 4
# A factor of count^3 / this many stored values takes a small part of as long as visiting them.
FACTOR_SPEED = 20
# The capped columns' correlations come from so many rows for each, and so many power iterations.
ROWS_PER_COLUMN, POWER_STEPS = 8, 8
# A classifier's rows lose curvature as they are fitted. These are fractions of the first.
EARLY_CURVATURE, SETTLED_CURVATURE = 0.5, 0.25


@dataclass(frozen=True)
class Caps:
    rows: np.ndarray  # of a point: the capped columns, and then -1 for the intercept
    scales: np.ndarray  # r
    damped: np.ndarray  # d
    raw: np.ndarray  # whether each is raw, as the intercept is
    overlap: float  # of the other columns
    n_tasks: int
    deals: bool  # whether they deal out their rows' values
    batch: int  # its rows for each task
    step: float  # for the first epoch
    condition: float  # of a usual row

    def scaled(self, moves: np.ndarray) -> np.ndarray:
        """Return the part of some moves that the capped columns make: (diag(r) - d d') moves."""
        return self.scales[:, np.newaxis] * moves - np.outer(self.damped, self.damped @ moves)


def balanced_step(condition: Any) -> Any:
    """Return 1 / (1 + kappa)."""
    return 1 / (1 + PROXIMITY * condition)


def choose_caps(
    sizes: ColumnSizes,
    penalty: Penalty,
    n_threads: int,
    sampled_products: Callable[[np.ndarray, int], np.ndarray],
) -> Caps | None:
    """Return None if the rows overlap too much to be solved even one at a time.

    `sampled_products` takes some columns, and how many rows to sample.
    """
    order = np.argsort(-sizes.squares, kind="stable")
    top, squares, densities = sizes.columns[order], sizes.squares[order], sizes.densities[order]
    # Each candidate caps the columns before it. The last is for data with no frequent column.
    caps = np.append(squares, squares[-1] if len(top) else 0)
    norms = sizes.other_squares + _sums_from(squares) + caps * np.arange(len(caps))
    uncapped = sizes.other_overlap + _sums_from(squares * densities)
    overlaps = uncapped + caps * np.r_[0, densities.cumsum()]
    curvature = sizes.mean_curvature / penalty.l2
    early, settled = (EARLY_CURVATURE, SETTLED_CURVATURE) if sizes.saturates else (1, 1)
    conditions = settled * curvature * norms
    steps = balanced_step(conditions)
    inertia = norms + 1 / (early * curvature * steps)

    # The largest batch that each candidate allows. Every raw column has to be capped.
    values = squares / densities
    typical = np.median(values) if len(top) else 0
    allowed = np.where(overlaps > 0, MAX_LOAD * inertia / overlaps, np.inf)
    allowed[caps > RAW * typical] = 0
    allowed = allowed[: int(MAX_CAPPED / penalty.n_outputs**0.5) + 1]

    n_tasks, batch_rows, deals = divide(
        sizes, n_threads, partial(_batch_rows, sizes, allowed, penalty.n_outputs)
    )
    if not batch_rows >= 1:
        return None
    count = int(np.argmax(allowed >= batch_rows // n_tasks * n_tasks))
    order, cap = np.argsort(top[:count]), caps[count]
    scales, damped = cap / squares[order], np.zeros(count)

    rows_per_task = TASK_WORK / (sizes.work_per_row + ROW_COST)
    if count and n_threads >= LEAST_DAMPING_THREADS and n_threads * rows_per_task > batch_rows:
        products = sampled_products(top[order], ROWS_PER_COLUMN * count)
        damped, together = _damped_mean(products, scales)
        along_mean = MAX_LOAD / (uncapped[count] + cap)  # The capped now count as one column.
        least, most = batch_rows, inertia[count] * min(along_mean, CLUSTER_LOAD / (together * cap))
        n_tasks, batch_rows, deals = divide(
            sizes, n_threads, lambda n: max(least, min(n * rows_per_task, most))
        )
    batch, intercept_scale = int(batch_rows // n_tasks), 0.0
    if penalty.fit_intercept:
        intercept_scale = INTERCEPT_LOAD * inertia[count] / (batch * n_tasks)
    if penalty.intercept_curvature:  # Its step must not outrun its own penalty.
        intercept_scale = min(intercept_scale, penalty.l2 / penalty.intercept_curvature)
    return Caps(
        rows=np.append(top[order], -1),
        scales=np.append(scales, intercept_scale),
        damped=np.append(damped, 0),
        raw=np.append(values[order] > RAW * typical, penalty.fit_intercept),
        overlap=uncapped[count],
        n_tasks=n_tasks,
        deals=deals,
        batch=batch,
        step=steps[count],
        condition=conditions[count],
    )


def _batch_rows(sizes: ColumnSizes, allowed: np.ndarray, n_outputs: int, n_tasks: int) -> float:
    """Return the size of a batch, given the largest that each number of caps allows."""
    growth = (n_tasks / 2) ** 0.5  # More tasks wait longer for each other.
    wanted = min(sizes.n_rows**0.5, BATCH_VALUES * growth / sizes.work_per_row)
    # A larger batch is not worth a block whose factor, count^3, costs more than part of an epoch.
    epoch_work = sizes.n_rows * sizes.work_per_row
    affordable = growth * (FACTOR_SPEED * epoch_work / n_outputs**2) ** (1 / 3)
    wanted = max(min(wanted, allowed[: 1 + int(affordable)].max()), LEAST_BATCH)
    return min(wanted, allowed.max())


def _damped_mean(products: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, float]:
    """Return d, and how many of the columns vary together, from a sample's products.

    With each column scaled to a mean square of 1, the rows overlap by |mean|^2 along their mean, of
    which d leaves 1. Along any other direction they overlap by the covariance's largest eigenvalue
    at most.
    """
    squares = products.diagonal()
    units = np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    mean = units * products[-1] * units[-1]
    mean[-1] = units[-1] = 0
    vector, together = np.random.default_rng(0).normal(size=len(mean)), 0.0
    for _ in range(POWER_STEPS):
        vector /= np.linalg.norm(vector) or 1
        vector = units * dsymv(1, products.T, units * vector) - mean * (mean @ vector)
        together = float(np.linalg.norm(vector))
    overlap = max(mean @ mean, 1)
    return np.sqrt(scales * (1 - 1 / overlap) / overlap) * mean[:-1], together


def _sums_from(values: np.ndarray) -> np.ndarray:
    return np.append(values[::-1].cumsum()[::-1], 0)
