"""Among how many tasks the dual stage divides a batch, and how they get their values."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._objectives.dual import ColumnSizes

# What a step takes, in visits to a stored value: to solve a row, to handle a task's part of a row,
# to send its part of a row's margin, and to read what another task has sent.
ROW_COST, PART_COST, MARGIN_COST, LETTER_COST = 20, 5, 1, 70
# What a batch's two waits take, and how much more for each doubling of the tasks.
WAIT_COST, DOUBLING_COST = 600, 200
# Dealing almost doubles the work, however many tasks there are. Cutting every row costs as much
# once there are so many tasks, and a part has at most so many values.
LEAST_DEALING_TASKS, LONGEST_DEALT_PART = 6, 12


class Division(NamedTuple):
    n_tasks: int
    batch_rows: float  # of all the tasks together
    deals: bool  # whether each deals out its own rows' values, or cuts its part from every row

    def pays(self, work_per_row: float) -> bool:
        """Whether each task spends longer on its share of a batch than on the sharing."""
        n_tasks, batch_rows, deals = self
        share = batch_rows * (work_per_row + ROW_COST) / n_tasks
        waiting = WAIT_COST + DOUBLING_COST * math.log2(n_tasks)
        for_every_row = (MARGIN_COST if deals else PART_COST) * batch_rows
        return n_tasks <= batch_rows and share >= for_every_row + LETTER_COST * n_tasks + waiting


def divide(sizes: ColumnSizes, n_threads: int, batch_rows: Callable[[int], float]) -> Division:
    """Return the most tasks that pay, or else one. `batch_rows` is a function of their number."""
    least_dealing = max(LEAST_DEALING_TASKS, sizes.work_per_row / LONGEST_DEALT_PART)
    for n_tasks in range(n_threads, 0, -1):
        deals = sizes.can_be_dealt and n_tasks >= least_dealing
        division = Division(n_tasks, batch_rows(n_tasks), deals)
        if division.pays(sizes.work_per_row):
            break
    return division
