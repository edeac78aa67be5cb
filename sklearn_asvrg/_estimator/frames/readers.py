"""One way to read the columns of a pandas frame, a polars frame and an array of objects.

pandas and polars are optional, so neither is imported unless X is one of its frames.
"""

import sys
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .sparse_columns import has_sparse_columns, sparse_matrix

MISSING = -1  # the code of a missing value, as in pandas
# These two keep a prediction of one row quick, and change no result. To list a pandas type's levels
# is quicker than to find those that the rows have, and a Python loop than a few calls of polars.
FEW_LEVELS = 200
FEW_ROWS = 1000


class Coded(NamedTuple):
    """A column whose row i holds `levels[codes[i]]`, unless that code is MISSING."""

    levels: list[Any]
    codes: np.ndarray
    declared: bool = False  # whether the levels come from the column's type, and not from its rows


class Reader(Protocol):
    """A table's columns. The questions about a type take one of `dtypes`."""

    names: list[Any]
    dtypes: list[Any]

    def is_numeric(self, dtype: Any) -> bool:
        """Tell whether the type holds only real numbers or booleans."""

    def is_boolean(self, dtype: Any) -> bool: ...

    def is_categorical(self, dtype: Any) -> bool: ...

    def is_unreadable(self, dtype: Any) -> bool:
        """Tell whether the type alone shows that a model has no use for its values."""

    def coded(self, position: int, all_levels: bool) -> Coded:
        """Return a column of any type. `all_levels` asks for the declared ones that no row has."""

    def numbers(self, positions: list[int], converted: dict[int, np.ndarray]) -> Any:
        """Return these columns as one matrix. Those that are not numeric are given, `converted`."""


def reader_of(X: Any) -> Reader:
    library = frame_library(X)
    if library is None:
        return _ArrayReader(X)
    return _PandasReader(X) if library == "pandas" else _PolarsReader(X)


def frame_library(X: Any) -> str | None:
    """Return "pandas" or "polars" if X is a frame of that library."""
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module is not None and isinstance(X, module.DataFrame):
            return name
    return None


def is_missing(value: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA does not say."""
    same = value == value if isinstance(value, Hashable) else True
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _code_objects(values: Iterable[Any]) -> Coded:
    positions: dict[Any, int] = {}
    codes = np.array([positions.setdefault(value, len(positions)) for value in values], np.intp)
    present = np.array([not is_missing(value) for value in positions], bool)
    levels = [value for value, kept in zip(positions, present, strict=True) if kept]
    return Coded(levels, np.where(present, present.cumsum() - 1, MISSING)[codes])


class _ArrayReader:
    """A 2D array of objects. Only a column's values say what it holds."""

    def __init__(self, X: Any) -> None:
        self.X = X
        self.names = list(range(X.shape[1]))
        self.dtypes = [X.dtype] * X.shape[1]

    def is_numeric(self, dtype: Any) -> bool:
        return False

    is_boolean = is_categorical = is_unreadable = is_numeric

    def coded(self, position: int, all_levels: bool) -> Coded:
        return _code_objects(self.X[:, position])

    def numbers(self, positions: list[int], converted: dict[int, np.ndarray]) -> Any:
        columns = [converted[position] for position in positions]
        return np.reshape(columns, (len(positions), len(self.X))).T


class _PandasReader:
    def __init__(self, X: Any) -> None:
        self.X, self.names, self.dtypes = X, X.columns.tolist(), X.dtypes.tolist()

    def is_numeric(self, dtype: Any) -> bool:
        return dtype.kind in "biuf"

    def is_boolean(self, dtype: Any) -> bool:
        return dtype.kind == "b"

    def is_categorical(self, dtype: Any) -> bool:
        return dtype.name == "category" or dtype.name.startswith("dictionary")  # The last: Arrow's

    def is_unreadable(self, dtype: Any) -> bool:
        return dtype.kind in "mMc"

    def coded(self, position: int, all_levels: bool) -> Coded:
        values = self.X[self.names[position]].array  # scikit-learn refuses names that repeat.
        if values.dtype.name == "category" and (all_levels or len(values.categories) < FEW_LEVELS):
            return Coded(values.categories.tolist(), values.codes, declared=True)
        codes, levels = values.factorize()
        return Coded(levels.tolist(), codes)

    def numbers(self, positions: list[int], converted: dict[int, np.ndarray]) -> Any:
        frame, dtypes = self.X, {self.dtypes[position] for position in positions}
        if converted:
            frame = frame.copy(deep=False)
            for position, values in converted.items():
                frame.isetitem(position, values)
        if len(positions) < len(self.dtypes):
            frame = frame.take(positions, axis=1)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            single = np.result_type(bool, *dtypes) == np.float32
            return frame.to_numpy(np.float32 if single else np.float64)
        if has_sparse_columns(frame):
            return sparse_matrix(frame)
        return frame.to_numpy(np.float64, na_value=np.nan)


class _PolarsReader:
    def __init__(self, X: Any) -> None:
        import polars

        self.pl, self.X, self.names, self.dtypes = polars, X, X.columns, X.dtypes

    def is_numeric(self, dtype: Any) -> bool:
        return dtype.is_numeric() or dtype == self.pl.Boolean

    def is_boolean(self, dtype: Any) -> bool:
        return dtype == self.pl.Boolean

    def is_categorical(self, dtype: Any) -> bool:
        return dtype in (self.pl.Enum, self.pl.Categorical)

    def is_unreadable(self, dtype: Any) -> bool:
        return dtype.is_temporal() or dtype.is_nested()

    def coded(self, position: int, all_levels: bool) -> Coded:
        pl, column = self.pl, self.X.to_series(position)
        declared = all_levels and column.dtype == pl.Enum
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if not declared and (not is_text or len(column) < FEW_ROWS):
            return _code_objects(column.to_list())
        if not declared:  # The levels of a Categorical are shared with other columns.
            column = column.cast(pl.String)
            column = column.cast(pl.Enum(column.drop_nulls().unique()))
        codes = np.nan_to_num(column.to_physical().to_numpy(), nan=MISSING).astype(np.intp)
        return Coded(column.dtype.categories.to_list(), codes, declared)

    def numbers(self, positions: list[int], converted: dict[int, np.ndarray]) -> Any:
        pl, frame = self.pl, self.X
        if not positions:
            return np.empty((len(frame), 0))
        if converted or len(positions) < len(self.dtypes):
            frame = pl.DataFrame(
                {self.names[at]: converted.get(at, frame.to_series(at)) for at in positions}
            )
        # NumPy has no decimals, no 128-bit integers and no booleans with nulls.
        wide = any(dtype.is_decimal() or str(dtype).endswith("128") for dtype in set(frame.dtypes))
        matrix = None if wide else frame.to_numpy()
        if matrix is None or matrix.dtype == object:
            matrix = frame.cast(pl.Float64).to_numpy()
        return matrix
