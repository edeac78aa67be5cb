"""Threads of this process that hold processors which a fit would use.

OpenBLAS's idle threads spin for a tenth of a second after any large NumPy product. A kernel that
shares a processor with one waits out its time slices, and a short fit takes longer than on one
thread. Linux alone says which threads are running, so elsewhere none are found.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from .._kernels.simd import openmp

THREADS = "/proc/self/task"


class Rivals:
    """Those that were running at the start and still are. Each look costs a file, so of many
    threads it takes a sample."""

    def __init__(self, team_size: int) -> None:
        self.threads: set[int] = set()
        caller = threading.get_native_id()
        with suppress(OSError):
            others = sorted(set(map(int, os.listdir(THREADS))) - {caller})
            self.every, self.n_processors = 1 + len(others) // 16, len(os.sched_getaffinity(0))
            self.threads = running(others[:: self.every])
        self.threads = {each for each in self.threads if not _in_team(each, caller, team_size)}

    def look_again(self) -> None:
        self.threads = running(self.threads)

    def limit(self) -> int:
        """Return how many processors they leave, or 0 for all."""
        return max(self.n_processors - self.every * len(self.threads), 1) if self.threads else 0


@lru_cache
def _in_team(thread: int, caller: int, team_size: int) -> bool:
    """A team's idle threads spin too. To ask which they are wakes them, so answers are kept."""
    return thread in openmp.team_members(team_size)


def running(threads: Iterable[int]) -> set[int]:
    found = set()
    for thread in threads:
        with suppress(OSError), open(f"{THREADS}/{thread}/stat", "rb", buffering=0) as file:
            if file.read(64).rpartition(b") ")[2].startswith(b"R"):
                found.add(thread)
    return found
