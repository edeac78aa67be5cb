"""Every entrant of the logistic race, as a function from a problem and a tolerance to weights.

pip install numba snapml cyanure glum scikit-learn-intelex wheel
pip install --no-build-isolation liblinear-multicore
"""

from functools import partial
from importlib import import_module

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

THREADS = 2
MANY = 10**5  # iterations: the tolerance alone ends a fit
MAX_HESSIAN = 8000  # unknowns


def objective(X, y, C, coef, intercept):
    """C times the summed log-loss, plus half the squared norm of coef."""
    coef = np.atleast_2d(np.asarray(coef, float))
    z = X @ coef.T + np.asarray(intercept, float)
    z = np.hstack([0 * z, z]) if z.shape[1] == 1 else z
    return C * (logsumexp(z, axis=1) - z[np.arange(len(y)), y]).sum() + (coef**2).sum() / 2


def estimator(module, name, X, y, C, intercept, tol, **options):
    model = getattr(import_module(module), name)
    model = model(C=C, fit_intercept=intercept, tol=tol, max_iter=MANY, **options).fit(X, y)
    return model.coef_, model.intercept_


def liblinear_multicore(X, y, C, intercept, tol):
    from liblinear.liblinearutil import train

    bias = "-B 1 -R" if intercept else ""
    model = train(2.0 * y - 1, X, f"-s 0 -c {C} -e {tol} -m {THREADS} {bias} -q")
    w = np.ctypeslib.as_array(model.w, (X.shape[1] + intercept,)) * model.get_labels()[0]
    return w[: X.shape[1]], w[-1] * intercept


def snapml(X, y, C, intercept, tol, dual):
    from snapml import LogisticRegression

    model = LogisticRegression(regularizer=1 / C, dual=dual, n_jobs=THREADS, tol=tol, max_iter=MANY)
    return model.fit(X, y).coef_, 0.0


def cyanure(X, y, C, intercept, tol):
    from cyanure.estimators import Classifier

    model = Classifier(
        loss="logistic" if y.max() == 1 else "multiclass-logistic",
        lambda_1=1 / (C * len(y)),
        fit_intercept=intercept,
        tol=tol,
        n_threads=THREADS,
        max_iter=10**4,
        verbose=False,
        duality_gap_interval=5,
    ).fit(X, y)
    return model.coef_.reshape(X.shape[1], -1).T, model.intercept_ if intercept else 0.0


def glum(X, y, C, intercept, tol):
    from glum import GeneralizedLinearRegressor

    settings = {"alpha": 1 / (C * len(y)), "fit_intercept": intercept, "gradient_tol": tol}
    model = GeneralizedLinearRegressor(family="binomial", l1_ratio=0, **settings).fit(X, y)
    return model.coef_, model.intercept_


ours = partial(estimator, "sklearn_asvrg", "LogisticRegressionCommDir")
scikit_learn = partial(estimator, "sklearn.linear_model", "LogisticRegression")

# The likely winners come first, since a peer is dropped once it is behind another.
PEERS = {
    "glum": glum,
    "newton-cholesky": partial(scikit_learn, solver="newton-cholesky"),
    "liblinear-dual": partial(scikit_learn, solver="liblinear", dual=True),
    "cyanure": cyanure,
    "snapml-dual": partial(snapml, dual=True),
    "liblinear-multicore": liblinear_multicore,
    "newton-cg": partial(scikit_learn, solver="newton-cg"),
    "sklearnex": partial(estimator, "sklearnex.linear_model", "LogisticRegression"),
    "snapml-primal": partial(snapml, dual=False),
    "lbfgs": partial(scikit_learn, solver="lbfgs"),
}


def eligible(X, y, intercept):
    """The peers that can minimise this very objective."""
    n_outputs, unfit = 1 if y.max() == 1 else y.max() + 1, set()
    if intercept or n_outputs > 1:  # They would penalise the intercept.
        unfit |= {"liblinear-dual", "snapml-dual", "snapml-primal"}
    if n_outputs > 1:
        unfit |= {"liblinear-multicore", "glum"}
    if X.shape[1] * n_outputs > MAX_HESSIAN:
        unfit |= {"newton-cholesky", "glum"}
    if sp.issparse(X):
        unfit.add("sklearnex")  # It falls back to scikit-learn.
    return [name for name in PEERS if name not in unfit]
