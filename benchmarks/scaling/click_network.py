"""The default network on a tenth of the synthetic criteo: its time, its memory and its threads.

    python benchmarks scaling/click_network --update wild
    python benchmarks scaling/click_network --update atom --n-jobs 1 2 --max-iter 3

Each fit runs in a forked process, whose peak memory counts X. An epoch's seconds are the median of
the network's variance-reduced epochs, which begin with the third. Linux only.
"""

import pickle

import numpy as np
from harness.clock import THREADS, forked, timed
from harness.results import Results, make_parser
from harness.synthetic import SHAPES, generate
from sklearn.metrics import log_loss

from sklearn_asvrg import MLPClassifierASVRG

TEST_FRACTION = 0.02


def fit(X, y, X_test, y_test, settings):
    seconds, model = timed(MLPClassifierASVRG(random_state=0, **settings).fit, X, y)
    yield {
        "seconds": seconds,
        "epochs": model.n_iter_,
        "epoch_seconds": np.median(np.diff(model.history_["seconds"])[1:]),
        "loss": log_loss(y_test, model.predict_proba(X_test)),
        "pickle_mb": len(pickle.dumps(model)) / 1e6,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=int, default=SHAPES["criteo"].n_rows // 10)
    parser.add_argument("--update", choices=["wild", "atom", "ordered"], default="wild")
    parser.add_argument("--n-jobs", type=int, nargs="+", default=[THREADS])
    parser.add_argument("--max-iter", type=int, default=MLPClassifierASVRG().max_iter)
    args = parser.parse_args()
    X, y = generate("criteo", args.rows + round(TEST_FRACTION * args.rows))
    test = X[args.rows :], y[args.rows :]
    X.resize(args.rows, X.shape[1])
    size = sum(array.nbytes for array in (X.data, X.indices, X.indptr)) / 2**30
    results = Results("click_network", args.save)
    for n_jobs in args.n_jobs:
        settings = {"update": args.update, "n_jobs": n_jobs, "max_iter": args.max_iter}
        figures, peak = forked(fit, X, y[: args.rows], *test, settings)
        results.add(settings, shape=list(X.shape), gib=size, **figures, peak=peak)
