"""From Dask collections to blocks of whole rows, each with the labels and weights of its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.core import flatten

from .graph import joint_blocks
from .pairing import KEPT_LOSING, Summary, check_order, losses, summarise

# Where a column's values for one block lie: in these parts of its own blocks.
Pieces = list[tuple[Any, slice]]
# Those of X and of each column that is a Dask collection, by name.
Blocks = Mapping[str, Sequence[Any]]
# A call survives as many losses, for each shard of a fit, as Dask lets a task cause.
ALLOWED_FAILURES = "distributed.scheduler.allowed-failures"


class Table:
    """A Dask collection X, and the columns of values that go with its rows."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> None:
        self.X, self.columns = X, {"y": y, "sample_weight": sample_weight, "offset": offset}
        given = {"X": X, **self.columns}
        self.lazy = {name: value for name, value in given.items() if dask.is_dask_collection(value)}
        self.indexed = sum(hasattr(value, "loc") for value in given.values()) > 1
        self.companions: list[Table] = []  # are computed with this one, and placed after it
        self.blocks: Blocks = {}  # delayed
        self.shuffles: dict[str, set[str]] = {}
        self.futures: dict[str, list[Any]] = {}  # of the blocks, while a fit holds them
        self.known_losses: set[float] = set()  # when those were asked for

    def __dask_graph__(self) -> Any:
        """A table stands in for its X, so what refuses a Dask collection refuses it too."""
        return self.X.__dask_graph__()

    def plan(self) -> None:
        """Find the blocks of this table and its companions, in one graph."""
        if self.blocks:
            return
        tables = [self, *self.companions]
        found = joint_blocks([value for table in tables for value in table.lazy.values()])
        blocks, shuffles = iter(found[0]), iter(found[1])
        for table in tables:
            table.blocks = {name: next(blocks) for name in table.lazy}
            table.shuffles = {name: next(shuffles) for name in table.lazy}

    def may_be_torn(self) -> bool:
        """Whether Dask may have run a shared step again, for only some of the collections."""
        return len(self.lazy) > 1 and bool(losses() - self.known_losses)

    def release(self) -> None:
        for table in (self, *self.companions):
            for future in flatten(list(table.futures.values())):
                future.release()  # To cancel it would take a persisted block from its owner too.
            table.futures = {}

    def chunked_alike(self) -> bool:
        """Whether all are arrays with the same shuffles and known chunks of rows, none empty."""
        X, given = self.X, [column for column in self.columns.values() if column is not None]
        return (
            all(isinstance(a, da.Array) and a.chunks[0] == X.chunks[0] for a in (X, *given))
            and all(size > 0 for size in X.chunks[0])
            and all(shuffles == self.shuffles["X"] for shuffles in self.shuffles.values())
        )

    def paired(self, blocks: Blocks) -> list[tuple[Any, ...]]:
        """Return (X, *pieces of each column) for each block, if they are `chunked_alike`."""
        columns = [blocks.get(name) for name in self.columns]
        return [
            (X, *([(column[i], slice(None))] if column else None for column in columns))
            for i, X in enumerate(blocks["X"])
        ]

    def aligned(
        self, blocks: Blocks, summaries: Mapping[str, Sequence[Summary]]
    ) -> list[tuple[Any, ...]]:
        """The same for blocks of any sizes. Those of X that have no rows are left out."""
        sizes = {name: [block.n_rows for block in some] for name, some in summaries.items()}
        if not sum(wanted := sizes["X"]):
            raise ValueError("X has no rows.")
        pieces, ours = [], self.shuffles["X"]
        for name, column in self.columns.items():
            pieces.append(_align(name, column, blocks.get(name, ()), sizes.get(name, ()), wanted))
            if name in self.lazy:
                n_apart = bool(ours - self.shuffles[name]) + bool(self.shuffles[name] - ours)
                check_order(name, summaries["X"], summaries[name], n_apart)
            elif column is not None and not np.isscalar(column):
                # Its order is that of another run of X's shuffles, if of any.
                local = column if hasattr(column, "iloc") else np.asarray(column)
                check_order(name, summaries["X"], [summarise(local, self.indexed)], 2 * bool(ours))
        return list(compress(zip(blocks["X"], *pieces, strict=True), wanted))


