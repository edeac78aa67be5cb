"""The rules of a race to a relative objective gap of 1e-6.

Each entrant has a process of its own and the same float64 matrix. Any conversion of that matrix is
on its clock. Its time is the best of up to three fits, at the loosest tolerance that reaches the
gap, in steps of sqrt(10). Ours keeps its defaults but for `tol` and `max_iter`.

In the heats each peer has one thread, and is timed in CPU seconds. The final gives everyone the
same threads. It takes each peer that would lead if it alone gained in full from them, or else the
one that came closest. Saved heats are not run again unless --again is given.

The optimum is our own fit's, to a proven gap of 1e-8. A peer that gets below it ends the race.

A problem `p` has `objective(X, y, coef, intercept)`, and `entrant(name)`, which gives a function
from (X, y, p, tol, threads) to those weights.
"""

import os
from functools import partial
from importlib import import_module

import numpy as np
import scipy.sparse as sp
from harness.clock import THREADS, deadline, forked, settle, timed
from harness.results import Results, make_parser, matching, summarise
from threadpoolctl import threadpool_limits

GAP, TIGHTEST = 1e-6, 12.5  # The last is the least tolerance's negative logarithm, its "rung".
REPEATS, REPEAT_SECONDS = 3, 3  # Fits are repeated until they have taken so long together.
TICK = 0.004  # Under a deadline the CPU's clock moves in such steps.


def optimum_of(X, y, p):
    yield p.objective(X, y, *p.entrant("ours")(X, y, p, GAP / 100, THREADS))


def warm_up(fit, X, y, p, threads):
    """Pay for imports, compiling and threads on a few rows of the same kind."""
    few = np.random.default_rng(0).random((300, 5))
    few = sp.csr_matrix(few) if sp.issparse(X) else few
    fit(few, np.resize(np.unique(y), 300), p._replace(C=1.0), 0.01, threads)


def climb(fit, X, y, p, optimum, rung, limit, heat):
    """Yield the best so far, since the limit may end the process in any fit."""
    for stream in (1, 2):  # Some peers print from C.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    threads = 1 if heat else THREADS
    warm_up(fit, X, y, p, threads)
    threadpool_limits(threads)

    def attempt(rung):
        if not heat:
            settle()
        with deadline(limit, heat):
            seconds, weights = timed(fit, X, y, p, 10.0**-rung, threads, cpu=heat)
        seconds = max(seconds, TICK * heat)
        gap = p.objective(X, y, *weights) / optimum - 1
        if gap < -GAP / 10:
            raise ValueError(f"the optimum is too high by {-gap:.1e}")
        return {"rung": rung, "seconds": seconds if gap <= GAP else None, "gap": gap}

    best, missed = {"rung": rung, "seconds": None, "gap": None}, rung - 0.5
    while best["seconds"] is None:
        yield best | {"rung": rung}
        if rung > TIGHTEST:
            return
        if (best := attempt(rung))["seconds"] is None:
            # A gap falls no faster than the square of a tolerance, so the skipped rungs would miss.
            decades = np.floor(np.log10(np.nan_to_num(best["gap"], nan=1) / GAP))
            missed, rung = rung, rung + float(np.clip(decades / 2, 0.5, 1.5))
    yield best
    while best["rung"] - 0.5 > missed and (looser := attempt(best["rung"] - 0.5))["seconds"]:
        yield (best := looser)
    for _ in range(min(REPEATS - 1, int(REPEAT_SECONDS / best["seconds"]))):
        again = attempt(best["rung"])
        yield (best := min(best, again, key=lambda each: each["seconds"] or np.inf))


def run_heats(X, y, p, key, peers, heats, args):
    """Return the optimum, and a row for each peer."""
    key = key | {"shape": list(X.shape)}
    saved = [] if args.again else matching(heats.saved(), **key)
    optimum = float(saved[0]["optimum"]) if saved else forked(optimum_of, X, y, p)[0]
    rows = {row["peer"]: row for row in saved if row["peer"] in peers}
    for peer in [peer for peer in peers if peer not in rows]:
        best = min((row["seconds"] or np.inf for row in rows.values()), default=np.inf)
        limit = min(args.limit, THREADS * best + 0.1)
        if peer == "skglm":  # Compiling takes many seconds, so the children inherit its result.
            warm_up(p.entrant(peer), X, y, p, 1)
        outcome = forked(climb, p.entrant(peer), X, y, p, optimum, 1.0, limit, True)[0]
        rows[peer] = heats.add(key | {"peer": peer}, **outcome, limit=limit, optimum=str(optimum))
    return optimum, list(rows.values())


def finalists(rows):
    arrived = sorted((row for row in rows if row["seconds"]), key=lambda row: row["seconds"])
    if not arrived:
        return [min(rows, key=lambda row: row["gap"] or np.inf)]
    return [row for row in arrived if row["seconds"] <= THREADS * (arrived[0]["seconds"] + TICK)]


def run_final(X, y, p, optimum, rows, limit):
    run = partial(forked, climb)
    mine = run(p.entrant("ours"), X, y, p, optimum, 1.0, 600, False)[0]["seconds"]
    if mine is None:
        raise SystemExit("Our own fit did not reach the gap.")
    times = {}
    for row in finalists(rows):
        own = min(limit, 1.5 * min(times.values(), default=np.inf) + 0.1)
        outcome = run(p.entrant(row["peer"]), X, y, p, optimum, row["rung"], own, False)[0]
        times[row["peer"]] = outcome["seconds"] or np.inf
    peer = min(times, key=times.get)
    return {"ours": mine, "peer": peer, "theirs": times[peer], "limit": limit, "peers": len(rows)}


def race_parser(docstring):
    parser = make_parser(f"{docstring}\n{__doc__}")
    parser.add_argument("--C", type=float, nargs="+", default=[1.0])
    parser.add_argument("--limit", type=float, default=60, help="a peer's seconds for one fit")
    parser.add_argument("--only", nargs="+", metavar="PEER")
    parser.add_argument("--heats", action="store_true", help="and no final")
    parser.add_argument("--again", action="store_true")
    return parser


def race(file, cases, args):
    """Each case is (the data's name, X, y, the problem, the peers that can solve it)."""
    import_module("sklearn.linear_model")  # once, for all the children
    heats = Results(f"{file}_heats", args.save, shared=True)
    finals, ratios = Results(file, args.save), []
    for name, X, y, p, eligible in cases:
        key = {"data": name, **p._asdict()}
        peers = [peer for peer in eligible if peer in (args.only or eligible)]
        optimum, rows = run_heats(X, y, p, key, peers, heats, args)
        if rows and not args.heats:
            row = finals.add(key, **run_final(X, y, p, optimum, rows, args.limit))
            ratios.append((row["theirs"] or args.limit) / row["ours"])
    if ratios:
        summarise(ratios)
