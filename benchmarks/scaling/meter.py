"""What one MPI rank exchanges, and what it spends its CPU time on, up to each iteration's end."""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from sklearn_asvrg._engines.mpi import ranks
from sklearn_asvrg._kernels.matrix import sparse
from sklearn_asvrg._objectives.linear import LinearObjective

# The rest of the time is work on vectors of weights, the preconditioner's blocks included.
ACCOUNTS = {
    "waits": [(ranks, "wait"), (ranks.Ranks, "_reduce")],
    "messages": [(ranks.Ranks, name) for name in ("sum", "swap", "gather")],
    "rows": [(LinearObjective, name) for name in vars(LinearObjective) if name[0] != "_"],
    "vectors": [(sparse, "pack"), (sparse, "drain")],
}


class Enough(Exception):
    """The meter has all its readings."""


class Meter:
    """Stands around the ranks' communicator, and is the fit's callback.

    Bytes are those sent plus those received. A long sum is taken to go round a ring, and a header
    to be doubled recursively.
    """

    def __init__(self, comm, n_readings):
        self.comm, self.totals, self.readings, self.n_readings = comm, Counter(), [], n_readings
        self.account, self.since = "vectors", time.thread_time()

    def __getattr__(self, name):
        return getattr(self.comm, name)

    def Allreduce(self, source, target, operation):
        self.totals["bytes"] += ring_bytes(target.nbytes, self.comm.size)
        return self.comm.Allreduce(source, target, operation)

    def Iallreduce(self, source, target):
        self.totals["headers"] += 1
        self.totals["bytes"] += 2 * np.log2(self.comm.size) * target.nbytes
        return self.comm.Iallreduce(source, target)

    def Isend(self, piece, rank):
        self.totals["bytes"] += piece.nbytes * (rank != self.comm.rank)
        return self.comm.Isend(piece, rank)

    def Irecv(self, piece, rank):
        self.totals["bytes"] += piece.nbytes * (rank != self.comm.rank)
        return self.comm.Irecv(piece, rank)

    def switch(self, account):
        now, before = time.thread_time(), self.account
        self.totals[before] += now - self.since
        self.account, self.since = account, now
        return before

    def charged(self, account, function):
        def call(*args):
            before = self.switch(account)
            answer = function(*args)
            self.switch(before)
            return answer

        return call

    def on_fit_task_end(self, estimator, context):
        self.switch(self.account)
        self.readings.append(self.totals.copy())  # The last is the whole fit's.
        if len(self.readings) == self.n_readings:
            raise Enough

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup


def ring_bytes(n_bytes, n_ranks):
    return 4 * n_bytes * (n_ranks - 1) / n_ranks


@contextmanager
def metered(n_readings=None):
    with ExitStack() as stack:
        meter = Meter(ranks.world().comm, n_readings)
        stack.enter_context(patch.object(ranks.world(), "comm", meter))
        for account, functions in ACCOUNTS.items():
            for owner, name in functions:
                charged = meter.charged(account, getattr(owner, name))
                stack.enter_context(patch.object(owner, name, charged))
        yield meter
