"""The other losses: the time from `fit` to the optimum, ours beside every peer.

    python benchmarks races/losses squared_hinge criteo a9a
    python benchmarks races/losses poisson kdd2010_algebra05 bike_sharing

The objective is C times the summed loss, plus half the squared weights. A regression has an
intercept. The squared hinge has none, as its peers would penalise it. A table is fitted raw, with
one-hot columns. Other rows keep their labels as y, or for Poisson's loss get counts from a planted
model. `logistic_peers.py` says how to install the peers.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from harness.data import is_table, load, read_table, table_paths
from scipy.special import xlogy
from sklearn import linear_model, svm
from sklearn.preprocessing import scale

from .logistic_peers import MANY, MAX_HESSIAN, fitted
from .to_gap import race, race_parser

LOSSES = {
    "squared_hinge": lambda y, z: np.maximum(1 - (2 * y - 1) * z, 0) ** 2,
    "squared_error": lambda y, z: (z - y) ** 2 / 2,
    "poisson": lambda y, z: np.exp(z) - y * z + xlogy(y, y) - y,
    "gamma": lambda y, z: y * np.exp(-z) + z - np.log(y) - 1,
}
MOST_MEAN = 50  # of the planted counts


class Problem(NamedTuple):
    loss: str
    C: float

    def objective(self, X, y, coef, intercept):
        coef = np.ravel(coef)
        losses = LOSSES[self.loss](y, X @ coef + np.ravel(intercept))
        return self.C * losses.sum() + coef @ coef / 2

    def entrant(self, name):
        return ours if name == "ours" else PEERS[self.loss][name]


def ours(X, y, p, tol, threads):
    from sklearn_asvrg import LinearRegressorCommDir, LinearSVCCommDir

    settings = {"C": p.C, "tol": tol, "max_iter": MANY, "n_jobs": threads}
    if p.loss == "squared_hinge":
        return fitted(LinearSVCCommDir(fit_intercept=False, **settings), X, y)
    return fitted(LinearRegressorCommDir(loss=p.loss, **settings), X, y)


def liblinear_dual(X, y, p, tol, threads):
    return fitted(
        svm.LinearSVC(C=p.C, dual=True, fit_intercept=False, tol=tol, max_iter=MANY), X, y
    )


def liblinear_multicore(X, y, p, tol, threads, solver):
    from liblinear.liblinearutil import train

    model = train(2.0 * y - 1, X, f"-s {solver} -c {p.C} -e {tol} -m {threads} -q")
    return np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.get_labels()[0], 0


def cyanure(X, y, p, tol, threads):
    from cyanure.estimators import Classifier, Regression

    settings = {"tol": tol, "n_threads": threads, "max_iter": 10**4, "verbose": False}
    settings |= {"duality_gap_interval": 5, "lambda_1": 1 / (p.C * len(y))}
    if p.loss == "squared_error":
        return fitted(Regression(fit_intercept=True, **settings), X, y)
    settings["lambda_1"] /= 2  # Its hinge is half of ours.
    return Classifier(loss="sqhinge", fit_intercept=False, **settings).fit(X, y).coef_, 0


def ridge(X, y, p, tol, threads, solver):
    return fitted(linear_model.Ridge(1 / p.C, solver=solver, tol=tol, max_iter=MANY), X, y)


def scikit_learn(X, y, p, tol, threads, solver):
    kind = linear_model.PoissonRegressor if p.loss == "poisson" else linear_model.GammaRegressor
    return fitted(kind(alpha=1 / (p.C * len(y)), solver=solver, tol=tol, max_iter=MANY), X, y)


def glum(X, y, p, tol, threads):
    from glum import GeneralizedLinearRegressor

    settings = {"family": p.loss, "alpha": 1 / (p.C * len(y)), "l1_ratio": 0}
    return fitted(GeneralizedLinearRegressor(gradient_tol=tol, **settings), X, y)


LOG_LINK_PEERS = {
    "newton-cholesky": partial(scikit_learn, solver="newton-cholesky"),
    "glum": glum,
    "lbfgs": partial(scikit_learn, solver="lbfgs"),
}
PEERS = {
    "squared_hinge": {
        "cyanure": cyanure,
        "liblinear-dual": liblinear_dual,
        "liblinear-multicore": partial(liblinear_multicore, solver=2),
    },
    "squared_error": {
        "cholesky": partial(ridge, solver="cholesky"),
        "cyanure": cyanure,
        "lsqr": partial(ridge, solver="lsqr"),
    },
    "poisson": LOG_LINK_PEERS,
    "gamma": LOG_LINK_PEERS,
}
NEED_A_HESSIAN = {"cholesky", "newton-cholesky", "glum"}


def rows(name, loss):
    if is_table(name):
        return read_table(table_paths([name])[name])
    X, y = load(name)
    if loss == "poisson":
        rng = np.random.default_rng(0)
        margins = scale(X @ rng.standard_normal(X.shape[1]))
        y = rng.poisson(np.minimum(np.exp(margins), MOST_MEAN))
    return X, y.astype(float)


def cases(args):
    for name in args.names:
        X, y = rows(name, args.loss)
        is_narrow = X.shape[1] <= MAX_HESSIAN and not sp.issparse(X)
        peers = [peer for peer in PEERS[args.loss] if is_narrow or peer not in NEED_A_HESSIAN]
        for C in args.C:
            yield name, X, y, Problem(args.loss, C), peers


def main():
    parser = race_parser(__doc__)
    parser.add_argument("loss", choices=LOSSES)
    parser.add_argument("names", nargs="+")
    args = parser.parse_args()
    race("losses", cases(args), args)
