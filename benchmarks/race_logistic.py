"""Time from `fit` to a relative objective gap, ours beside every peer.

    python benchmarks/race_logistic.py criteo urls --C 0.001 1 100 --intercept

Each entrant has a process of its own, two threads and the same float64 matrix. Its time is the
best of three fits at the loosest tolerance, in steps of sqrt(10), that reaches the gap. A peer is
dropped once it is behind another, or has had --patience times our time: the ratio is then a bound.
The optimum is the lowest objective of our fit at tol=1e-10; no peer may get below it.
"""

import argparse
import multiprocessing
import os
import time
import warnings

import numpy as np
import scipy.sparse as sp
from datasets import load
from logistic_peers import PEERS, eligible, objective, ours

START_UP_SECONDS = 60  # for imports, loading and compiling


def climb(fit, name, C, intercept, optimum, gap, limit, pipe):
    """Send True before each fit and False after it, then the best time or why there is none."""
    warnings.simplefilter("ignore")
    for stream in (1, 2):  # Some peers print from C.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    X, y = load(name)
    few = np.random.default_rng(0).random((200, 5))  # to pay for imports and compiling
    fit(
        sp.csr_matrix(few) if sp.issparse(X) else few,
        np.arange(200) % (y.max() + 1),
        1,
        intercept,
        0.1,
    )

    def attempt(exponent):
        pipe.send(True)
        start = time.perf_counter()
        weights = fit(X, y, C, intercept, 10.0**-exponent)
        seconds = time.perf_counter() - start
        pipe.send(False)
        reached = objective(X, y, C, *weights) / optimum - 1
        if reached < -gap / 10:
            raise RuntimeError("the optimum is wrong")
        return seconds, reached <= gap

    for exponent in range(1, 13):
        seconds, arrived = attempt(exponent)
        if arrived or seconds > limit:
            looser, also = attempt(exponent - 0.5) if exponent > 1 and arrived else (0, False)
            if also:
                seconds, exponent = looser, exponent - 0.5
            if arrived and seconds < 1.5 * limit:
                seconds = min(seconds, attempt(exponent)[0], attempt(exponent)[0])
            return pipe.send(seconds if arrived else f">{limit:.2g}")
    pipe.send("stalls")


def run(fit, problem, limit):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=climb, args=(fit, *problem, limit, sender))
    process.start()
    sender.close()
    message = False
    try:
        while isinstance(message, bool):
            # A fit gets some slack, as the half step that it skipped might have arrived in time.
            ready = receiver.poll(1.3 * limit + 0.1 if message else START_UP_SECONDS)
            message = receiver.recv() if ready else f">{limit:.2g}"
    except EOFError:
        message = "failed"
    process.kill()
    process.join()
    return message


def race(name, C, intercept, gap, patience, only):
    """Print a row of the table, and return the fastest peer's time over ours."""
    X, y = load(name)
    problem = name, C, intercept, objective(X, y, C, *ours(X, y, C, intercept, 1e-10)), gap
    mine, best, winner, cells = run(ours, problem, 600), np.inf, None, []
    for peer in eligible(X, y, intercept):
        if not only or peer in only:
            result = run(PEERS[peer], problem, min(best, max(patience * mine, 0.3)))
            cells.append(f"{peer} {result if isinstance(result, str) else f'{result:.3f}'}")
            if not isinstance(result, str) and result < best:
                best, winner = result, f"{peer} {result:.3f}"
    ratio = best / mine if winner else patience
    shown = f"{winner} | {ratio:.1f}" if winner else f"none in time | over {ratio:g}"
    print(f"| `{name}` | {C:g} | {mine:.3f} | {shown} |  {', '.join(cells)}", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--C", type=float, nargs="+", default=[1.0])
    parser.add_argument("--intercept", action="store_true")
    parser.add_argument("--gap", type=float, default=1e-6)
    parser.add_argument("--patience", type=float, default=7)
    parser.add_argument("--only", nargs="+", choices=PEERS, help="the peers to run")
    args = parser.parse_args()
    settings = args.intercept, args.gap, args.patience, args.only
    ratios = [race(name, C, *settings) for name in args.names for C in args.C]
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.1f}, worst {min(ratios):.1f}")


if __name__ == "__main__":
    main()
