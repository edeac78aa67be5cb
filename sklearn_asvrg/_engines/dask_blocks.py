"""From Dask collections to blocks of whole rows, each with the labels and weights of its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

# Where a column's values for one block lie: in these parts of its own blocks.
Pieces = list[tuple[Any, slice]]
# Those of X and of each column that is a Dask collection, by name.
Blocks = Mapping[str, Sequence[Any]]


def row_blocks(collection: Any) -> list[Any]:
    """Return a delayed block for each range of rows. Those of a persisted one stay in place."""
    if isinstance(collection, da.Array):
        if collection.ndim not in (1, 2):
            raise ValueError(f"Expected a Dask array of rows, got shape {collection.shape}.")
        if collection.numblocks[1:] > (1,):
            collection = collection.rechunk({1: -1})
        return list(collection.to_delayed().ravel())
    if not hasattr(collection, "partitions"):
        raise ValueError(f"Expected a Dask array or frame, got {type(collection).__name__}.")
    return collection.to_delayed()


def count_rows(block: Any) -> int:
    return block.shape[0]


def chunked_alike(X: Any, columns: Mapping[str, Any]) -> bool:
    """Whether X and the columns are arrays with the same known chunks of rows, none empty."""
    arrays = [X, *(column for column in columns.values() if column is not None)]
    return all(
        isinstance(array, da.Array) and array.chunks[0] == X.chunks[0] for array in arrays
    ) and all(size > 0 for size in X.chunks[0])


def paired_blocks(blocks: Blocks, columns: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Return (X, *pieces of each column) for each block, if they are `chunked_alike`."""
    return [
        (X, *([(blocks[name][i], slice(None))] if name in blocks else None for name in columns))
        for i, X in enumerate(blocks["X"])
    ]


def aligned_blocks(
    blocks: Blocks, sizes: Mapping[str, Sequence[int]], columns: Mapping[str, Any]
) -> list[tuple[Any, ...]]:
    """The same for blocks of any sizes. Those of X that have no rows are left out."""
    if not sum(wanted := sizes["X"]):
        raise ValueError("X has no rows.")
    pieces = [
        _align(name, column, blocks.get(name, ()), sizes.get(name, ()), wanted)
        for name, column in columns.items()
    ]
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


def map_rows(function: Callable[[Any], np.ndarray], X: Any, empty: np.ndarray) -> da.Array:
    """Return the lazy array of the function's answers, which have a row for each row of X."""
    blocks = row_blocks(X)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    # As a task of its own, the function and the model in it go to each worker once.
    shared = dask.delayed([function], name=f"model-{uuid4().hex}", traverse=False)
    answers = [
        da.from_delayed(dask.delayed(_apply)(shared, block), (size, *empty.shape[1:]), meta=empty)
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(answers)


def _apply(shared: list[Callable[[Any], np.ndarray]], block: Any) -> np.ndarray:
    return shared[0](block)


def tally_rows(tally: Callable[..., Any], X: Any, columns: Mapping[str, Any]) -> list[Any]:
    """Return `tally(block, *columns)` for each block of X that has rows. X is kept meanwhile."""
    lazy = {name: value for name, value in columns.items() if dask.is_dask_collection(value)}
    [blocks] = dask.persist({name: row_blocks(value) for name, value in {"X": X, **lazy}.items()})
    [sizes] = dask.compute(
        {name: [*map(dask.delayed(count_rows), blocks[name])] for name in blocks}
    )
    tallies = [
        dask.delayed(tally)(block, *map(dask.delayed(join), parts))
        for block, *parts in aligned_blocks(blocks, sizes, columns)
    ]
    return list(dask.compute(*tallies))
