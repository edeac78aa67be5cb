"""What the ranks exchange on the way to a gap of 1e-6, beside L-BFGS and Newton-CG.

    mpiexec -n 2 python benchmarks/traffic.py criteo urls kdd2010_algebra05

A vector round is any Allreduce too long for a header. Our bytes include the headers and the
preconditioner. Theirs are those of their vectors alone, over the columns that some row uses.
"""

import argparse

import numpy as np
from datasets import load
from logistic_peers import objective, ours
from traffic_peers import lbfgs, newton_cg

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._engines.mpi import world

GAP = 1e-6


class Meter:
    """Stands around the ranks' communicator, and takes a reading after each iteration."""

    def __init__(self, comm):
        self.comm, self.readings = comm, []
        self.vectors = self.headers = self.bytes = 0

    def __getattr__(self, name):
        return getattr(self.comm, name)

    def Allreduce(self, source, target):
        self.vectors, self.bytes = self.vectors + 1, self.bytes + target.nbytes
        return self.comm.Allreduce(source, target)

    def Iallreduce(self, source, target):
        self.headers, self.bytes = self.headers + 1, self.bytes + target.nbytes
        return self.comm.Iallreduce(source, target)

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "iteration":
            self.readings.append((self.vectors, self.headers, self.bytes))

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup


def measure(X, y):
    """Return the objective and the meter's reading after each iteration."""
    ranks = world()
    own = slice(ranks.rank, None, ranks.size)
    ranks.comm = meter = Meter(ranks.comm)
    model = LogisticRegressionCommDir(engine="mpi").set_callbacks(meter).fit(X[own], y[own])
    ranks.comm = meter.comm
    return model.history_["objective"], meter.readings


def report(name, X, y, objectives, readings, with_peers):
    goal = (1 + GAP) * objective(X, y, 1, *ours(X, y, 1, True, 1e-10))
    arrival = np.flatnonzero(objectives <= goal)[0]
    for label, iteration in (
        ("ours, to the gap", arrival),
        ("ours, to its stop", len(readings) - 1),
    ):
        vectors, headers, size = readings[iteration]
        print(f"{name}: {label}: {iteration + 1} iterations, {vectors} vector rounds, ", end="")
        print(f"{headers} headers, {size / 1e6:.0f} MB", flush=True)
    used = X[:, np.unique(X.indices)]
    for peer in (lbfgs, newton_cg) if with_peers else ():
        size = (vectors := peer(used, y, goal)) * 8 * (used.shape[1] + 1)
        print(f"{name}: {peer.__name__}: {vectors} vector rounds, {size / 1e6:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    results = [(name, X, y, *measure(X, y)) for name in args.names for X, y in [load(name)]]
    for result in results if world().rank == 0 else ():
        report(*result, not args.no_peers)


if __name__ == "__main__":
    main()
