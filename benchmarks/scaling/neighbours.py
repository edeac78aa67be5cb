"""Fits on one thread and on all, while other programs want the same cores.

    python benchmarks scaling/neighbours

A stall is rare and long, so these are mean times, where other benchmarks take the best.
"""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
from harness.clock import THREADS, now, timed
from harness.data import load
from harness.results import Results, make_parser, summarise
from sklearn.base import clone

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG

SPINS = "print(flush=True)\nwhile True: pass"
FITS = """
from sklearn.datasets import load_digits
from sklearn_asvrg import LogisticRegressionCommDir
rows = load_digits(return_X_y=True)
print(flush=True)
while True: LogisticRegressionCommDir().fit(*rows)
"""
# The programs that run beside the fit, and the size of a NumPy product that comes before it.
NEIGHBOURS = {
    "nothing": ([], 0),
    "one busy process": ([SPINS], 0),
    "a busy process for each core": ([SPINS] * THREADS, 0),
    "another process's fits": ([FITS], 0),
    "a NumPy product just before": ([], 500),
}
JOBS = {
    "digits": ("digits", LogisticRegressionCommDir()),
    "a9a, L1": ("a9a", LogisticRegressionCommDir(l1_ratio=1)),
    "criteo": ("criteo", LogisticRegressionCommDir()),
    "digits, network": ("digits", MLPClassifierASVRG(max_iter=10, random_state=0)),
}
TURNS, SECONDS_PER_TURN = 3, 0.7


@contextmanager
def running(scripts):
    with ExitStack() as stack:
        for script in scripts:
            command = [sys.executable, "-P", "-c", script]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            process.stdout.readline()
        yield


def mean_seconds(model, X, y, product_size):
    """Return a fit's mean time on one thread, and by default."""
    square, seconds = np.ones((product_size, product_size)), {1: [], None: []}
    for n_jobs in [*seconds] * TURNS:
        fit, end = clone(model).set_params(n_jobs=n_jobs).fit, now() + SECONDS_PER_TURN
        while now() < end:
            square @ square
            seconds[n_jobs].append(timed(fit, X, y)[0])
    return np.mean(seconds[1]), np.mean(seconds[None])


def main():
    results, ratios = Results("neighbours", make_parser(__doc__).parse_args().save), []
    for job, (data, model) in JOBS.items():
        X, y = load(data)
        model.fit(X, y)
        for neighbour, (scripts, product_size) in NEIGHBOURS.items():
            with running(scripts):
                one, every = mean_seconds(model, X, y, product_size)
            results.add({"job": job, "neighbour": neighbour}, one=one, all=every)
            ratios.append(one / every)
    summarise(ratios)
