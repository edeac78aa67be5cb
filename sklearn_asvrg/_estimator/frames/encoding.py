"""How a table's columns become the matrix that a model multiplies.

The matrix has X's numbers first, then a flag for each of those columns that had missing values in
the fit, and then a one-hot block for each column of categories. `stock.py` states the same map as
scikit-learn's transformers. Those take as long as a small fit, so they only serve the export.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .readers import MISSING, Coded
from .split import Split

UNSEEN = -1  # in place of the position of a level that the model has no column for
# The matrix is CSR once that is the quicker form. In dense values, a stored one costs about this
# much, and so does a row.
STORED_VALUE_COST = 4
SPARSE_ROW_COST = 32


def column_name(estimator: Any, position: int) -> str:
    """Return what a message calls a column of X."""
    names = getattr(estimator, "feature_names_in_", None)
    return str(position) if names is None else repr(names[position])


def missing_label(levels: dict[Any, int]) -> str:
    """Return what a column's missing level is called. No other level has that name."""
    label = "nan"
    while label in levels:
        label += "_"
    return label


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a fit learnt of X's columns. A pickle holds these fields, by their names."""

    n_columns: int  # of X
    # For the position in X of each column of categories, its levels' positions in its one-hot
    # block. The level None stands for a missing value.
    levels: dict[int, dict[Any, int]]
    # The rest counts positions among the columns of numbers, and nothing has an entry for each of
    # those, as a sparse X may have billions.
    medians: dict[int, float]  # those that are not 0
    fillable: list[int] | None  # the columns whose median may fill a gap. None is all of them.
    flagged: np.ndarray  # the columns that have a flag
    library: str | None  # that of the fit's frame

    @property
    def numeric(self) -> np.ndarray:
        """The positions in X of the columns of numbers."""
        return np.delete(np.arange(self.n_columns), list(self.levels))

    @property
    def width(self) -> int:
        return self._n_dense + sum(map(len, self.levels.values()))

    @property
    def sources(self) -> np.ndarray:
        """For each column of the matrix, the position in X of the column that it comes from."""
        counts = [len(levels) for levels in self.levels.values()]
        categorical = np.repeat(np.array(list(self.levels), int), counts)
        return np.r_[self.numeric, self.numeric[self.flagged], categorical]

    @property
    def adds_columns(self) -> bool:
        return bool(self.levels) or len(self.flagged) > 0

    @property
    def sparse(self) -> bool:
        """Whether dense rows become a CSR matrix."""
        n_stored = self._n_dense + len(self.levels)
        return self.width > SPARSE_ROW_COST + STORED_VALUE_COST * n_stored

    @property
    def _n_dense(self) -> int:
        return self.n_columns - len(self.levels) + len(self.flagged)

    def names(self, columns: Sequence[str]) -> list[str]:
        """Return the matrix's names, given X's. They are those of scikit-learn's transformers."""
        names = [columns[position] for position in self.numeric]
        names += [f"missingindicator_{names[at]}" for at in self.flagged]
        for position, levels in self.levels.items():
            labels = (missing_label(levels) if level is None else level for level in levels)
            names += [f"{columns[position]}_{label}" for label in labels]
        return names

    def matrix(self, rows: Split, estimator: Any, training: bool = False) -> Any:
        """Return the encoded rows. Those for `training` may bring no new level.

        The estimator only gives messages their names.
        """
        numbers = rows.numbers
        if not rows.complete or len(self.flagged):
            numbers = self._fill_and_flag(numbers, estimator)
        if not self.levels:
            return numbers
        ones, start = np.empty((numbers.shape[0], len(self.levels)), np.intp), numbers.shape[1]
        for at, (position, levels) in enumerate(self.levels.items()):
            name = column_name(estimator, position)
            ones[:, at] = _find_ones(rows.categories[position], levels, start, name, training)
            start += len(levels)
        if self.sparse or sp.issparse(numbers):
            return _sparse_matrix(numbers, ones, self.width)
        return _dense_matrix(numbers, ones, self.width)

    def _fill_and_flag(self, numbers: Any, estimator: Any) -> Any:
        if sp.issparse(numbers):
            numbers = sp.csr_array(numbers, copy=True)
            numbers.sum_duplicates()
            gaps = np.isnan(numbers.data)
            with_gaps, which = np.unique(numbers.indices[gaps], return_inverse=True)
            numbers.data[gaps] = self._fills(with_gaps, estimator)[which]
            flags = sp.csr_array((gaps, numbers.indices, numbers.indptr), numbers.shape)
            flags = flags[:, self.flagged]
            flags.eliminate_zeros()
            return sp.hstack([numbers, flags], format="csr", dtype=numbers.dtype)
        gaps, n_numbers = np.isnan(numbers), numbers.shape[1]
        with_gaps, fills = np.flatnonzero(gaps.any(axis=0)), np.zeros(n_numbers)
        fills[with_gaps] = self._fills(with_gaps, estimator)
        matrix = np.empty((len(numbers), self._n_dense), numbers.dtype)
        matrix[:, :n_numbers], matrix[:, n_numbers:] = numbers, gaps[:, self.flagged]
        np.copyto(matrix[:, :n_numbers], fills, where=gaps)
        return matrix

    def _fills(self, with_gaps: np.ndarray, estimator: Any) -> np.ndarray:
        """Return what stands in for a missing value in each of these columns."""
        if self.fillable is not None and len(refused := np.setdiff1d(with_gaps, self.fillable)):
            name = column_name(estimator, self.numeric[refused[0]])
            raise ValueError(
                f"Input X contains NaN in its column {name}, and {type(estimator).__name__} takes "
                "no missing numbers. Fill them in, as sklearn.impute.SimpleImputer does with "
                "add_indicator=True, or use a network such as MLPClassifierASVRG, which takes them."
            )
        return np.array([self.medians.get(column, 0.0) for column in with_gaps.tolist()])


