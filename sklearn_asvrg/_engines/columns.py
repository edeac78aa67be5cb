"""What travels to and from a worker's objective: only its own columns, and half of a block."""

from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from math import isqrt
from typing import Any, Protocol

import numpy as np

from .._runtime.columns import ByColumn, ColumnList, Columns, HeldCounts, Triangles, columns_held
from .interface import Result, Sharded


class HoldsColumns(Protocol):
    def held_counts(self) -> HeldCounts: ...

    def keep_columns(self, columns: np.ndarray | None) -> None: ...


def same_columns(
    objectives: Sharded[HoldsColumns], interface: type[Result]
) -> tuple[Result, Columns]:
    """`Sharded.by_column` with plain sums: all keep the columns that any of them holds."""
    columns = columns_held(objectives.gather(count_held))
    return objectives.map(keep, columns.kept).summed(interface), columns


def count_held(objective: HoldsColumns) -> HeldCounts:
    return objective.held_counts()


def keep(objective: HoldsColumns, columns: np.ndarray | None) -> HoldsColumns:
    objective.keep_columns(columns)
    return objective


class Held:
    """What one objective keeps: its `columns`, after one that stands in for all that it lacks."""

    def __init__(self, columns: np.ndarray, n_columns: int) -> None:
        lacking = np.ones(min(len(columns) + 1, n_columns), bool)
        lacking[columns[columns < len(lacking)]] = False
        self.kept = np.append(np.flatnonzero(lacking)[:1], columns)
        self.order = np.argsort(self.kept, kind="stable")

    def places(self, columns: np.ndarray) -> np.ndarray:
        nearest = self.order.take(self.kept.searchsorted(columns, sorter=self.order), mode="clip")
        return np.where(self.kept[nearest] == columns, nearest, 0)


def localised(
    interface: type, name: str, args: Sequence[Any], spread: Callable[..., Any], held: Held
) -> list[Any]:
    """Return a method's arguments for one worker. `spread` gives that worker's part of a vector."""
    return [
        spread(arg) if kind == ByColumn else held.places(arg) if kind == ColumnList else arg
        for arg, kind in zip(args, _annotations(interface, name)[0], strict=True)
    ]


def vectors_in_answer(interface: type, name: str) -> list[bool]:
    return [kind == ByColumn for kind in _annotations(interface, name)[1]]


def packed_answer(interface: type, name: str, args: Sequence[Any], objective: Any) -> Any:
    """Call a method of one worker's objective, and return what it has to send."""
    answer = getattr(objective, name)(*args)
    if _annotations(interface, name)[1] != [Triangles]:
        return answer
    lower = np.broadcast_to(np.tri(answer.shape[1], dtype=bool), answer.shape)
    return answer[lower].reshape(len(answer), -1)


def unpacked(interface: type, name: str, total: Any) -> Any:
    if _annotations(interface, name)[1] != [Triangles]:
        return total
    triangles = np.zeros((len(total), size := isqrt(2 * total.shape[1]), size))
    triangles[np.broadcast_to(np.tri(size, dtype=bool), triangles.shape)] = total.ravel()
    return triangles


@cache
def _annotations(interface: type, name: str) -> tuple[list[Any], list[Any]]:
    """Of the method's arguments, and of the parts of its answer."""
    method = signature(getattr(interface, name))
    answer = method.return_annotation
    parts = answer.__annotations__.values() if hasattr(answer, "_fields") else [answer]
    return [each.annotation for each in method.parameters.values()][1:], list(parts)


def stacked(array: np.ndarray, n_rows: int) -> np.ndarray:
    """Return a view of a `ByColumn` array in three dimensions."""
    return array if array.ndim == 3 else array.reshape(1, n_rows, -1)


def unstacked(stack: np.ndarray, ndim: int) -> np.ndarray:
    return stack if ndim == 3 else stack[0] if ndim == 2 else stack.reshape(-1)


def add_rows(target: np.ndarray, rows: np.ndarray, terms: np.ndarray) -> None:
    """target[rows] += terms, where rows may repeat. `add.at` is quick in one dimension only."""
    if (width := target.shape[1]) > 1:
        rows = (width * rows[:, np.newaxis] + np.arange(width)).ravel()
    np.add.at(target.reshape(-1), rows, terms.reshape(-1))
