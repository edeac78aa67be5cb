"""Project a fit's time on many cores from a run of all its tasks on one.

It needs Linux and kernels that GCC has built. The projection leaves out the limit of the memory's
bandwidth, and the larger cache that many cores have together.
"""

import ctypes
import math
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

# What the projection assumes, in seconds. News of a wait spreads through a tree of cores.
WAIT_PER_DOUBLING = 0.25e-6
WAITS_PER_TEAM = 4  # to hand out a parallel loop, and to collect its threads
THREAD_START = 20e-6
CACHE_LINE = 5e-9  # from another core, while several more are on their way
LINE_BYTES = 64

PROCESS = ctypes.CDLL(None)


class Tally(NamedTuple):
    serial: float  # seconds outside the teams
    work: float  # seconds of all their tasks
    longest: float  # seconds of the longest task between each two waits
    waits: float  # within teams; that of a group counts as log(its size) / log(the team's)
    teams: float
    starts: float  # of threads
    bytes: float  # that the dual stage's tasks read from each other
    longest_bytes: float  # the most that one task read between each two waits

    def seconds(self, n_cores):
        waits = self.waits + WAITS_PER_TEAM * self.teams
        waiting = waits * WAIT_PER_DOUBLING * math.log2(n_cores) + self.starts * THREAD_START
        return self.serial + self.longest + waiting + self.longest_bytes / LINE_BYTES * CACHE_LINE


def preload():
    """Unless the simulator is loaded, run this command again with it, and exit."""
    if hasattr(PROCESS, "tally_serial_time"):
        return
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/simulator.so"
        flags = "-O2", "-shared", "-fPIC", "-Wl,--no-as-needed", "-lgomp", "-ldl", "-lm"
        subprocess.run([os.environ.get("CC", "cc"), source, *flags, "-o", library], check=True)
        environment = os.environ | {"LD_PRELOAD": library}
        command = [sys.executable, *sys.orig_argv[1:]]
        sys.exit(subprocess.run(command, env=environment, check=False).returncode)


@contextmanager
def simulation():
    """Run the teams on this thread, and give a function that returns the `Tally` so far."""
    sums = np.ctypeslib.as_array((ctypes.c_double * len(Tally._fields)).in_dll(PROCESS, "tally"))
    simulating = ctypes.c_int.in_dll(PROCESS, "simulating")

    def so_far():
        PROCESS.tally_serial_time()
        return Tally(*sums.tolist())

    so_far()
    sums[:], simulating.value = 0, True
    try:
        yield so_far
    finally:
        simulating.value = False
