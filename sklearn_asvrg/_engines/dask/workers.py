"""Dask's workers. An actor on each holds its blocks of rows, and the solver runs in the client."""

import asyncio
import concurrent.futures
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

import dask
import distributed
from dask.utils import parse_timedelta

from ..interface import ShardsRebuilt
from .actor import Actor, Call, Calls, Message, hold_worker
from .blocks import ALLOWED_FAILURES, Table
from .memory import deal, require_room
from .pairing import KEPT_LOSING, losses, summarise

# How long a call may take before we ask whether its worker is still there.
PATIENCE_SECONDS = 0.5
# How often to look whether the blocks of a lost worker have been computed again.
SECONDS_BETWEEN_LOOKS = 0.05


class _Lost(Exception):
    """A worker has left the cluster."""


async def _awaited(future: Any) -> Any:
    return await future


@dataclass
class _Placement:
    """A shard keeps its blocks throughout a fit, on whichever worker it has to move to."""

    blocks: list[Any] = field(default_factory=list)
    address: str = ""
    future: Any = None
    actor: Any = None
    hold: Any = None  # the future of the task that keeps the worker in the cluster
    checksum: int | None = None  # of the blocks, as they first were


class DaskWorkers:
    def __init__(self, client: Any, make_shard: Callable[..., Any]) -> None:
        self.client, self.make_shard = client, make_shard
        self.futures: list[Any] = []  # of the blocks
        self.placements: list[_Placement] = []
        self.recipes: dict[int, Calls] = {}  # of the values in use, for a rebuilt shard to repeat
        # A round trip costs a millisecond or more, so these travel with the next question.
        self.queue: list[Calls] = []
        self.dropped: list[int] = []
        self.n_losses = 0

    def place(self, table: Table) -> None:
        """Give each worker a shard: the blocks of X that it holds, with their columns' parts."""
        table.plan()
        for _ in range(1 + dask.config.get(ALLOWED_FAILURES)):
            self._place_once(table)
            if not table.may_be_torn():
                return
            self.close(table)
        raise RuntimeError(KEPT_LOSING)

    def _place_once(self, table: Table) -> None:
        futures = table.futures or self._compute(table)
        self.futures = [future for some in futures.values() for future in some]
        if table.chunked_alike():  # Counting rows would take as long as several iterations.
            self._finish(futures["X"])
            blocks = table.paired(futures)
        else:
            summaries = {name: self._summarise(some, table) for name, some in futures.items()}
            self._finish(futures["X"])
            blocks = table.aligned(futures, self.client.gather(summaries))
        dealt = deal(self.client, [block[0] for block in blocks])
        self.placements = [_Placement([blocks[i] for i in own], at) for at, own in dealt.items()]
        try:
            self._start_actors()
        except _Lost:
            self._rebuild()

    def ask(self, call: Calls) -> list[Any]:
        """Return each worker's answer."""
        dropped = {self.dropped.pop() for _ in range(len(self.dropped))}
        self.recipes = {n: recipe for n, recipe in self.recipes.items() if n not in dropped}
        queue, self.queue = [*self.queue, call], []

        def message(shard: int) -> Message:
            calls = [each[shard] if isinstance(each, list) else each for each in queue]
            return Message((dropped, [c for c in calls if not {c.source, c.into} & dropped]))

        shards, alike = range(len(self.placements)), all(isinstance(c, Call) for c in queue)
        with suppress(_Lost):
            return self._ask([message(0)] * len(shards) if alike else map(message, shards))
        self._rebuild()
        raise ShardsRebuilt

    def close(self, table: Table) -> None:
        """Leave nothing behind, though a traceback may keep this object for long."""
        self._dismiss()
        table.release()
        for future in self.futures:
            future.release()

    def _compute(self, table: Table) -> dict[str, list[Any]]:
        # This call to the scheduler also follows any release of the same blocks, so none is reused.
        tables, known_losses = [table, *table.companions], losses()
        flat = [block for each in tables for some in each.blocks.values() for block in some]
        futures = iter(self.client.compute(flat, optimize_graph=False))
        for each in tables:
            each.futures = {name: [next(futures) for _ in b] for name, b in each.blocks.items()}
            each.known_losses = known_losses
        return table.futures

    def _finish(self, blocks: list[Any]) -> None:
        """Wait for all futures, but not for more `blocks` than the workers could hold."""
        checked = monotonic()
        for future in distributed.as_completed(self.futures, loop=self.client.loop):
            if future.status in ("cancelled", "error"):
                future.result()  # raises the task's own error
            if monotonic() > checked + PATIENCE_SECONDS:
                require_room(self.client, blocks)
                checked = monotonic()

    def _summarise(self, blocks: list[Any], table: Table) -> list[Any]:
        summaries = self.client.map(summarise, blocks, indexed=table.indexed, pure=False)
        self.futures += summaries
        return summaries

    def _start_actors(self) -> None:
        for number, placement in enumerate(self.placements):
            if not placement.address:
                raise _Lost
            arguments = self.make_shard, number, placement.blocks
            where = {"workers": [placement.address], "key": f"sklearn_asvrg-shard-{uuid4().hex}"}
            placement.future = self.client.submit(Actor, *arguments, actor=True, **where)
        for placement in self.placements:
            placement.actor = self._wait(placement.future)
            where = {"workers": [placement.address], "key": f"sklearn_asvrg-hold-{uuid4().hex}"}
            placement.hold = self.client.submit(partial(hold_worker, placement.future.key), **where)
        checksums = [
            *map(self._wait, [placement.actor.checksum() for placement in self.placements])
        ]
        for placement, checksum in zip(self.placements, checksums, strict=True):
            if placement.checksum not in (None, checksum):
                raise RuntimeError(
                    "A Dask worker was lost, and its rows came out differently when Dask computed "
                    "them again, as they can after a shuffle or a random step. They may no longer "
                    "match their labels. Write the rows to files, and fit on those."
                )
            placement.checksum = checksum

    def _dismiss(self) -> None:
        futures = [
            future
            for placement in self.placements
            for future in (placement.hold, placement.future)
            if future
        ]
        self.client.cancel(futures, force=True)

    def _ask(self, messages: Iterable[Message]) -> list[Any]:
        if any(placement.future.status != "finished" for placement in self.placements):
            raise _Lost
        pairs = zip(self.placements, messages, strict=True)
        replies = [placement.actor.serve(message) for placement, message in pairs]
        return [self._wait(reply).open() for reply in replies]

    def _wait(self, future: Any) -> Any:
        """Dask itself waits for ever for a task or an actor that is bound to a dead worker."""
        # Dask's own `result(timeout)` can raise UnboundLocalError when the client's loop stalls.
        # So the loop waits with no limit, and only this thread has one.
        answer = asyncio.run_coroutine_threadsafe(_awaited(future), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([answer], PATIENCE_SECONDS).done:
                addresses = {placement.address for placement in self.placements}
                gone = addresses - set(self.client.nthreads())
                if gone or any(placement.future.cancelled() for placement in self.placements):
                    raise _Lost
            return answer.result()
        except (OSError, distributed.CancelledError, distributed.KilledWorker) as error:
            raise _Lost from error
        finally:
            answer.cancel()

    def _rebuild(self) -> None:
        """Place every shard anew, on its own worker if that is still there. Queue the recipes."""
        while True:
            self.n_losses += 1
            if self.n_losses > len(self.placements) * dask.config.get(ALLOWED_FAILURES):
                raise RuntimeError(
                    f"Dask workers were lost {self.n_losses} times in one fit. They may be short "
                    "of memory: a worker needs room for its blocks, and may have to copy them."
                )
            self._dismiss()
            self._await_blocks()
            self._move_orphans()
            with suppress(_Lost):
                self._start_actors()
                self.queue = list(self.recipes.values())
                return

    def _await_blocks(self) -> None:
        limit = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        deadline = monotonic() + limit
        while True:
            if any(future.status in ("cancelled", "error") for future in self.futures):
                raise RuntimeError(
                    "A Dask worker was lost, and its rows cannot be recomputed. Scattered data "
                    "has no recipe: build the collection from files, or replicate it."
                )
            if self.client.nthreads():
                deadline = monotonic() + limit
            elif monotonic() > deadline:
                raise RuntimeError(f"Every Dask worker was lost, and none came in {limit:g} s.")
            if all(future.status == "finished" for future in self.futures):
                return
            sleep(SECONDS_BETWEEN_LOOKS)

    def _move_orphans(self) -> None:
        alive = list(self.client.nthreads())
        for placement in self.placements:
            if placement.address not in alive:
                taken = Counter(other.address for other in self.placements)
                placement.address = min(alive, key=taken.__getitem__, default="")


@contextmanager
def dask_workers(make_shard: Callable[..., Any], table: Table) -> Iterator[DaskWorkers]:
    """`make_shard(blocks, number, cores)` runs on each worker. A block is (X, *columns)."""
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "A fit on a Dask collection needs a dask.distributed.Client. Start one, or call "
            "compute() on X and y to fit in this process."
        ) from None
    workers = DaskWorkers(client, make_shard)
    try:
        workers.place(table)
        yield workers
    finally:
        workers.close(table)
