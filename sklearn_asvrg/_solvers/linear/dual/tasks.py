"""How the dual stage divides an epoch among threads: into copies of the weights, and their tasks.

A copy's tasks wait for each other twice in every batch, and each handles a part of every row.
Copies meet once in an epoch, but they need more epochs, and each passes over all the weights.
"""

import math
from collections.abc import Callable
from functools import cache

from ...._objectives.dual import ColumnSizes, Division
from ...._runtime.memory import count_affordable

# What a step takes, in visits to a stored value: to solve a row, to handle a task's part of a row,
# to read what another task has sent, and to copy a weight and merge it later.
ROW_COST, PART_COST, LETTER_COST, COPY_COST = 20, 1, 70, 2.5
# What a batch's two waits take, and how much more for each doubling of the tasks.
WAIT_COST, DOUBLING_COST = 600, 200
# What one thread does between two epochs. Copies double it, as they cap more columns.
SERIAL_COST = 5e5
# Ranges of columns are uneven. Beyond two, each further task adds this fraction to the longest.
STRAGGLING = 0.2
# A division must gain at least this fraction of its number of threads.
LEAST_EFFICIENCY = 0.4
# Each further copy adds this fraction to the epochs, and every copy as much again at this condition
# number. From about three times that, even two copies can take several times the epochs.
MORE_EPOCHS, STIFF = 0.1, 10


def divide(
    sizes: ColumnSizes, condition: float, n_threads: int, batch_rows: Callable[[int], float]
) -> Division:
    """Return the quickest division of those that waste little.

    `condition` is a usual row's. `batch_rows` gives a copy's batch, for a number of tasks.
    """
    stiffness = condition * sizes.unevenness / STIFF

    @cache
    def per_row(n_tasks: int) -> float:
        """Return how long a copy takes over a row."""
        duration = (sizes.work_per_row + ROW_COST) / n_tasks
        if n_tasks == 1:
            return duration
        if not (batch := batch_rows(n_tasks)) >= n_tasks:
            return math.inf
        meeting = LETTER_COST * n_tasks + WAIT_COST + DOUBLING_COST * math.log2(n_tasks)
        return duration * (1 + STRAGGLING * (n_tasks - 2)) + PART_COST + meeting / batch

    def duration(division: Division) -> float:
        n_copies, n_tasks = division
        epoch = sizes.n_rows / n_copies * per_row(n_tasks) + SERIAL_COST
        if n_copies == 1:
            return epoch
        epoch += COPY_COST * sizes.width / n_tasks + SERIAL_COST
        return epoch * (1 + MORE_EPOCHS * (n_copies - 1 + n_copies * stiffness * stiffness))

    # A second task gains as much as a second copy, in less memory. Under softmax, copies take
    # several times the epochs.
    wanted = n_threads // 2 if sizes.n_outputs == 1 else 1
    most_copies = max(count_affordable(wanted, 8 * sizes.width), 1)
    candidates = (
        Division(n_copies, n_tasks)
        for n_copies in range(1, most_copies + 1)
        for n_tasks in range(1, n_threads // n_copies + 1)
    )
    most_work = duration(Division(1, 1)) / LEAST_EFFICIENCY
    return min((c for c in candidates if c.n_threads * duration(c) <= most_work), key=duration)