def _find_ones(
    column: Coded, known: dict[Any, int], start: int, name: str, training: bool
) -> np.ndarray:
    """Return the matrix's column that holds each row's 1. The one-hot block begins at `start`."""
    # The code MISSING picks the last entry.
    positions = np.array([known.get(level, UNSEEN) for level in (*column.levels, None)])
    if (positions[:-1] == UNSEEN).any():
        used = np.unique(column.codes[column.codes != MISSING])
        unseen = [column.levels[code] for code in used[positions[used] == UNSEEN]]
        _check_unseen(unseen, known, name, training)
    return np.where(positions == UNSEEN, UNSEEN, start + positions)[column.codes]


def _check_unseen(unseen: list[Any], known: dict[Any, int], name: str, training: bool) -> None:
    if not unseen:
        return
    if training:
        raise ValueError(
            f"The column {name} of X has categories that the model has no weights for, such as "
            f"{unseen[0]!r}. To continue a fit, declare every category from the first call on, "
            "with pandas.CategoricalDtype or polars.Enum."
        )
    # The postcode 1011 is not "1011", and every row would count as unseen without a word.
    example = next(iter(known))
    if example is not None and isinstance(unseen[0], str) != isinstance(example, str):
        raise ValueError(
            f"The column {name} of X has values such as {unseen[0]!r}, but the model was fitted on "
            f"categories of another type, such as {example!r}. Convert the column to that type."
        )


def _dense_matrix(numbers: np.ndarray, ones: np.ndarray, width: int) -> np.ndarray:
    matrix = np.zeros((len(numbers), width), numbers.dtype)
    matrix[:, : numbers.shape[1]] = numbers
    places = ones + width * np.arange(len(matrix))[:, np.newaxis]
    matrix.ravel()[places[ones != UNSEEN]] = 1
    return matrix


def _sparse_matrix(numbers: Any, ones: np.ndarray, width: int) -> sp.csr_array:
    n_rows, n_numbers = numbers.shape
    if sp.issparse(numbers):
        one_hot = _sparse_matrix(np.empty((n_rows, 0), numbers.dtype), ones, width)
        return sp.hstack([numbers, one_hot[:, n_numbers:]], format="csr")
    # Each row gets a slot for every column of X, and then the slots that hold a zero are dropped.
    n_slots = n_numbers + ones.shape[1]
    index = sp.get_index_dtype(maxval=max(n_rows * n_slots, width))
    values, columns = np.empty((n_rows, n_slots), numbers.dtype), np.empty((n_rows, n_slots), index)
    values[:, :n_numbers], values[:, n_numbers:] = numbers, ones != UNSEEN
    columns[:, :n_numbers], columns[:, n_numbers:] = np.arange(n_numbers), np.maximum(ones, 0)
    starts = n_slots * np.arange(n_rows + 1, dtype=index)
    matrix = sp.csr_array((values.ravel(), columns.ravel(), starts), (n_rows, width))
    matrix.eliminate_zeros()
    return matrix
