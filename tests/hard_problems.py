"""Seeded logistic problems with raw columns, and a reference in extended precision."""

import warnings
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

# Each family returns its columns as the user has them, and as the labels depend on them.


def normal(rng, n, width):
    Z = rng.normal(size=(n, width))
    return Z, Z


def amounts(rng, n, width):
    Z = rng.normal(size=(n, width))
    return np.round(np.exp(Z * rng.uniform(0.3, 2, width)) * 10 ** rng.uniform(0, 6, width), 2), Z


def timestamps(rng, n, width):
    """Start and end times, in seconds, milliseconds or nanoseconds."""
    start, length = 1.7e9 + rng.uniform(0, 10 ** rng.uniform(5, 8), n), rng.exponential(size=n)
    times = np.round(np.c_[start, start + length * 10 ** rng.uniform(1.5, 4)])
    return times * rng.choice([1, 1, 1e3, 1e9]), np.c_[(start - start.mean()) / start.std(), length]


def near_duplicates(rng, n, width):
    Z = rng.normal(size=(n, 2))
    twin = Z[:, 0] + Z[:, 1] * 10 ** rng.uniform(-6, -1) * (rng.random() < 0.8)
    return (np.c_[Z[:, 0], twin] + rng.choice([0, 30])) * 10 ** rng.uniform(0, 6), Z


def sentinels(rng, n, width):
    Z = rng.normal(size=(n, min(width, 3)))
    missing = rng.random(Z.shape) < rng.choice([1.5 / n, 0.02, 0.2])
    return np.where(missing, rng.choice([-999, 99999, 1e9, 2**31 - 1]), Z), Z * ~missing


def one_hot(rng, n, width):
    sizes = np.diff(np.unique(np.r_[0, width, rng.integers(width + 1, size=3)]))
    Z = np.hstack([np.eye(size)[((size + 1) ** rng.random(n)).astype(int) - 1] for size in sizes])
    return Z, Z * (width / 4) ** 0.5


def spectra(rng, n, width):
    Z, grid = rng.normal(size=(n, 20)), np.linspace(0, 1, width)
    peaks = np.exp(-(((grid - rng.random((20, 1))) / rng.uniform(0.01, 0.2, (20, 1))) ** 2))
    X = np.exp(Z / 2) @ peaks + 10 ** rng.uniform(-4, -1) * rng.normal(size=(n, width))
    return X * 10 ** rng.uniform(0, 3), Z


BULK, EXTRAS = (
    (normal, amounts, one_hot, spectra),
    (timestamps, near_duplicates, sentinels, amounts),
)


@dataclass
class Problem:
    X: object
    y: np.ndarray
    weights: np.ndarray
    parameters: dict
    name: str


