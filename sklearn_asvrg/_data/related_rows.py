"""Which rows are copies or relatives of each other, and so must be held out together.

Otherwise the held-out rows have twins in training, and reward a network for memorising them.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._kernels.matrix.rows import Rows
from .._kernels.network.row_hashes import half_hashes
from .._runtime.work import row_blocks

# Equal rows are copies if they are this many times as frequent as chance would make them.
COPY_EXCESS = 10
# So many pairs of neighbouring rows show whether neighbours are alike.
N_PAIRS = 1000
# Rows that are only sorted by one column share that one. Runs grow to their full length as
# neighbours go from sharing the first number of columns to sharing the second.
SHARED_COLUMNS = 1.25, 2.25


def find_families(
    X: Any,
    y: np.ndarray,
    strata: np.ndarray,
    rows: np.ndarray,
    longest_run: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a number for each of these rows. A run of neighbours and their copies share one."""
    shared = _shared_columns(X, strata, rows, rng)
    length = round(np.interp(shared, SHARED_COLUMNS, [1, max(longest_run, 1)]))
    runs = _runs(X, rows, length) if length > 1 else np.arange(len(rows))
    return runs[_originals(X, y, rows)]


@np.errstate(over="ignore", invalid="ignore")
def _runs(X: Any, rows: np.ndarray, length: int) -> np.ndarray:
    """Number the runs. In every `length` rows one ends, where the step to the next is longest."""
    sample = np.arange(0, len(rows) - 1, len(rows) // N_PAIRS + 1)
    usual = np.ravel(abs(X[rows[sample + 1]] - X[rows[sample]]).mean(axis=0))
    factors = np.divide(1, usual, np.zeros_like(usual), where=usual > 0)
    steps = np.zeros((len(rows) // length + 1, length))
    for block in row_blocks(len(rows) - 1, X.size / X.shape[0]):
        some = X[rows[block.start : block.stop + 1]]
        lengths = abs(some[1:] - some[:-1]) @ factors
        steps.flat[block.start : block.start + len(lengths)] = lengths
    ends = steps.argmax(axis=1) + length * np.arange(len(steps))
    return np.searchsorted(ends, np.arange(len(rows)))


def _originals(X: Any, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the position in `rows` of the first row that each is a copy of, or else its own.

    A table of a few categories repeats its rows by chance, as its new rows will. To hold those out
    together would hide whole categories from training. Chance repeats a row about as often as it
    would pair the row's two halves, and it need not repeat the target.
    """
    matrix, positions = Rows(X), np.arange(len(rows))
    blocks = row_blocks(len(rows), X.size / X.shape[0])
    even, odd = np.vstack([half_hashes(matrix, rows[block]) for block in blocks]).T
    sorted_hashes = np.sort(hashes := even + odd)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return positions
    _, firsts, cells, sizes = np.unique(hashes, True, True, True)
    other_target = (y[rows] != y[rows[firsts[cells]]]).any(axis=1)
    one_target = np.bincount(cells, other_target) == 0
    by_chance = _frequencies(even)[firsts] * _frequencies(odd)[firsts] / len(rows)
    are_copies = one_target & (sizes > COPY_EXCESS * by_chance)
    return np.where(are_copies[cells], firsts[cells], positions)


def _frequencies(values: np.ndarray) -> np.ndarray:
    """Return how often each value occurs."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[numbers]


def _shared_columns(
    X: Any, strata: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> float:
    """Return in about how many columns a row is nearer to the next than to a stranger.

    The stranger is of the next row's stratum, so rows that are only sorted by class share nothing.
    Only a row's non-zero columns count, so that a one-hot block counts once.
    """
    if len(rows) < 2:
        return 0.0
    chosen = rng.permutation(len(rows) - 1)[:N_PAIRS]
    by_stratum = rows[np.argsort(strata[rows], kind="stable")]
    starts, ends = (
        np.searchsorted(strata[by_stratum], strata[rows[chosen + 1]], side)
        for side in ("left", "right")
    )
    triples = np.c_[rows[chosen], rows[chosen + 1], by_stratum[rng.integers(starts, ends)]]
    blocks = row_blocks(len(triples), triples.shape[1] * X.size / X.shape[0])
    return sum(_votes(*(X[some] for some in triples[block].T)) for block in blocks) / len(triples)


@np.errstate(over="ignore", invalid="ignore")
def _votes(own: Any, following: Any, strangers: Any) -> int:
    """Count the non-zero values that are nearer to the following row's, less those farther."""
    nearer = abs(strangers - own) - abs(following - own)
    nearer = nearer.multiply(own != 0).data if sp.issparse(own) else nearer[own != 0]
    return int(np.count_nonzero(nearer > 0) - np.count_nonzero(nearer < 0))
