"""Every entrant of the logistic race, as a function from a problem and a tolerance to weights.

    pip install numba snapml cyanure glum skglm scikit-learn-intelex wheel setuptools
    pip install --no-build-isolation liblinear-multicore

The peers for L1 include solvers of scikit-learn 1.10, which needs Python 3.12.
"""

from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

MANY = 10**5  # iterations: the tolerance alone ends a fit
MAX_HESSIAN = 8000  # unknowns


class Problem(NamedTuple):
    C: float = 1.0
    intercept: bool = True
    l1_ratio: float = 0.0

    def objective(self, X, y, coef, intercept):
        return objective(X, y, self.C, coef, intercept, self.l1_ratio)

    def entrant(self, name):
        return ours if name == "ours" else PEERS[name]


def objective(X, y, C, coef, intercept, l1_ratio=0.0):
    """C times the summed log-loss, plus scikit-learn's elastic-net penalty."""
    coef = np.atleast_2d(np.asarray(coef, float))
    z = X @ coef.T + np.asarray(intercept, float)
    z = np.hstack([0 * z, z]) if z.shape[1] == 1 else z
    loss = (logsumexp(z, axis=1) - z[np.arange(len(y)), y]).sum()
    return C * loss + l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2


def fitted(model, X, y):
    model.fit(X, y)
    return model.coef_, model.intercept_


def estimator(module, name, X, y, p, tol, threads, **options):
    settings = {"C": p.C, "l1_ratio": p.l1_ratio, "fit_intercept": p.intercept}
    kind = getattr(import_module(module), name)
    return fitted(kind(**settings, tol=tol, max_iter=MANY, **options), X, y)


def liblinear_multicore(X, y, p, tol, threads):
    from liblinear.liblinearutil import train

    options = f"-s {6 if p.l1_ratio else 0} -c {p.C} -e {tol} -m {threads} -q"
    model = train(2.0 * y - 1, X, options + " -B 1 -R" * p.intercept)
    w = np.ctypeslib.as_array(model.w, (X.shape[1] + p.intercept,)) * model.get_labels()[0]
    return w[: X.shape[1]], w[-1] * p.intercept


def snapml(X, y, p, tol, threads, dual):
    from snapml import LogisticRegression

    settings = {"regularizer": 1 / p.C, "penalty": "l1" if p.l1_ratio else "l2", "dual": dual}
    return LogisticRegression(**settings, n_jobs=threads, tol=tol, max_iter=MANY).fit(X, y).coef_, 0


def cyanure(X, y, p, tol, threads):
    from cyanure.estimators import Classifier

    strength = 1 / (p.C * len(y))
    model = Classifier(
        loss="logistic" if y.max() == 1 else "multiclass-logistic",
        penalty={0: "l2", 1: "l1"}.get(p.l1_ratio, "elasticnet"),
        lambda_1=strength * (p.l1_ratio or 1),
        lambda_2=strength * (1 - p.l1_ratio) * bool(p.l1_ratio),
        fit_intercept=p.intercept,
        tol=tol,
        n_threads=threads,
        max_iter=10**4,
        verbose=False,
        duality_gap_interval=5,
    ).fit(X, y)
    return model.coef_.reshape(X.shape[1], -1).T, model.intercept_ if p.intercept else 0


def glum(X, y, p, tol, threads):
    from glum import GeneralizedLinearRegressor

    settings = {"alpha": 1 / (p.C * len(y)), "l1_ratio": p.l1_ratio, "fit_intercept": p.intercept}
    return fitted(GeneralizedLinearRegressor(family="binomial", gradient_tol=tol, **settings), X, y)


def skglm(X, y, p, tol, threads):
    from skglm import SparseLogisticRegression

    settings = {"alpha": 1 / (p.C * len(y)), "l1_ratio": p.l1_ratio, "fit_intercept": p.intercept}
    return fitted(SparseLogisticRegression(**settings, tol=tol / len(y), max_iter=1000), X, y)


def threaded(module, name, X, y, p, tol, threads):
    return estimator(module, name, X, y, p, tol, threads, n_jobs=threads)


ours = partial(threaded, "sklearn_asvrg", "LogisticRegressionCommDir")
# Its threads are OpenMP's and BLAS's, which the race limits.
scikit_learn = partial(estimator, "sklearn.linear_model", "LogisticRegression")

# The likely winners come first, since a peer is dropped once it is far behind another.
PEERS = {
    "newton-cholesky": partial(scikit_learn, solver="newton-cholesky"),
    "newton-cd-gram": partial(scikit_learn, solver="newton-cd-gram"),
    "glum": glum,
    "liblinear-dual": partial(scikit_learn, solver="liblinear", dual=True),
    "cyanure": cyanure,
    "snapml-dual": partial(snapml, dual=True),
    "liblinear-multicore": liblinear_multicore,
    "skglm": skglm,
    "newton-cd": partial(scikit_learn, solver="newton-cd"),
    "newton-cg": partial(scikit_learn, solver="newton-cg"),
    "sklearnex": partial(threaded, "sklearnex.linear_model", "LogisticRegression"),
    "snapml-primal": partial(snapml, dual=False),
    "lbfgs": partial(scikit_learn, solver="lbfgs"),
}
L2_ONLY = {"newton-cholesky", "liblinear-dual", "snapml-dual", "newton-cg", "sklearnex", "lbfgs"}
L1_ONLY = {"skglm", "newton-cd", "newton-cd-gram"}


def eligible(X, y, p):
    """The peers that can minimise this very objective."""
    n_outputs, unfit = 1 if y.max() == 1 else y.max() + 1, set(L2_ONLY if p.l1_ratio else L1_ONLY)
    if p.intercept or n_outputs > 1:  # They would penalise the intercept.
        unfit |= {"liblinear-dual", "snapml-dual", "snapml-primal"}
    if 0 < p.l1_ratio < 1:
        unfit |= {"liblinear-multicore", "snapml-primal"}
    if n_outputs > 1:
        unfit |= {"liblinear-multicore", "glum", "skglm"}
    if X.shape[1] * n_outputs > MAX_HESSIAN:
        unfit |= {"newton-cholesky", "newton-cd-gram", "glum"}
    if sp.issparse(X):
        unfit.add("sklearnex")  # It falls back to scikit-learn.
    return [name for name in PEERS if name not in unfit]
