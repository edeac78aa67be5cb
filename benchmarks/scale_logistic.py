"""Time and peak memory on synthetic data of the papers' full shapes.

    python benchmarks/scale_logistic.py criteo --intercept
    python benchmarks/scale_logistic.py url --peers liblinear-dual liblinear-newton
    python benchmarks/scale_logistic.py url --rows 18700000 --folder DIR

Every fit is at C = 1, in a forked process whose peak counts X. LIBLINEAR stops by its default rule
or after `--patience` seconds. Its clock starts once it has its own copy of X, and its gap is
measured from our fit. Linux only.
"""

import argparse
import multiprocessing
import os
import signal
import time
from contextlib import contextmanager

import numpy as np
from bare import both_passes
from logistic_peers import THREADS
from synthetic import SHAPES, generate

from sklearn_asvrg import LogisticRegressionCommDir

LIBLINEAR = {"liblinear-dual": "-s 7", "liblinear-newton": f"-s 0 -m {THREADS}"}


@contextmanager
def heartbeats():
    """Collect the times at which Python gets to run a signal's handler, as it would Ctrl-C's."""
    beats = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: beats.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    yield beats
    signal.setitimer(signal.ITIMER_REAL, 0)
    beats.append(time.perf_counter())


def fit_ours(X, y, args):
    """Return the seconds, the longest wait for a signal, and the history."""
    model = LogisticRegressionCommDir(
        fit_intercept=args.intercept, tol=args.tol, n_jobs=THREADS, verbose=args.verbose
    )
    with heartbeats() as beats:
        model.fit(X, y)
    return beats[-1] - beats[0], np.diff(beats).max(), model.history_


def fit_liblinear(X, y, options, patience):
    """Return the seconds and the weights."""
    from liblinear.liblinearutil import problem, train

    rows = problem(2.0 * y - 1, X)
    signal.alarm(patience)  # which ends the process
    start = time.perf_counter()
    model = train(rows, f"{options} -q")
    seconds = time.perf_counter() - start
    signal.alarm(0)
    return seconds, np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.get_labels()[0]


def forked(function, *args):
    """Return the function's answer, or None if its process died, and that process's peak in GiB."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function(*args)))
    child.start()
    sender.close()
    try:
        answer = receiver.recv()
    except EOFError:
        answer = None
    return answer, os.wait4(child.pid, 0)[2].ru_maxrss / 2**20


def report_ours(X, y, args):
    """Print our fit's figures, and return its floor under the optimum."""
    one_pass = both_passes(X, THREADS, 1)[0] / 2
    (seconds, wait, history), peak = forked(fit_ours, X, y, args)
    value, gap = history["objective"][-1], history["gap"][-1]
    print(
        f"ours: {seconds:.1f} s, or {seconds / one_pass:.1f} bare passes of {one_pass:.2f} s; "
        f"peak {peak:.1f} GiB; objective {value:.8g}, gap {gap:.1e} after {len(history['gap'])} "
        f"iterations ({history['stage'][-1]}); Ctrl-C waits {wait:.1f} s at most",
        flush=True,
    )
    return value * (1 - gap)


def report_peer(name, X, y, floor, patience):
    answer, peak = forked(fit_liblinear, X, y, LIBLINEAR[name], patience)
    if answer is None:
        print(f"{name}: no model within {patience} s; peak {peak:.1f} GiB")
        return
    seconds, coef = answer
    margins = (2.0 * y - 1) * (X @ coef.astype(X.dtype))
    gap = 1 - floor / (np.logaddexp(0, -margins).sum() + coef @ coef / 2)
    print(f"{name}: {seconds:.1f} s; peak {peak:.1f} GiB; gap {gap:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("--rows", type=int, help="instead of the full number")
    parser.add_argument("--folder", help="write X's arrays there, and map them into memory")
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--patience", type=int, default=3600)
    parser.add_argument("--floor", type=float, help="the optimum's, to run the peers alone")
    parser.add_argument("--verbose", action="count", default=0)
    either = parser.add_mutually_exclusive_group()  # LIBLINEAR's dual would penalise the intercept.
    either.add_argument("--intercept", action="store_true")
    either.add_argument("--peers", nargs="+", choices=LIBLINEAR, default=[])
    args = parser.parse_args()
    X, y = generate(args.name, args.rows, folder=args.folder)
    size = sum(array.nbytes for array in (X.data, X.indices, X.indptr)) / 2**30
    print(f"synthetic {args.name}: {X.shape}, {X.nnz:,} values in {size:.1f} GiB", flush=True)
    floor = args.floor or report_ours(X, y, args)
    for name in args.peers:
        report_peer(name, X, y, floor, args.patience)


if __name__ == "__main__":
    main()
