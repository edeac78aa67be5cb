"""A lasso's path of 100 penalties, down to a hundredth of the first, beside glmnet and adelie.

    python benchmarks races/paths criteo news20 mnist a9a [--loss squared_error]

The labels are split in two halves, unused columns are dropped, and dense data is cut to 10,000
rows. The peers keep their own tolerance, and their conversion of X is on the clock. adelie gets the
better of one thread and all. `their_gap` is how far glmnet's objective is above ours at worst.
The peers install with `pip install --no-deps adelie python-glmnet`.
"""

import os
from functools import cache, partial
from importlib import import_module
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from harness.clock import THREADS, in_turns
from harness.data import load
from harness.results import Results, make_parser, summarise

from sklearn_asvrg import LinearRegressorCommDir, LogisticRegressionCommDir

MAX_DENSE_ROWS = 10_000


def rows_of(name):
    X, y = load(name)
    order = np.random.default_rng(0).permutation(len(y))
    if sp.issparse(X):
        X = X[:, np.flatnonzero(X.getnnz(axis=0))]
    else:
        order = order[:MAX_DENSE_ROWS]
    return X[order], 1.0 * (y[order] > y.max() / 2)


@cache
def import_adelie():
    """Its import sets OMP_PROC_BIND, which would pin every entrant to one core."""
    cores = os.sched_getaffinity(0)
    with patch.dict(os.environ):
        adelie = import_module("adelie")
    os.sched_setaffinity(0, cores)
    return adelie


def by_adelie(X, y, is_logistic, strengths, n_threads):
    adelie = import_adelie()
    if sp.issparse(X):
        matrix = adelie.matrix.sparse(X.tocsc(), n_threads=n_threads)
    else:
        matrix = np.asfortranarray(X)
    family = adelie.glm.binomial(y) if is_logistic else adelie.glm.gaussian(y)
    options = {"early_exit": False, "progress_bar": False, "n_threads": n_threads}
    return adelie.grpnet(matrix, family, lmda_path=strengths, **options)


def objectives(X, y, is_logistic, strengths, weights, intercepts):
    """`weights` has a column for each strength."""
    margins, y = X @ weights + intercepts, y[:, np.newaxis]
    losses = np.logaddexp(0, (1 - 2 * y) * margins) if is_logistic else (margins - y) ** 2 / 2
    return losses.mean(axis=0) + strengths * abs(weights).sum(axis=0)


def race(X, y, is_logistic):
    from glmnet import ElasticNet, LogitNet

    strengths = abs(X.T @ (y - y.mean())).max() / len(y) * np.logspace(0, -2, 100)
    kind = LogisticRegressionCommDir if is_logistic else LinearRegressorCommDir
    peer = LogitNet if is_logistic else ElasticNet
    entrants = [
        partial(kind(l1_ratio=1, n_jobs=THREADS).path, X, y, Cs=1 / (len(y) * strengths)),
        partial(peer(lambda_path=strengths, standardize=False, n_splits=0).fit, X, y),
        *(partial(by_adelie, X, y, is_logistic, strengths, n) for n in {1, THREADS}),
    ]
    (ours, glmnet, *adelie), (path, found, *_) = in_turns(entrants, 2)
    values = partial(objectives, X, y, is_logistic, strengths)
    least = values(path.coefs.T.toarray(), path.intercepts[:, 0])
    reached = values(found.coef_path_.reshape(X.shape[1], -1), found.intercept_path_.ravel())
    return {
        "ours": ours,
        "theirs": min(glmnet, *adelie),
        "glmnet": glmnet,
        "adelie": min(adelie),
        "their_gap": (reached / least - 1).max(),
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--loss", choices=["logistic", "squared_error"], default="logistic")
    args = parser.parse_args()
    results, rows = Results("paths", args.save), []
    for name in args.names:
        figures = race(*rows_of(name), args.loss == "logistic")
        rows.append(results.add({"data": name, "loss": args.loss}, **figures))
    summarise([row["theirs"] / row["ours"] for row in rows])
