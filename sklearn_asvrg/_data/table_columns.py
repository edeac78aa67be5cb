"""Which of X's columns a table encodes, and with how many ramps.

An encoded column costs every step a row of weights for each ramp, and the fitted network a few
units. So each kind of column has an allowance, which shrinks one column at a time as X grows, and
the least useful go first. The others are only standardised, and stay sparse if they are rare.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .standardisation import ColumnStatistics

# Numeric columns share about so many ramps, and none that has any gets fewer than MIN_RAMPS.
ALL_RAMPS, MIN_RAMPS = 1024, 4
# Up to so many numeric columns are all encoded. Far more are pixels, embeddings or words, which
# gain nothing from ramps. But a few that are seldom 0 always get them, as amounts beside those.
MAX_NUMERIC, MIN_FILLED = 256, 8
# A column is filled if this fraction of its values are not 0.
FILLED = 0.99
# Up to so many other columns are all encoded, and of twice as many none is.
MAX_FLAGS = 128
# The rows are sorted into so many bins by a column, to see whether the targets depend on it.
N_BINS = 16


class Sample(NamedTuple):
    """Some rows' values in some columns, and their targets as numbers or indicators."""

    values: np.ndarray
    targets: np.ndarray


class Encoded(NamedTuple):
    columns: np.ndarray  # in increasing order
    n_ramps: np.ndarray  # 0 for a flag
    sample: np.ndarray  # of the columns that have ramps


def choose_encoded(
    statistics: ColumnStatistics, n_rows: int, sample_of: Callable[[np.ndarray], Sample]
) -> Encoded:
    """`sample_of` draws rows, and returns these columns of them."""
    numeric = statistics.is_numeric()
    n_numeric = int(numeric.sum())
    candidates = np.flatnonzero(numeric)
    if not _numeric_allowance(n_numeric):  # Only those that may be filled are worth a look.
        candidates = candidates[statistics.origins[candidates] != 0]
    sample = sample_of(candidates)
    n_ramps = _share_ramps(sample, n_numeric, n_rows)

    # A few values, such as a hash's collisions give, are worth ramps only in a narrow table.
    n_others = len(numeric) - np.count_nonzero(n_ramps)
    flag_allowance = int(np.clip(2 * MAX_FLAGS - n_others, 0, MAX_FLAGS))
    if not flag_allowance:
        n_distinct = 1 + np.count_nonzero(np.diff(np.sort(sample.values, axis=0), axis=0), axis=0)
        n_ramps[n_distinct <= MIN_RAMPS] = 0

    all_ramps = np.zeros(len(numeric), int)
    all_ramps[candidates] = n_ramps
    chosen = all_ramps > 0
    if flag_allowance:
        chosen |= _best(statistics.density, ~chosen, flag_allowance)
    return Encoded(np.flatnonzero(chosen), all_ramps[chosen], sample.values[:, n_ramps > 0])


def _share_ramps(sample: Sample, n_numeric: int, n_rows: int) -> np.ndarray:
    """Return the ramps of each of the sample's columns, which are some of X's numeric ones."""
    n_columns = sample.values.shape[1]
    most = int(2 * (np.log2(n_rows) + 1))  # twice Sturges's rule for a histogram's bins
    if not n_columns or n_numeric * most <= ALL_RAMPS:
        return np.full(n_columns, most)
    relevance = _relevance(*sample)
    filled = np.count_nonzero(sample.values, axis=0) >= FILLED * len(sample.values)
    chosen = _best(relevance, np.ones(n_columns, bool), _numeric_allowance(n_numeric))
    chosen |= _best(relevance, filled, max(_numeric_allowance(int(filled.sum())), MIN_FILLED))
    n_ramps = np.round(ALL_RAMPS * relevance / relevance.sum()).clip(MIN_RAMPS, most)
    return np.where(chosen, n_ramps, 0).astype(int)


def _numeric_allowance(n_numeric: int) -> int:
    """It is 98 of 300 columns, 17 of 400, and none of an image or a vocabulary."""
    if n_numeric <= MAX_NUMERIC:
        return n_numeric
    return int(MAX_NUMERIC * (MAX_NUMERIC / n_numeric) ** 6)


def _best(scores: np.ndarray, eligible: np.ndarray, count: int) -> np.ndarray:
    """Mark the `count` eligible columns of the highest scores."""
    places = np.flatnonzero(eligible)
    marks = np.zeros(len(scores), bool)
    marks[places[np.argsort(-scores[places], kind="stable")[:count]]] = True
    return marks


def _relevance(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return how far the targets' means differ between each column's bins. Chance gives about 1.

    It is the root of a one-way analysis of variance's ratio. Equal values are in a random order.
    """
    deviations = (targets - targets.mean(axis=0)).astype(np.float32)
    if not (variance := float(np.mean(deviations**2, axis=0).sum())) > 0:
        return np.ones(values.shape[1])
    starts = np.unique(np.arange(N_BINS) * len(values) // N_BINS)
    sizes = np.diff(starts, append=len(values))
    between = np.empty(values.shape[1])
    for column, order in enumerate(np.argsort(np.ascontiguousarray(values.T))):
        sums = np.add.reduceat(deviations[order], starts)
        between[column] = np.sum(sums**2 / sizes[:, None])
    return np.sqrt(np.maximum(between / (variance * N_BINS), 1))
