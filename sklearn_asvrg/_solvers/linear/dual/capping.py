"""Which columns the dual stage caps, and among how many tasks it divides a batch.

Rows that are solved at once each correct what they have in common, and together overshoot. The
load of a batch is its size, times the rows' mean overlap, times how far each corrects its margin:

    load = size * sum_j r_j s_j density_j / (sum_j r_j s_j + 1 / (step * C * l'')),

where s_j is column j's mean square, and its step is r_j times the others'. A few frequent or raw
columns make most of that overlap. They get r_j = cap / s_j, with the highest cap that the
load allows.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...._model.penalty import Penalty
from ...._objectives.dual import ColumnSizes, Division
from .tasks import divide

# The proximal weight over the rows' condition number. SDCA and the moves of the centre then
# converge at about the same rate.
PROXIMITY = 0.25
# For the columns and for the intercept. The epochs diverge near a total of 2.5.
MAX_LOAD, INTERCEPT_LOAD = 0.9, 0.5
# If they do, the stage begins again with so many times less.
CALMING = 4
# Threads meet twice in a batch, so it should take some microseconds: so many values. It has at
# most sqrt(n) rows, so that a capped column is in enough of them for a Newton step.
BATCH_VALUES = 2**13
# A column is raw if its values' squares are this many times the typical ones.
RAW = 10
# The most capped columns, for one output.
MAX_CAPPED = 1024
# The first sample for the capped columns' Hessian has this many rows for each.
ROWS_PER_COLUMN = 10
# A batch has at least this many rows, if the load allows.
LEAST_BATCH = 4
# A factor of count^3 / this many stored values takes a small part of as long as visiting them.
FACTOR_SPEED = 20
# A classifier's rows lose curvature as they are fitted. These are fractions of the first.
EARLY_CURVATURE, SETTLED_CURVATURE = 0.5, 0.25


@dataclass(frozen=True)
class Caps:
    rows: np.ndarray  # of a point: the capped columns, and then -1 for the intercept
    scales: np.ndarray  # r
    raw: np.ndarray  # whether each is raw, as the intercept is
    overlap: float  # of the other columns
    division: Division
    batch: int  # its rows for each task
    step: float  # for the first epoch
    condition: float  # of a usual row
    rows_per_column: float  # in the Hessian's first sample

    def calmer(self) -> "Caps":
        """Return those of a second attempt, which has one copy, a smaller batch and no sample.

        The load is that of a mean row. Rows with less norm or more curvature overshoot further.
        And if a sample misses a stiff direction, every Newton step overshoots along it.
        """
        return replace(
            self,
            division=self.division._replace(n_copies=1),
            batch=math.ceil(self.batch / CALMING),
            step=balanced_step(self.condition),
            rows_per_column=math.inf,
        )


def balanced_step(condition: Any, n_copies: int = 1) -> Any:
    """Return 1 / (1 + kappa). The copies' shares add to kappa, so they need less of their own."""
    return 1 / (1 + PROXIMITY * condition / n_copies**0.5)


def choose_caps(sizes: ColumnSizes, penalty: Penalty, n_threads: int) -> Caps | None:
    """Return None if the rows overlap too much to be solved even one at a time."""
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
    inertia = norms + 1 / (early * curvature * balanced_step(conditions))

    # The largest batch that each candidate allows. Every raw column has to be capped.
    values = squares / densities
    typical = np.median(values) if len(top) else 0
    allowed = np.where(overlaps > 0, MAX_LOAD * inertia / overlaps, np.inf)
    allowed[caps > RAW * typical] = 0
    allowed = allowed[: int(MAX_CAPPED / sizes.n_outputs**0.5) + 1]

    batch_rows = partial(_batch_rows, sizes, allowed)
    if not batch_rows(1) >= 1:
        return None
    widest = min(_affordable_columns(sizes, 2), len(allowed) - 1)
    division = divide(sizes, conditions[widest], n_threads, batch_rows)
    n_copies, n_tasks = division
    batch = int(batch_rows(n_tasks) // n_tasks)
    chosen = int(np.argmax(allowed >= batch * n_tasks))
    # A merge shortens the steps of all frequent columns, so as many as can get Newton's.
    order = np.argsort(top[: chosen if n_copies == 1 else max(chosen, widest)])
    intercept_scale = 0.0
    if penalty.fit_intercept:
        intercept_scale = INTERCEPT_LOAD * inertia[chosen] / (batch * n_tasks)
    if penalty.intercept_curvature:  # Its step must not outrun its own penalty.
        intercept_scale = min(intercept_scale, penalty.l2 / penalty.intercept_curvature)
    return Caps(
        rows=np.append(top[order], -1),
        scales=np.append(np.minimum(caps[chosen] / squares[order], 1), intercept_scale),
        raw=np.append(values[order] > RAW * typical, penalty.fit_intercept),
        overlap=uncapped[chosen],
        division=division,
        batch=batch,
        step=balanced_step(conditions[chosen], n_copies),
        condition=conditions[chosen],
        rows_per_column=ROWS_PER_COLUMN * n_copies**0.5,  # Their threads share the work.
    )


def _batch_rows(sizes: ColumnSizes, allowed: np.ndarray, n_tasks: int) -> float:
    """Return the size of a batch, given the largest that each number of caps allows."""
    wanted = min(sizes.n_rows**0.5, BATCH_VALUES * _growth(n_tasks) / sizes.work_per_row)
    affordable = _affordable_columns(sizes, n_tasks)
    wanted = max(min(wanted, allowed[: 1 + affordable].max()), LEAST_BATCH)
    return min(wanted, allowed.max())


def _affordable_columns(sizes: ColumnSizes, n_tasks: int) -> int:
    """Return how many columns' factor, count^3, costs a small part of an epoch."""
    epoch_work = sizes.n_rows * sizes.work_per_row
    return int(_growth(n_tasks) * (FACTOR_SPEED * epoch_work / sizes.n_outputs**2) ** (1 / 3))


def _growth(n_tasks: int) -> float:
    """More tasks wait longer for each other, so their batch is so many times that of two."""
    return (n_tasks / 2) ** 0.5


def _sums_from(values: np.ndarray) -> np.ndarray:
    return np.append(values[::-1].cumsum()[::-1], 0)
