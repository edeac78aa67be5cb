"""A fit's time on one and two MPI ranks and on two Dask workers, each with one thread.

    python benchmarks scaling/cluster urls --copies 10
    python benchmarks scaling/cluster urls --copies 10 --only mpi2 dask

Rows are in memory on their workers before the clock starts. Each time is the best of --repeats.
The entrants take turns for --rounds, so that a slow spell of the machine meets them all.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp
from harness.clock import on_ranks, timed
from harness.data import load
from harness.results import Results, make_parser

from sklearn_asvrg import LogisticRegressionCommDir

BLOCKS_PER_WORKER = 4


def stacked_rows(name, copies, part, n_parts):
    """Return one of `n_parts` ranges of the rows of a data set that is stacked on itself."""
    X, y = load(name)
    rows = np.array_split(np.arange(copies * len(y)), n_parts)[part] % len(y)
    return X[rows], y[rows]


def best_fit(X, y, repeats, ready=lambda: None, **parameters):
    seconds = []
    for _ in range(repeats):
        ready()
        taken, model = timed(LogisticRegressionCommDir(**parameters).fit, X, y)
        seconds.append(taken)
    objective = model.history_["objective"][-1]
    return {"seconds": min(seconds), "iterations": int(model.n_iter_[0]), "objective": objective}


def be_a_rank(name, copies, repeats):
    from mpi4py.MPI import COMM_WORLD as ranks

    X, y = stacked_rows(name, copies, ranks.rank, ranks.size)
    result = best_fit(X, y, repeats, ranks.Barrier, engine="mpi", n_jobs=1)
    if ranks.rank == 0:
        print(json.dumps(result))


def on_mpi(n_ranks, name, copies, repeats):
    options = "--copies", copies, "--repeats", repeats, "--rank"
    return on_ranks(n_ranks, "scaling/cluster", name, *options)


def side_by_side(*problem):
    """Two jobs of one rank at once. They exchange nothing, so any loss is the machine's."""
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(on_mpi, 1, *problem) for _ in range(2)]
    return max((job.result() for job in jobs), key=lambda result: result["seconds"])


def two_workers(**options):
    """Return the client of two worker processes of one thread, on this machine."""
    from distributed import Client

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    return Client(n_workers=2, threads_per_worker=1, **cluster, **options)


def spread(client, make_block, n_blocks, like):
    """Return the Dask X and y of `make_block(i)`, with the blocks dealt evenly to the workers."""
    import dask.array as da

    workers, X, y = list(client.nthreads()), [], []
    for i in range(n_blocks):
        where = {"workers": [workers[i * len(workers) // n_blocks]]}
        pair = client.submit(make_block, i, **where)
        rows, labels = (client.submit(tuple.__getitem__, pair, k, **where) for k in (0, 1))
        size = client.submit(len, labels).result()
        X.append(da.from_delayed(rows, (size, like.shape[1]), meta=like[:0]))
        y.append(da.from_delayed(labels, (size,), int))
    X, y = client.persist([da.concatenate(X), da.concatenate(y)])
    client.gather(client.compute([X.map_blocks(lambda _: np.zeros((1, 1)), dtype=float), y.sum()]))
    return X, y


def on_dask(direct, name, copies, repeats):
    n_blocks, like = 2 * BLOCKS_PER_WORKER, sp.csr_matrix(load(name)[0][:0])
    with two_workers(direct_to_workers=direct) as client:
        X, y = spread(client, lambda i: stacked_rows(name, copies, i, n_blocks), n_blocks, like)
        LogisticRegressionCommDir(tol=1).fit(X, y)  # The workers import the package.
        return best_fit(X, y, repeats)


def in_one_process(name, copies, repeats):
    return best_fit(*stacked_rows(name, copies, 0, 1), repeats, n_jobs=2)


ENTRANTS = {
    "mpi1": lambda *problem: on_mpi(1, *problem),
    "mpi1-twice": side_by_side,
    "mpi2": lambda *problem: on_mpi(2, *problem),
    "dask": lambda *problem: on_dask(True, *problem),
    "dask-via-scheduler": lambda *problem: on_dask(False, *problem),
    "one-process": in_one_process,
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("name")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    problem = args.name, args.copies, args.repeats
    if args.rank:
        return be_a_rank(*problem)
    rounds = [[ENTRANTS[entrant](*problem) for entrant in args.only] for _ in range(args.rounds)]
    for entrant, runs in zip(args.only, zip(*rounds, strict=True), strict=True):
        key = {"data": args.name, "copies": args.copies, "entrant": entrant}
        Results("cluster", args.save).add(key, **min(runs, key=lambda run: run["seconds"]))
