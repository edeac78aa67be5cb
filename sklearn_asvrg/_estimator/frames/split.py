"""Which of a table's columns are numbers, and which are categories."""

from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .readers import Coded, frame_library, reader_of


class Split(NamedTuple):
    """Some rows of X, before they are encoded."""

    numbers: Any  # a dense or CSR matrix of all the columns that are not categories
    categories: dict[int, Coded]  # by position in X
    booleans: list[int]  # the positions in X of the boolean columns, in which any model takes a gap
    library: str | None = None  # that of a frame
    complete: bool = False  # whether `numbers` is known to have no NaN


def split_table(X: Any, categorical: Collection[int] | None) -> Split:
    """Split a frame or an array of objects.

    `categorical` has the positions of a fitted model's categories. If it is None, each column's
    type decides.
    """
    table = reader_of(X)
    categories, converted, booleans = {}, {}, []
    for position, dtype in enumerate(table.dtypes):
        if table.is_numeric(dtype) and position not in (categorical or ()):
            if table.is_boolean(dtype):
                booleans.append(position)
            continue
        name = table.names[position]
        if table.is_unreadable(dtype):
            raise _unreadable(name, dtype)
        try:
            column = table.coded(position, all_levels=categorical is None)
        except (TypeError, NotImplementedError):  # Values such as lists have no hash.
            raise _unreadable(name, "lists or other containers") from None
        if categorical is None:
            is_category = table.is_categorical(dtype) or _holds_text(column, name)
        else:
            is_category = position in categorical
        if is_category:
            categories[position] = column
        else:
            converted[position] = _as_numbers(column, name)
            if all(isinstance(level, bool | np.bool_) for level in column.levels):
                booleans.append(position)
    others = [position for position in range(len(table.dtypes)) if position not in categories]
    return Split(table.numbers(others, converted), categories, booleans, frame_library(X))


def _holds_text(column: Coded, name: Any) -> bool:
    """Tell strings from numbers. A column with no value at all counts as strings."""
    types = set(map(type, column.levels))
    text = {kind for kind in types if issubclass(kind, str)}
    for kind in types - text:
        if not issubclass(kind, Real | Decimal | np.bool_) or issubclass(kind, np.timedelta64):
            raise _unreadable(name, kind.__name__)
    if text and text != types:
        example = next(level for level in column.levels if type(level) in text)
        raise ValueError(
            f"The column {name!r} of X mixes numbers with strings, such as {example!r}. Convert "
            "it to numbers if it holds amounts, or to strings if it holds categories."
        )
    return text == types


def _as_numbers(column: Coded, name: Any) -> np.ndarray:
    try:
        values = np.array([*map(float, column.levels), np.nan])  # MISSING picks the last.
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The column {name!r} of X held numbers when the model was fitted, but now it does "
            f"not: {error}."
        ) from None
    return values[column.codes]


def _unreadable(name: Any, kind: Any) -> ValueError:
    return ValueError(
        f"The column {name!r} of X holds values of a type that a model cannot read: {kind}. Drop "
        "it, or convert it to numbers or strings. Dates and times can become a number of days "
        "since some start, or categories such as the month and the weekday."
    )
