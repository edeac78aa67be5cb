"""The logistic objective and its minimiser in NumPy and SciPy, and problems to try them on."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax


def logits(X, coef, intercept):
    z = X @ np.asarray(coef, float).T + np.asarray(intercept, float)
    return np.hstack([0 * z, z]) if z.shape[1] == 1 else z


def objective(X, y, C, coef, intercept, weights=1.0):
    """C times the weighted log-loss plus the penalty; for an infinite C the loss alone."""
    loss = -np.sum(weights * log_softmax(logits(X, coef, intercept), axis=1)[np.arange(len(y)), y])
    return loss if np.isinf(C) else C * loss + np.sum(np.asarray(coef, float) ** 2) / 2


def optimum(X, y, C=1.0, fit_intercept=True, weights=1.0):
    """Return (coef, intercept), by a trust-region Newton method on standardised columns."""
    n_classes, weights = y.max() + 1, np.broadcast_to(weights, len(y))[:, np.newaxis]
    n_outputs = 1 if n_classes == 2 else n_classes
    mean, scale, A = np.zeros(X.shape[1]), np.ones(X.shape[1]), X.astype(float)
    if X.shape[1] < 200:
        A = A.toarray() if sp.issparse(A) else A
        mean = A.mean(axis=0) * fit_intercept
        scale = np.hypot(np.sqrt(((A - mean) ** 2).mean(axis=0)), (C * len(y) + 1e-9) ** -0.5)
        A = (A - mean) / scale
    ridge = np.r_[scale**-2.0 / C, 0][:, np.newaxis]

    def forward(theta):
        return logits(A, theta[:-1].T, theta[-1] * fit_intercept)

    def backward(z, theta):
        z = (weights * z)[:, -n_outputs:]
        return (np.vstack([A.T @ z, z.sum(axis=0) * fit_intercept]) + ridge * theta).ravel()

    def value(theta):
        z = forward(theta := theta.reshape(-1, n_outputs))
        loss = -weights[:, 0] @ log_softmax(z, axis=1)[np.arange(len(y)), y]
        slope = backward(softmax(z, axis=1) - np.eye(n_classes)[y], theta)
        return loss + (ridge * theta**2).sum() / 2, slope

    def curvature(theta, v):
        p = softmax(forward(theta.reshape(-1, n_outputs)), axis=1)
        u = forward(v := v.reshape(-1, n_outputs))
        return backward(p * (u - (p * u).sum(axis=1, keepdims=True)), v)

    start, options = np.zeros(len(ridge) * n_outputs), {"gtol": 1e-9, "maxiter": 500}
    found = minimize(value, start, jac=True, hessp=curvature, method="trust-ncg", options=options)
    theta = found.x.reshape(-1, n_outputs)
    coef = theta[:-1].T / scale
    return coef, theta[-1] * fit_intercept - coef @ mean


def gap(model, X, y, weights=1.0):
    """The model's relative distance from the independent optimum. It must not be below it."""
    best = optimum(X, y, model.C, model.fit_intercept, weights)
    reached = objective(X, y, model.C, model.coef_, model.intercept_, weights)
    return abs(reached / objective(X, y, model.C, *best, weights) - 1)


def _planted(X, n_classes, rng, strength):
    z = strength * (X @ rng.normal(size=(X.shape[1], n_classes)))
    y = (z - z.mean(axis=0) + rng.gumbel(size=z.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y


def table(n_rows=300, n_columns=5, n_classes=2, seed=0):
    """Normal columns with noisy labels."""
    rng = np.random.default_rng(seed)
    return _planted(rng.normal(size=(n_rows, n_columns)), n_classes, rng, n_columns**-0.5)


def clicks(n_rows=1500, n_columns=3000, n_classes=2, seed=0, per_row=12):
    """Wide sparse counts, whose columns' frequencies follow a power law."""
    rng = np.random.default_rng(seed)
    columns = (n_columns ** rng.random(n_rows * per_row)).astype(np.int32) - 1
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), per_row)
    X = sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n_rows, n_columns))
    return _planted(X, n_classes, rng, 0.4)
