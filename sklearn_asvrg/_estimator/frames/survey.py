"""Learning an `Encoding`: each block of rows is surveyed where it is, and the surveys merged."""

import math
from collections.abc import Collection, Sequence
from itertools import chain
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .encoding import Encoding, column_name
from .readers import MISSING
from .split import Split

# A complete column's median only serves a gap that comes after the fit, so a sample will do.
MEDIAN_ROWS = 255


class Survey(NamedTuple):
    """What one block of rows says of X's columns. Positions are as in `Encoding`."""

    levels: dict[int, list[Any]]  # with None among them if a value is missing
    undeclared: list[int]  # the columns of categories whose type does not list the levels
    booleans: list[int]
    with_gaps: np.ndarray  # positions among the columns of numbers
    medians: dict[int, float]  # NaN for a column with no value
    library: str | None


def survey(rows: Split, estimator: Any) -> Survey:
    levels, undeclared = {}, []
    for position, column in rows.categories.items():
        has_gaps = (column.codes == MISSING).any()
        levels[position] = [*column.levels, None] if has_gaps else column.levels
        if not column.declared:
            undeclared.append(position)
    with_gaps = np.empty(0, int) if rows.complete else _columns_with_gaps(rows.numbers)
    fills = estimator._takes_missing_numbers or rows.booleans
    medians = _medians(rows.numbers, with_gaps) if fills else {}
    return Survey(levels, undeclared, rows.booleans, with_gaps, medians, rows.library)


def _columns_with_gaps(numbers: Any) -> np.ndarray:
    if sp.issparse(numbers):
        stored = slice(numbers.indptr[-1])
        return np.unique(numbers.indices[stored][np.isnan(numbers.data[stored])])
    return np.flatnonzero(np.isnan(numbers).any(axis=0))


def _medians(numbers: Any, with_gaps: np.ndarray) -> dict[int, float]:
    n_rows, n_columns = numbers.shape
    sample = numbers[np.linspace(0, n_rows - 1, min(n_rows, MEDIAN_ROWS)).astype(int)]
    if sp.issparse(numbers):  # A column that is mostly zeros has the median 0.
        stored = sample.tocoo()
        columns, which, counts = np.unique(stored.col, return_inverse=True, return_counts=True)
        sample = sp.csc_array((stored.data, (stored.row, which)), (sample.shape[0], len(columns)))
        common = 2 * counts >= sample.shape[0]
        columns, sample = columns[common], sample[:, common].toarray()
    else:
        columns = np.arange(n_columns)
    middle = np.sort(sample, axis=0)[len(sample) // 2]
    medians = dict(zip(columns.tolist(), middle.tolist(), strict=True))
    return medians | dict(zip(with_gaps.tolist(), _exact_medians(numbers, with_gaps), strict=True))


def _exact_medians(numbers: Any, columns: np.ndarray) -> list[float]:
    """A sample of a column that has gaps might hold nothing else."""
    if not len(columns):
        return []
    if sp.issparse(numbers):
        return [_median(column.toarray()) for column in sp.csr_array(numbers[:, columns].T)]
    return [_median(numbers[:, column]) for column in columns]


def _median(values: np.ndarray) -> float:
    """Return the middle one of the values that are not missing. It is a value that a row has."""
    values = values[~np.isnan(values)]
    return float(np.sort(values)[len(values) // 2]) if len(values) else np.nan


def merge(surveys: Sequence[Survey], estimator: Any, in_parts: str | None) -> Encoding:
    """Return the encoding of all the blocks.

    `in_parts` names the kind of fit, if it gets its rows a part at a time or in several processes.
    """
    first, n_columns = surveys[0], estimator.n_features_in_
    for each in surveys:
        if in_parts and each.undeclared:
            raise ValueError(
                f"{in_parts} needs the categories of the column "
                f"{column_name(estimator, each.undeclared[0])} declared, as no one part of the "
                "rows need have them all. Give it the type pandas.CategoricalDtype(categories) or "
                "polars.Enum(categories)."
            )
        if disputed := each.levels.keys() ^ first.levels.keys():
            raise ValueError(
                f"The column {column_name(estimator, min(disputed))} of X holds categories in one "
                "part of the rows, and numbers in another."
            )
    levels = {}
    for position in first.levels:
        found = dict.fromkeys(chain.from_iterable(each.levels[position] for each in surveys))
        levels[position] = _number_levels(found, column_name(estimator, position))

    fillable = None
    if not estimator._takes_missing_numbers:
        booleans = {position for each in surveys for position in each.booleans}
        # Among the numbers, a column moves up by the columns of categories before it.
        fillable = sorted(at - sum(other < at for other in levels) for at in booleans)
    medians = _median_of_medians([each.medians for each in surveys])
    flagged = np.unique(np.concatenate([each.with_gaps for each in surveys]))
    return Encoding(n_columns, levels, medians, fillable, flagged, first.library)


def _number_levels(found: Collection[Any], name: str) -> dict[Any, int]:
    """Sort the levels, so that the order of neither the rows nor a type's categories matters."""
    ordered = [level for level in found if level is not None]
    try:
        ordered.sort()
    except TypeError:
        types = sorted({type(level).__name__ for level in ordered})
        raise ValueError(
            f"The column {name} of X has categories of types that cannot be sorted together: "
            f"{', '.join(types)}. Convert them to strings."
        ) from None
    if None in found:
        ordered.append(None)
    return {level: position for position, level in enumerate(ordered)}


def _median_of_medians(blocks: list[dict[int, float]]) -> dict[int, float]:
    """A column that has no value in any block is left out, and so is filled with 0."""
    merged = {}
    for column in dict.fromkeys(chain.from_iterable(blocks)):
        medians = [block.get(column, 0.0) for block in blocks]
        known = [median for median in medians if not math.isnan(median)]
        if known and (median := median_high(known)) != 0:
            merged[column] = median
    return merged
