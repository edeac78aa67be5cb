"""What the ranks exchange on the way to a gap of 1e-6, beside L-BFGS and Newton-CG.

    mpiexec -n 2 python benchmarks scaling/traffic criteo urls kdd2010_algebra05

Bytes are those that the busiest rank sends and receives. Ours are all of a fit's, from finding the
columns' owners to gathering the model. Theirs are those of ring reductions of their vectors alone,
over the columns that some row uses.
"""

import numpy as np
from harness.data import load
from harness.results import Results, make_parser
from races.logistic_peers import Problem, objective, ours

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._engines.mpi import world

from .meter import metered, ring_bytes
from .traffic_peers import lbfgs, newton_cg

GAP = 1e-6


def measure(X, y):
    """Return the objective after each iteration, and the bytes until then and until the end."""
    ranks = world()
    own = np.array_split(np.arange(len(y)), ranks.size)[ranks.rank]
    with metered() as meter:
        model = LogisticRegressionCommDir(engine="mpi").set_callbacks(meter).fit(X[own], y[own])
    readings = ranks.gather([reading["bytes"] for reading in meter.readings])
    return model.history_["objective"], np.max(readings, axis=0)


def traffic(X, y, objectives, readings, with_peers):
    goal = (1 + GAP) * objective(X, y, 1, *ours(X, y, Problem(), 1e-10, 1))
    arrival, used = np.flatnonzero(objectives <= goal)[0], X[:, np.unique(X.indices)]
    figures = {"iterations": arrival + 1, "to_gap": readings[arrival], "whole_fit": readings[-1]}
    for peer in (lbfgs, newton_cg) if with_peers else ():
        figures[peer.__name__] = peer(used, y, goal) * ring_bytes(8 * used.shape[1], world().size)
    return figures


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    results = [(name, X, y, *measure(X, y)) for name in args.names for X, y in [load(name)]]
    for name, *measured in results if world().rank == 0 else ():
        key = {"data": name, "ranks": world().size}
        Results("traffic", args.save).add(key, **traffic(*measured, not args.no_peers))
