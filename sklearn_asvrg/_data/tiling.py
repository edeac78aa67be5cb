"""How the tasks of a pass divide a CSR matrix: into groups of rows, and ranges of columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# In visits to a stored value: to find a range's part of a row, to pass over one of the row's other
# values, and to clear an entry of a buffer and add it up later.
PART_COST, SKIP_COST, BUFFER_COST = 20, 0.15, 1.5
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

    def cost(tiles: tuple[int, int]) -> float:
        n_groups, n_ranges = tiles
        task = n_stored / n_groups / n_ranges
        if n_ranges > 1:
            task += (PART_COST * n_rows + SKIP_COST * n_stored) / n_groups
        turns = math.ceil(n_panels * n_groups * n_ranges / n_threads)
        return turns * task + BUFFER_COST * n_groups * size / n_threads

    # Beyond two, the buffers must not outgrow X.
    groups = range(1, min(n_threads, max(2, n_stored // max(size, 1))) + 1)
    candidates = [(n_groups, 1) for n_groups in groups]
    if is_ordered:
        candidates += [(n_groups, n_threads // n_groups) for n_groups in groups]
    return min(candidates, key=cost)


def split_rows(starts: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the bounds of groups of rows that hold about as many values each."""
    marks = np.arange(n_groups + 1) * int(starts[-1]) // n_groups
    bounds = np.searchsorted(starts, marks.astype(starts.dtype)).astype(np.int64)
    bounds[-1] = len(starts) - 1
    return bounds


def split_columns(
    X: Any, n_ranges: int, work_of: Callable[[np.ndarray], np.ndarray] = np.ones_like
) -> np.ndarray:
    """Return the bounds of ranges of columns that take about as long, by a sample of the values.

    `work_of` tells what a value takes in each of some columns.
    """
    if n_ranges == 1 or not X.nnz:
        return np.r_[np.zeros(n_ranges, np.int64), X.shape[1]]
    sample = np.sort(X.indices[np.random.default_rng(0).choice(X.nnz, min(X.nnz, SAMPLED_VALUES))])
    work = work_of(sample).cumsum()
    cuts = np.searchsorted(work, np.arange(1, n_ranges) * work[-1] / n_ranges)
    return np.r_[0, sample[cuts], X.shape[1]].astype(np.int64)
