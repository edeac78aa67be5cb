"""How the tasks of a pass divide a CSR matrix: into groups of rows, and ranges of columns."""

import math
from typing import Any

import numpy as np

# In visits to a stored value: to find a range's part of a row, to pass over one of the row's other
# values, and to clear an entry of a buffer and add it up later.
PART_COST, SKIP_COST, BUFFER_COST = 20, 0.15, 1.5
# To tell whether a row is in a sample.
DRAW_COST = 1
# Tasks repeat some of each other's work, and all of it passes through the same memory. So a pass
# takes no more of them than keep its work within this many times one task's.
MOST_WORK = 2
# How many stored values a sample takes.
SAMPLED_VALUES = 2**12


def tiles_for_sums(
    n_rows: int, n_stored: int, shape: tuple[int, int, int], is_ordered: bool, n_threads: int
) -> tuple[int, int]:
    """Return how many groups and how many ranges give the columns' sums soonest.

    Each group needs a buffer of this `shape`, which is costly for a wide X. The tasks of a group
    share it, but each has to find its range in every row, which is costly for short rows.
    """
    n_panels, size = shape[0], math.prod(shape)

    def visits(n_ranges: int) -> float:
        """Of one panel's tasks together."""
        if n_ranges == 1:
            return n_stored
        return n_stored + n_ranges * (PART_COST * n_rows + SKIP_COST * n_stored)

    def work(n_groups: int, n_ranges: int) -> float:
        return n_panels * visits(n_ranges) + BUFFER_COST * n_groups * size

    def duration(tiles: tuple[int, int]) -> float:
        n_groups, n_ranges = tiles
        turns = math.ceil(n_panels * n_groups * n_ranges / n_threads)
        task = visits(n_ranges) / n_groups / n_ranges
        return turns * task + BUFFER_COST * n_groups * size / n_threads

    # Beyond two, the buffers must not outgrow X.
    most_groups = min(n_threads, max(2, n_stored // max(size, 1)))
    candidates = [
        (n_groups, n_ranges)
        for n_groups in range(1, most_groups + 1)
        for n_ranges in range(1, (n_threads // n_groups if is_ordered else 1) + 1)
        if work(n_groups, n_ranges) <= MOST_WORK * work(1, 1)
    ]
    return min(candidates, key=duration)


def most_stripes(n_rows: int, n_sampled: float, per_row: float, in_block: float) -> int:
    """Return how many tasks may share a matrix of products, where each reads every sampled row.

    A row has `per_row` values, of which `in_block` enter the products.
    """
    reading = DRAW_COST * n_rows + n_sampled * (PART_COST + per_row)
    pairs = n_sampled * in_block**2 / 2
    # stripes * reading + pairs <= MOST_WORK * (reading + pairs)
    return MOST_WORK + int((MOST_WORK - 1) * pairs / max(reading, 1))


def sampled_columns(X: Any) -> np.ndarray:
    """Return the columns of some stored values, in order."""
    return np.sort(X.indices[np.random.default_rng(0).choice(X.nnz, min(X.nnz, SAMPLED_VALUES))])


def split_rows(starts: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the bounds of groups of rows that hold about as many values each."""
    marks = np.arange(n_groups + 1) * int(starts[-1]) // n_groups
    bounds = np.searchsorted(starts, marks.astype(starts.dtype)).astype(np.int64)
    bounds[-1] = len(starts) - 1
    return bounds


def split_columns(sample: np.ndarray, work: np.ndarray, n_ranges: int, width: int) -> np.ndarray:
    """Return the bounds of ranges of columns that take about as long.

    `sample` is from `sampled_columns`, and `work` is what each of its values takes.
    """
    totals = work.cumsum()
    cuts = np.searchsorted(totals, np.arange(1, n_ranges) * totals[-1] / n_ranges)
    return np.r_[0, sample[cuts], width].astype(np.int64)