def draw(seed, widest=1300):
    rng = np.random.default_rng(seed)
    n, width = int(10 ** rng.uniform(1.8, 3.2)), int(widest ** rng.random() ** 1.5) + 1
    if rng.random() < 0.06:  # around the widest data that starts with L-CommDir when it is sparse
        width = min(widest, 1024) + rng.integers(-6, 6)
    n_classes = min(rng.choice([2, 2, 2, 2, 2, 3, 3, 4, 7, 15, 50]), n // 4)
    n = min(n, max(200, 400_000 // (width * n_classes)))
    families = [rng.choice(BULK), *rng.choice(EXTRAS, rng.integers(3))]
    parts = [family(rng, n, 2 if place else width) for place, family in enumerate(families)]
    logits = sum(Z @ rng.normal(size=(Z.shape[1], n_classes)) / Z.shape[1] ** 0.5 for _, Z in parts)
    y = (logits - logits.mean(axis=0) + rng.gumbel(size=logits.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    X, sparse = np.hstack([columns for columns, _ in parts]), rng.random() < 0.4
    weights = rng.exponential(size=n) if rng.random() < 0.2 else np.ones(n)
    C = 1.0 if rng.random() < 0.3 else 10 ** rng.uniform(-6, 6)
    parameters = {"C": C, "fit_intercept": bool(rng.random() < 0.85)}
    name = f"{seed}: {'+'.join(f.__name__ for f in families)}, {X.shape}, {n_classes} classes"
    name += (
        f", C={C:.1g}" + ", sparse" * sparse + ", no intercept" * (not parameters["fit_intercept"])
    )
    return Problem(sp.csr_array(X) if sparse else X, y, weights, parameters, name)


def draw_unidentified(seed):
    """A problem without a penalty, with a constant, a duplicate or a separating column added."""
    problem, rng = draw(seed, widest=40), np.random.default_rng([seed, 1])
    X = problem.X.toarray() if sp.issparse(problem.X) else problem.X
    added = {
        "constant": np.ones(len(X)),
        "duplicate": X[:, rng.integers(X.shape[1])],
        "separating": (problem.y == 0) * (np.arange(len(X)) < len(X) / 4),
    }
    kinds = [kind for kind in added if rng.random() < 0.5]
    X = np.column_stack([X, *(added[kind] * 2.0 ** rng.integers(-30, 30) for kind in kinds)])
    return replace(
        problem,
        X=sp.csr_array(X) if sp.issparse(problem.X) else X,
        parameters=problem.parameters | {"C": np.inf},
        name=f"{problem.name}, {kinds}",
    )


def unpenalised_shortfall(problem, model):
    """Return the fall of the mean loss that `shortfall` finds, under a ridge of next to nothing."""
    X = problem.X.toarray() if sp.issparse(problem.X) else problem.X
    units = 2.0 ** np.rint(np.log2(X.std(axis=0) + 1e-6 * abs(X).max(axis=0) + 1e-30))
    weak = SimpleNamespace(**vars(model) | {"C": 1e20, "coef_": model.coef_ * units})
    margins = X.astype(np.longdouble) @ model.coef_.T + model.intercept_
    losses = losses_and_probabilities(margins, problem.y[:, None] == model.classes_)[0]
    mean_loss = np.average(losses[:, 0], weights=problem.weights)
    return float(mean_loss * shortfall(replace(problem, X=X / units), weak))


def warns(model, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(*arguments)
    return any(warning.category is ConvergenceWarning for warning in caught)


def losses_and_probabilities(z, own):
    """Of margins, in their own precision. `own` marks each row's class."""
    z = np.c_[0 * z, z] if z.shape[1] == 1 else z
    z = z - z[own][:, None]
    top = z.max(axis=1, keepdims=True)
    odds = np.exp(z - top)
    losses = top + np.log1p((odds * ~own).sum(axis=1, keepdims=True) + np.expm1(-top))
    return losses, odds / odds.sum(axis=1, keepdims=True)


def shortfall(problem, model):
    """Return the relative fall of the objective that Newton's method finds from a model.

    Values and gradients are in extended precision. Steps come from columns that a QR factor has
    made orthogonal, so that no Gram matrix squares their condition number.
    """
    X = problem.X.toarray() if sp.issparse(problem.X) else problem.X
    X, ones = X.astype(np.longdouble), float(model.fit_intercept)
    costs, own = model.C * problem.weights[:, None], problem.y[:, None] == model.classes_
    W, n_outputs = model.coef_.T.astype(np.longdouble), len(model.coef_)
    margins = X @ W + model.intercept_
    X = X - ones * np.median(X, axis=0)
    order = np.argsort(-abs(X).max(axis=0))  # Householder's method wants the large rows first.
    X, W = X[:, order], W[order]
    span = qr(np.c_[X.T, W].astype(float), mode="economic")[0] if X.shape[1] > len(X) else None
    A = X.astype(float) if span is None else X.astype(float) @ span

    def evaluate(z, W):
        losses, p = losses_and_probabilities(z, own)
        return (costs * losses).sum() + (W**2).sum() / 2, p

    start = value = evaluate(margins, W)[0]
    for _ in range(100):
        p = evaluate(margins, W)[1]
        u = (costs * (p * ~own - own * (p * ~own).sum(axis=1, keepdims=True)))[:, -n_outputs:]
        gradient = (X.T @ u + W).astype(float)
        gradient = np.vstack(
            [gradient if span is None else span.T @ gradient, ones * u.sum(axis=0)]
        )
        step = _newton_step(A, ones, costs, p.astype(float), gradient.astype(float))
        dW = (step[:-1] if span is None else span @ step[:-1]).astype(np.longdouble)
        dz, length, before = X @ dW + ones * step[-1], 0, value
        for lengths in (2.0 ** np.arange(60), 2.0 ** -np.arange(1, 20)):
            for trial in lengths if not length else ():
                if (reached := evaluate(margins + trial * dz, W + trial * dW)[0]) < value:
                    length, value = trial, reached
                elif trial >= 1 or length:
                    break
        margins, W = margins + length * dz, W + length * dW
        if before - value < 1e-15 * value or (
            before - value < 1e-10 * value and abs(dz).max() < 0.1
        ):
            break
    return float(1 - value / start)


def _newton_step(A, ones, costs, p, gradient):
    (size, n_outputs), curvatures = gradient.shape, costs * (p * (1 - p)).max(axis=1, keepdims=True)
    A, penalty = (
        np.c_[A, np.full(len(A), ones)],
        np.diag(np.r_[np.ones(size - 1), 1 - ones + 1e-30]),
    )
    R = qr(np.vstack([np.sqrt(curvatures) * A, penalty]), mode="r")[0][:size]
    inverse = solve_triangular(R, np.eye(size))
    B, P = A @ inverse, (penalty @ inverse).T @ (penalty @ inverse)

    def times(v):
        z = B @ (v := v.reshape(size, n_outputs))
        if n_outputs > 1:  # From the likeliest class, so that the mean does not cancel.
            z -= np.take_along_axis(z, p.argmax(axis=1, keepdims=True), axis=1)
        z = (
            curvatures * z
            if n_outputs == 1
            else costs * p * (z - (p * z).sum(axis=1, keepdims=True))
        )
        return (B.T @ z + P @ v + 1e-14 * v).ravel()

    system = LinearOperator((gradient.size,) * 2, times)
    step = cg(system, -(inverse.T @ gradient).ravel(), rtol=1e-6, maxiter=300)[0]
    return inverse @ step.reshape(gradient.shape)
