"""Time and peak memory on synthetic data of the papers' full shapes.

    python benchmarks scaling/full_scale criteo --intercept
    python benchmarks scaling/full_scale url --peers liblinear-dual liblinear-newton
    python benchmarks scaling/full_scale url --rows 18700000 --folder DIR

Every fit is at C = 1, in a forked process whose peak counts X. LIBLINEAR stops by its default rule
or after `--limit` seconds. Its clock starts once it has its own copy of X, and its gap is
measured from our fit. Linux only.
"""

import signal
from contextlib import contextmanager

import numpy as np
from harness.bare import both_passes
from harness.clock import THREADS, deadline, forked, now, timed
from harness.results import Results, make_parser
from harness.synthetic import SHAPES, generate

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._runtime.memory import memory_limit

LIBLINEAR = {"liblinear-dual": "-s 7", "liblinear-newton": f"-s 0 -m {THREADS}"}


@contextmanager
def heartbeats():
    """Collect the times at which Python gets to run a signal's handler, as it would Ctrl-C's."""
    beats = [now()]
    signal.signal(signal.SIGALRM, lambda *_: beats.append(now()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    yield beats
    signal.setitimer(signal.ITIMER_REAL, 0)
    beats.append(now())


def fit_ours(X, y, args):
    model = LogisticRegressionCommDir(
        fit_intercept=args.intercept, tol=args.tol, n_jobs=THREADS, verbose=args.verbose
    )
    with heartbeats() as beats:
        history = model.fit(X, y).history_
    yield {
        "seconds": beats[-1] - beats[0],
        "gap": history["gap"][-1],
        "iterations": len(history["gap"]),
        "stage": history["stage"][-1],
        "longest_wait": np.diff(beats).max(),  # for Ctrl-C
        "floor": str(history["objective"][-1] * (1 - history["gap"][-1])),  # under the optimum
    }


def fit_liblinear(X, y, options, limit, floor):
    from liblinear.liblinearutil import problem, train

    yield {"seconds": None, "limit": limit}
    rows = problem(2.0 * y - 1, X)
    with deadline(limit):
        seconds, model = timed(train, rows, f"{options} -q")
    coef = np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.get_labels()[0]
    margins = (2.0 * y - 1) * (X @ coef.astype(X.dtype))
    value = np.logaddexp(0, -margins).sum() + coef @ coef / 2
    yield {"seconds": seconds, "gap": 1 - floor / value}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("--rows", type=int, help="instead of the full number")
    parser.add_argument("--folder", help="write X's arrays there, and map them into memory")
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--limit", type=float, default=3600)
    parser.add_argument("--floor", type=float, help="the optimum's, to run the peers alone")
    parser.add_argument("--verbose", action="count", default=0)
    either = parser.add_mutually_exclusive_group()  # LIBLINEAR's dual would penalise the intercept.
    either.add_argument("--intercept", action="store_true")
    either.add_argument("--peers", nargs="+", choices=LIBLINEAR, default=[])
    args = parser.parse_args()
    X, y = generate(args.name, args.rows, folder=args.folder)
    size = sum(array.nbytes for array in (X.data, X.indices, X.indptr)) / 2**30
    key = {"data": args.name, "shape": list(X.shape), "mapped": bool(args.folder)}
    key["memory_gib"] = round(memory_limit() / 2**30)
    results, floor = Results("full_scale", args.save), args.floor
    if not floor:
        one_pass = both_passes(X, THREADS, 1)[0] / 2
        figures, peak = forked(fit_ours, X, y, args)
        figures |= {"intercept": args.intercept, "values": X.nnz, "gib": size, "pass": one_pass}
        floor = float(results.add(key | {"entrant": "ours"}, **figures, peak=peak)["floor"])
    for name in args.peers:
        figures, peak = forked(fit_liblinear, X, y, LIBLINEAR[name], args.limit, floor)
        results.add(key | {"entrant": name}, **figures, peak=peak)
