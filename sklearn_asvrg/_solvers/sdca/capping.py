"""Which columns the dual stage caps, and whether it suits a problem at all.

Rows that are solved at once each correct what they have in common, and together overshoot. The
load of a batch is its size, times the rows' mean overlap, times how far each corrects its margin:

    load = size * sum_j r_j s_j density_j / (sum_j r_j s_j + 1 / (step * C * q (1 - q))),

where s_j is column j's mean square, and its step is r_j times the others'. A few frequent or raw
columns make most of that overlap. They get r_j = cap / s_j, with the highest cap that the
load allows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._objectives.dual import ColumnSizes
from ..._runtime.work import MAX_BLOCK

# The proximal weight over the rows' condition number. SDCA and the moves of the centre then
# converge at about the same rate.
PROXIMITY = 0.25
# For the columns and for the intercept. The epochs diverge near a total of 2.5.
MAX_LOAD, INTERCEPT_LOAD = 0.9, 0.5
# Threads meet twice in a batch, so it should take some microseconds: so many values. It has at
# most sqrt(n) rows, so that a capped column is in enough of them for a Newton step.
BATCH_VALUES = 2**13
# A column is raw if its values' squares are this many times the typical ones.
RAW = 10
# Beyond this condition number, too many columns are raw for any but L-CommDir's preconditioner.
MAX_CONDITION = 1e6


@dataclass(frozen=True)
class Caps:
    rows: np.ndarray  # of a point: the capped columns, and then -1 for the intercept
    scales: np.ndarray  # r
    raw: np.ndarray  # whether each is raw, as the intercept is
    overlap: float  # of the other columns
    batch: int  # its rows for each thread
    step: float  # for the first epoch


def balanced_step(condition: Any) -> Any:
    """Return 1 / (1 + kappa)."""
    return 1 / (1 + PROXIMITY * condition)


def choose_caps(
    sizes: ColumnSizes, C: float, n_outputs: int, n_threads: int, intercept: bool
) -> Caps | None:
    """Return None where L-CommDir alone is the quicker route."""
    limit, cost = int(MAX_BLOCK / n_outputs**0.5), C * sizes.mean_weight
    order = np.argsort(-sizes.squares, kind="stable")
    top, squares, densities = (values[order] for values in sizes[:3])
    # Each candidate caps the columns before it. The last is for data with no frequent column.
    caps = np.append(squares, squares[-1] if len(top) else 0)
    norms = sizes.other_squares + _sums_from(squares) + caps * np.arange(len(caps))
    uncapped = sizes.other_overlap + _sums_from(squares * densities)
    overlaps = uncapped + caps * np.r_[0, densities.cumsum()]
    # At the start q (1 - q) is a quarter, but most rows are soon surer of their class.
    steps = balanced_step(conditions := cost * norms / 16)
    inertia = norms + 8 / (cost * steps)

    values = squares / densities
    typical = np.median(values) if len(top) else 0
    growth = (n_threads / 2) ** 0.5
    rows = min(sizes.n_rows**0.5, BATCH_VALUES * growth / sizes.work_per_row)
    sizes_allowed = MAX_LOAD * inertia / (overlaps + 1e-300) * (caps <= RAW * typical)
    sizes_allowed = sizes_allowed[: limit + 1]
    # A larger batch is not worth a block whose factor, count^3, costs more than part of an epoch.
    affordable = (20 * growth**3 * sizes.n_rows * sizes.work_per_row / n_outputs**2) ** (1 / 3)
    rows = min(rows, sizes_allowed[: 1 + int(affordable)].max())
    batch = int(min(max(rows, 4 * n_threads), sizes_allowed.max()) // n_threads)
    count = int(np.argmax(sizes_allowed >= batch * n_threads))
    if not batch or not conditions[count] <= MAX_CONDITION:
        return None
    order = np.argsort(top[:count])
    intercept_scale = intercept * INTERCEPT_LOAD * inertia[count] / (batch * n_threads)
    return Caps(
        rows=np.append(top[order], -1),
        scales=np.append(caps[count] / squares[order], intercept_scale),
        raw=np.append(values[order] > RAW * typical, intercept),
        overlap=uncapped[count],
        batch=batch,
        step=steps[count],
    )


def _sums_from(values: np.ndarray) -> np.ndarray:
    return np.append(values[::-1].cumsum()[::-1], 0)
