"""The exchanges among MPI's ranks.

A rank that raises would leave the others waiting for ever. So every exchange opens with a header
of one fixed size, which such a rank can join without knowing what the others are about to send.
Nothing that can fail, such as an allocation, comes between a header and its exchange.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import compress
from typing import Any
from zlib import crc32

import numpy as np

from ..._runtime.threads import physical_cores, usable_cores
from ..interface import like, name_the_place, parts_of

try:
    from mpi4py import MPI
except ImportError as error:
    raise ImportError('engine="mpi" needs mpi4py: pip install "sklearn_asvrg[mpi]".') from error

# A header counts the failed ranks, and sums a tag of the exchange and its square. The rest is room
# for a short answer, such as the curvature along ten directions, which then needs no second round.
FAILED, TAG, SQUARE, STATUS = range(4)
ROOM = 253
# Tags are so short that the sum of their squares is exact.
TAGS = 2**16
# Before MPI 4, and so in Open MPI, a count has 32 bits. Longer buffers go in pieces.
PIECE_BYTES = 2**30


class _Disbanded(Exception):
    """A header showed that some rank has failed, or is at another exchange."""


class Ranks:
    """The `Communicator` of an MPI job."""

    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        mine = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        n_sharing = sum(bool(mine & theirs) for theirs in machine.allgather(mine))
        machine.Free()
        self.share = physical_cores() // n_sharing
        self.interrupted = False

    @property
    def cores(self) -> int:
        """This rank's share of the machine, or fewer if it has since narrowed its affinity."""
        return max(1, min(usable_cores(), self.share))

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            with self._deferred_interrupts():
                yield
                self._open("end")
        except _Disbanded:
            raise self._verdict(None) from None
        except BaseException as error:
            self._exchange(np.r_[1.0, np.zeros(STATUS + ROOM - 1)])
            if (verdict := self._verdict(error)) is error:
                raise
            raise verdict from error
        finally:
            self.heed_interrupt()  # one that came during the last exchange

    def sum(self, value: Any, subject: str = "sum") -> Any:
        """Return the sum of floats, arrays of them, or tuples of those.

        Short parts travel in the header. A long array is overwritten.
        """
        parts = [np.asarray(part, order="C") for part in parts_of(value)]
        short = [part.size <= ROOM // len(parts) for part in parts]
        packed = np.concatenate([[], *(part.ravel() for part in compress(parts, short))])
        packed, sums = self._open(f"{subject} {[part.shape for part in parts]}", packed), []
        for part, is_short in zip(parts, short, strict=True):
            if is_short:
                total, packed = packed[: part.size].reshape(part.shape), packed[part.size :]
                sums.append(total.astype(part.dtype) if part.ndim else float(total))
            else:
                self._reduce(part, MPI.SUM)
                sums.append(part)
        return like(value, sums)

    def maximise(self, array: np.ndarray) -> None:
        """Set each entry to the largest that any rank has there."""
        self._open(f"maximise {array.shape}")
        self._reduce(array, MPI.MAX)

    def gather(self, value: Any, subject: str = "gather") -> list[Any]:
        own = np.frombuffer(pickle.dumps(value, protocol=5), np.uint8)
        sizes = self.sum(np.eye(1, self.size, self.rank) * len(own), subject)[0]
        texts = [np.empty(int(size), np.uint8) for size in sizes]
        self.swap([own] * self.size, texts)
        return [pickle.loads(text.data) for text in texts]

    def first(self, value: Any) -> Any:
        own = np.frombuffer(b"" if self.rank else pickle.dumps(value, protocol=5), np.uint8)
        size = int(self.sum(float(len(own)), "first"))
        text = np.empty(size, np.uint8) if self.rank else own
        self._open("broadcast")
        wait(*map(self.comm.Ibcast, _pieces(text)))
        return pickle.loads(text.data)

    def swap(
        self, outgoing: Sequence[np.ndarray], incoming: Sequence[np.ndarray], alongside: Any = 0.0
    ) -> Any:
        """Send one contiguous array to each rank, and fill one from each. Sum `alongside` too."""
        total, requests = self.sum(alongside, "swap"), []
        for distance in range(self.size):  # No rank is everyone's first.
            source, target = (self.rank - distance) % self.size, (self.rank + distance) % self.size
            requests += [self.comm.Irecv(piece, source) for piece in _pieces(incoming[source])]
            requests += [self.comm.Isend(piece, target) for piece in _pieces(outgoing[target])]
        wait(*requests)
        return total

    def heed_interrupt(self) -> None:
        """Raise a deferred Ctrl-C. Call this only where no message is under way."""
        if self.interrupted:
            self.interrupted = False
            raise KeyboardInterrupt

    @contextmanager
    def _deferred_interrupts(self) -> Iterator[None]:
        """A rank that left in mid-exchange would hang the others. A second Ctrl-C is not held."""

        def note(*_: Any) -> None:
            self.heed_interrupt()
            self.interrupted = True

        in_main = threading.current_thread() is threading.main_thread()
        standard = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self.size == 1 or not (in_main and standard):
            yield
            return
        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _open(self, subject: str, short: Any = ()) -> np.ndarray:
        """Return the sum of `short`, once every rank has come to the same exchange."""
        self.heed_interrupt()
        tag = crc32(subject.encode()) % TAGS
        header = np.zeros(STATUS + ROOM)
        header[TAG:STATUS], header[STATUS : STATUS + len(short)] = (tag, tag**2), short
        self._exchange(header)
        failed, tags, squares = map(int, header[:STATUS])
        if failed or tags**2 != self.size * squares:
            raise _Disbanded
        return header[STATUS : STATUS + len(short)]

    def _exchange(self, header: np.ndarray) -> None:
        wait(self.comm.Iallreduce(MPI.IN_PLACE, header))

    def _reduce(self, array: np.ndarray, operation: Any) -> None:
        for piece in _pieces(array):
            self.comm.Allreduce(MPI.IN_PLACE, piece, operation)

    def _verdict(self, own: BaseException | None) -> BaseException:
        """Return what this rank raises: the first failed rank's error, unless all have the same."""
        errors = self.comm.allgather(own and (repr(own), name_the_place(own, f"rank {self.rank}")))
        failed = [error for error in errors if error]
        if own and (not isinstance(own, Exception) or _all_alike(errors)):
            return own
        if failed:
            return failed[0][1]
        return RuntimeError(
            "The ranks have come to different steps of the fit. They must make the same calls, "
            "with the same build of sklearn_asvrg on the same kind of processor."
        )


def _all_alike(errors: list[Any]) -> bool:
    return all(error and error[0] == errors[0][0] for error in errors)


def _pieces(array: np.ndarray) -> list[np.ndarray]:
    flat, length = array.reshape(-1), PIECE_BYTES // array.itemsize
    return [flat[start : start + length] for start in range(0, len(flat), length)]


def wait(*requests: Any) -> None:
    """MPI's own wait spins, and starves the rank that it waits for if they share a core."""
    while not MPI.Request.Testall(requests):
        pause()


def pause() -> None:
    os.sched_yield() if hasattr(os, "sched_yield") else time.sleep(0)


@cache
def world() -> Ranks:
    """All ranks, on a communicator of their own, so that no message meets one of the user's."""
    return Ranks(MPI.COMM_WORLD.Dup())
