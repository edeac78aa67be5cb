"""Values on Dask's workers, as the client holds them."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from ..._runtime.columns import Columns, columns_held
from ..columns import (
    Held,
    add_rows,
    count_held,
    keep,
    localised,
    packed_answer,
    stacked,
    unpacked,
    unstacked,
    vectors_in_answer,
)
from ..interface import ShardsRebuilt, Summed, like, parts_of
from .actor import Call, Calls
from .workers import DaskWorkers

_numbers = count(1)


@dataclass(frozen=True)
class OnWorkers:
    """A `Sharded` value. The workers keep it while this, or what was made from it, lives."""

    workers: DaskWorkers
    number: int = 0
    source: "OnWorkers | None" = None

    def map(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "OnWorkers":
        return self._make(partial(_apply, function, args, kwargs))

    def gather(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        while True:
            with suppress(ShardsRebuilt):
                return self.workers.ask(Call(self.number, partial(_apply, function, args, kwargs)))

    def summed(self, interface: type) -> Any:
        return _SummedOverWorkers(interface, self)

    def by_column(self, interface: type) -> tuple[Any, Columns]:
        """The client owns all the columns."""
        columns = columns_held(answers := self.gather(count_held))
        features = np.arange(columns.size) if columns.kept is None else columns.kept
        helds = [Held(features.searchsorted(held), columns.size) for held, *_ in answers]
        objectives = self._make([partial(keep, columns=features[held.kept]) for held in helds])
        return _SummedByColumn(interface, objectives, helds, columns.size), columns

    def _make(self, function: Callable[[Any], Any] | list[Any]) -> "OnWorkers":
        """Map a function, or one for each worker."""
        made = OnWorkers(self.workers, next(_numbers), self)
        call = partial(Call, self.number, into=made.number)
        calls = [*map(call, function)] if isinstance(function, list) else call(function)
        self.workers.recipes[made.number] = calls
        self.workers.queue.append(calls)
        weakref.finalize(made, self.workers.dropped.append, made.number)
        return made


def _apply(function: Callable[..., Any], args: Any, kwargs: Any, value: Any) -> Any:
    return function(value, *args, **kwargs)


class _SummedOverWorkers(Summed):
    def __init__(self, interface: type, objectives: OnWorkers) -> None:
        super().__init__(interface)
        self._objectives, self._workers = objectives, objectives.workers

    def _ask(self, name: str, *args: Any) -> Any:
        answers = self._workers.ask(self._calls(name, args))
        sums = self._sums(name, zip(*map(parts_of, answers), strict=True))
        return unpacked(self._interface, name, like(answers[0], sums))

    def _tell(self, name: str, *args: Any) -> None:
        self._workers.queue.append(self._calls(name, args))

    def _calls(self, name: str, args: Sequence[Any]) -> Calls:
        return self._call(name, args)

    def _call(self, name: str, args: Sequence[Any]) -> Call:
        return Call(self._objectives.number, partial(packed_answer, self._interface, name, args))

    def _sums(self, name: str, parts: Iterable[Sequence[Any]]) -> list[Any]:
        return [_total(*terms) for terms in parts]


class _SummedByColumn(_SummedOverWorkers):
    def __init__(
        self, interface: type, objectives: OnWorkers, helds: list[Held], n_columns: int
    ) -> None:
        super().__init__(interface, objectives)
        self._helds, self._n_rows = helds, n_columns + 1
        self._rows = [np.append(held.kept, n_columns) for held in helds]

    def _calls(self, name: str, args: Sequence[Any]) -> Calls:
        each = (
            localised(self._interface, name, args, partial(self._spread, rows), held)
            for held, rows in zip(self._helds, self._rows, strict=True)
        )
        return [self._call(name, own) for own in each]

    def _sums(self, name: str, parts: Iterable[Sequence[Any]]) -> list[Any]:
        return [
            self._collect(terms) if is_vector else _total(*terms)
            for terms, is_vector in zip(
                parts, vectors_in_answer(self._interface, name), strict=True
            )
        ]

    def _spread(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return unstacked(stacked(vector, self._n_rows).take(rows, axis=1), vector.ndim)

    def _collect(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        stacks = [stacked(own, len(rows)) for own, rows in zip(terms, self._rows, strict=True)]
        total = np.zeros((len(stacks[0]), self._n_rows, stacks[0].shape[2]))
        for stack, rows in zip(stacks, self._rows, strict=True):
            for target, own in zip(total, stack, strict=True):
                add_rows(target, rows, own)
        return unstacked(total, terms[0].ndim)


def _total(total: Any, *others: Any) -> Any:
    for other in others:
        total += other
    return total
