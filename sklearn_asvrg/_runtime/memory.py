"""Whether there is memory for a fit.

Linux and macOS grant an array that they cannot back, and end the process once it is used. So a fit
adds up what it needs, and asks first.
"""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from .._kernels.linalg.vectors import clear

GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Less than Python and its libraries have taken already. Asking would only slow a small fit.
NEGLIGIBLE_BYTES = 2**26


def require_memory(n_bytes: float, purpose: str) -> None:
    """Raise MemoryError unless this process can use so many more bytes."""
    if n_bytes < NEGLIGIBLE_BYTES:
        return
    if n_bytes <= memory_limit() - _bytes_in_use():
        with suppress(MemoryError):  # Under `ulimit -v`, and on Windows, the request itself fails.
            np.empty(int(n_bytes), np.uint8)
            return
    raise MemoryError(
        f"This fit needs at least {n_bytes / 2**30:,.1f} GiB for {purpose}, "
        "which is more than this process can get."
    )


def count_affordable(wanted: int, each_bytes: float) -> int:
    """Return how many of the `wanted` things, which only save time, fit a quarter of the memory."""
    if wanted * each_bytes < NEGLIGIBLE_BYTES:
        return wanted
    return min(wanted, int(memory_limit() / 4 // each_bytes))


def aligned_empty(shape: tuple[int, ...]) -> np.ndarray:
    """An array that starts a cache line, so that a random access of 8 values fetches one line."""
    memory = np.empty(math.prod(shape) + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start - 8].reshape(shape)


def aligned_zeros(shape: tuple[int, ...], n_threads: int) -> np.ndarray:
    """They are written, as a page that is read first faults twice and interrupts other threads."""
    clear((zeros := aligned_empty(shape)).reshape(-1), n_threads)
    return zeros


def memory_limit() -> int:
    """The machine's memory, or the limit of a container or a batch job if that is less."""
    if not hasattr(os, "sysconf"):
        return 2**62
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _read(OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):  # the second and the first version of control groups
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(path[1:])
            texts = (_read(GROUPS / controllers / group / name) for group in (own, *own.parents))
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _bytes_in_use() -> int:
    """What the process holds, without the mapped files that the system can drop."""
    pages = _read(Path("/proc/self/statm")).split()
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