def _align(
    name: str, column: Any, blocks: Sequence[Any], sizes: Sequence[int], wanted: Sequence[int]
) -> list[Pieces | None]:
    """Return the part of a column that goes with each of X's blocks, which have `wanted` rows.

    A Dask column comes as `blocks` of `sizes` rows. Any other is cut here, and travels in parts.
    """
    if column is None:
        return [None] * len(wanted)
    if dask.is_dask_collection(column):
        return [*_cut(name, blocks, sizes, wanted)]
    column = np.full(sum(wanted), column) if np.isscalar(column) else np.asarray(column)
    return [
        [(column[part], slice(None)) for _, part in pieces]
        for pieces in _cut(name, [column], [len(column)], wanted)
    ]


def _cut(
    name: str, blocks: Sequence[Any], sizes: Sequence[int], wanted: Sequence[int]
) -> Iterator[Pieces]:
    if sum(sizes) != sum(wanted):
        raise ValueError(f"{name} has {sum(sizes)} rows, but X has {sum(wanted)}.")
    starts = np.cumsum([0, *sizes])
    for first, last in pairwise(np.cumsum([0, *wanted])):
        overlapping = range(starts.searchsorted(first, "right") - 1, starts.searchsorted(last))
        yield [
            (blocks[i], slice(int(max(first - starts[i], 0)), int(last - starts[i])))
            for i in overlapping
            if sizes[i]
        ]


def join(pieces: Pieces | None) -> np.ndarray | None:
    if pieces is None:
        return None
    return np.concatenate([np.asarray(block)[part] for block, part in pieces])


def map_rows(
    function: Callable[..., np.ndarray], X: Any, empty: np.ndarray, offset: Any = None
) -> da.Array:
    """Return the lazy array of the function's answers, which have a row for each row of X.

    The function gets a block of X, and the same rows of any `offset`.
    """
    blocks = joint_blocks([X])[0] if offset is None else _blocks_with_offset(X, offset)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks[0])
    answers = [
        da.from_delayed(answer, (size, *empty.shape[1:]), meta=empty)
        for answer, size in zip(_map_blocks(function, *blocks), sizes, strict=True)
    ]
    return da.concatenate(answers)


def _blocks_with_offset(X: Any, offset: Any) -> list[list[Any]]:
    """A lazy answer cannot wait to count the blocks' rows, so the two must be cut alike."""
    is_number = not dask.is_dask_collection(offset) and np.ndim(offset) == 0
    if is_number:
        [own], _ = joint_blocks([X])
        return [own, [offset] * len(own)]
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        offset = da.asarray(offset)
        if offset.shape[0] == X.shape[0]:
            offset = offset.rechunk({0: X.chunks[0]})
    if dask.is_dask_collection(offset):
        blocks, shuffles = joint_blocks([X, offset])
        if len(blocks[0]) == len(blocks[1]) and shuffles[0] == shuffles[1]:
            return blocks
    raise ValueError(
        "offset must have the same rows as X, in the same blocks. Take both from one Dask frame, "
        "or pass arrays of one known length."
    )


def _map_blocks(function: Callable[..., np.ndarray], *columns: Sequence[Any]) -> list[Any]:
    # As a task of its own, the function and the model in it go to each worker once.
    shared = dask.delayed([function], name=f"model-{uuid4().hex}", traverse=False)
    return [dask.delayed(_apply)(shared, *blocks) for blocks in zip(*columns, strict=True)]


def _apply(shared: list[Callable[..., np.ndarray]], *blocks: Any) -> np.ndarray:
    return shared[0](*blocks)


def tally_rows(tally: Callable[..., Any], predict: Callable[[Any], Any], table: Table) -> list[Any]:
    """Return `tally(predict(block), *columns)` for each block of X that has rows."""
    table.plan()
    for _ in range(1 + dask.config.get(ALLOWED_FAILURES, 0)):
        table.known_losses = losses()
        tallies = _tally_once(tally, predict, table)
        if not table.may_be_torn():
            return tallies
    raise RuntimeError(KEPT_LOSING)


def _tally_once(
    tally: Callable[..., Any], predict: Callable[[Any], Any], table: Table
) -> list[Any]:
    """The predictions and the columns are kept meanwhile, and X is not."""
    blocks, summaries = dask.persist(
        {**table.blocks, "X": _map_blocks(predict, table.blocks["X"])},
        {
            name: [dask.delayed(summarise)(block, table.indexed) for block in some]
            for name, some in table.blocks.items()
        },
    )
    tallies = [
        dask.delayed(tally)(block, *map(dask.delayed(join), parts))
        for block, *parts in table.aligned(blocks, *dask.compute(summaries))
    ]
    return list(dask.compute(*tallies))
