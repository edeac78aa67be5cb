"""The default network on a tenth of the synthetic criteo: its time, its memory and its threads.

    python benchmarks scaling/click_network
    python benchmarks scaling/click_network --runs wild --rows 1000000

Each fit runs in a forked process, whose peak memory counts X. "one" is a fit on one thread, and the
others use every core with that kind of update. Fits may stop after different numbers of epochs, so
threads are compared by the seconds of the first three. Linux only.
"""

import pickle

import numpy as np
from harness.clock import THREADS, forked, timed
from harness.results import Results, make_parser
from harness.synthetic import SHAPES, generate
from sklearn.metrics import log_loss

from sklearn_asvrg import MLPClassifierASVRG

RUNS = ["one", "wild", "atom"]
TEST_FRACTION = 0.02


def fit(X, y, X_test, y_test, run):
    settings = {"n_jobs": 1} if run == "one" else {"n_jobs": THREADS, "update": run}
    seconds, model = timed(MLPClassifierASVRG(random_state=0, **settings).fit, X, y)
    clock = model.history_["seconds"]
    yield {
        "seconds": seconds,
        "epochs": model.n_iter_,
        "epoch_seconds": np.diff(clock[:3]).sum(),
        "loss": log_loss(y_test, model.predict_proba(X_test)),
        "pickle_mb": len(pickle.dumps(model)) / 1e6,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=int, default=SHAPES["criteo"].n_rows // 10)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    args = parser.parse_args()
    X, y = generate("criteo", args.rows + round(TEST_FRACTION * args.rows))
    test = X[args.rows :], y[args.rows :]
    X.resize(args.rows, X.shape[1])
    size = sum(array.nbytes for array in (X.data, X.indices, X.indptr)) / 2**30
    results = Results("click_network", args.save)
    for run in args.runs:
        figures, peak = forked(fit, X, y[: args.rows], *test, run)
        results.add({"run": run}, shape=list(X.shape), gib=size, **figures, peak=peak)
