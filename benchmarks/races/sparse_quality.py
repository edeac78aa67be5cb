"""The default network on sparse rows, beside logistic regression with its C chosen.

    python benchmarks races/sparse_quality criteo urls kdd2010_algebra05 news20 interactions
    python benchmarks races/sparse_quality news20 --labels 100

Logistic regression is given the C that is best on the test rows themselves, which no search could
beat. The network's figures are means over the seeds. With --labels, that many fairly common columns
become the labels, and the mean average precision is reported beside the log-loss.
"""

import pickle

import numpy as np
from harness.clock import THREADS, timed
from harness.data import split
from harness.results import Results, make_parser
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import train_test_split

from races.labels import rows_of
from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG

# The search for C starts here and grows by this factor, until the held-out loss rises.
FIRST_C, C_FACTOR = 0.01, 2**0.5


def held_out(model, X, y):
    """Return the log-loss of a row's class or of one label, and any average precision."""
    probabilities = model.predict_proba(X)
    if y.ndim == 1:
        return log_loss(y, probabilities), np.nan
    return log_loss(y.ravel(), probabilities.ravel()), average_precision_score(y, probabilities)


def best_linear(X, X_test, y, y_test):
    """Each figure is that of its own best C."""
    model = LogisticRegressionCommDir(C=FIRST_C, tol=1e-4, n_jobs=THREADS)
    loss, precision = held_out(model.fit(X, y), X_test, y_test)
    while True:
        model.C *= C_FACTOR
        next_loss, next_precision = held_out(model.fit(X, y), X_test, y_test)
        if not (next_loss < loss or next_precision > precision):
            return {"linear_loss": loss, "linear_precision": precision}
        loss, precision = min(loss, next_loss), max(precision, next_precision)


def network(X, X_test, y, y_test, seed):
    seconds, model = timed(MLPClassifierASVRG(random_state=seed, n_jobs=THREADS).fit, X, y)
    loss, precision = held_out(model, X_test, y_test)
    return {
        "loss": loss,
        "precision": precision,
        "seconds": seconds,
        "rows_a_second": len(y_test) / timed(model.predict_proba, X_test)[0],
        "pickle_mb": len(pickle.dumps(model)) / 1e6,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--labels", type=int, default=0)
    args = parser.parse_args()
    results = Results("sparse_quality", args.save)
    for name in args.names:
        if args.labels:
            X, Y = rows_of(name, args.labels, tfidf=False)
            data = train_test_split(X.astype(np.float32), Y, random_state=0)
        else:
            data = split(name)
        runs = [network(*data, seed) for seed in args.seeds]
        means = {figure: np.mean([run[figure] for run in runs]) for figure in runs[0]}
        worst = max(run["loss"] for run in runs)
        key = {"data": name, "labels": args.labels}
        results.add(key, seeds=len(runs), **means, worst_loss=worst, **best_linear(*data))
