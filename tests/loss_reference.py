"""Every loss and option of a linear model with one output, in NumPy's extended precision."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from hard_problems import draw
from scipy.special import expit

from sklearn_asvrg import LinearRegressorCommDir, LinearSVCCommDir, LogisticRegressionCommDir

LOSSES = ["logistic", "squared_hinge", "squared_error", "poisson", "gamma", "tweedie"]
POWER = 1.5


def model_for(loss, **parameters):
    if loss == "logistic":
        return LogisticRegressionCommDir(**parameters)
    if loss == "squared_hinge":
        return LinearSVCCommDir(**parameters)
    return LinearRegressorCommDir(loss=loss, **parameters)


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def derivatives(loss, y, z):
    """Return the loss and its two derivatives, from the textbook formulas."""
    sign = 2 * y - 1
    if loss == "logistic":
        return np.logaddexp(0, -sign * z), -sign * expit(-sign * z), expit(z) * expit(-z)
    if loss == "squared_hinge":
        short = np.maximum(1 - sign * z, 0)
        return short**2, -2 * sign * short, 2.0 * (short > 0)
    if loss == "squared_error":
        return (z - y) ** 2 / 2, z - y, np.ones_like(z)
    mean = np.exp(z)
    if loss == "poisson":
        return y * (np.log(np.where(y > 0, y, 1)) - z) - y + mean, mean - y, mean
    if loss == "gamma":
        return z - np.log(y) + y / mean - 1, 1 - y / mean, y / mean
    a, b = 2 - POWER, 1 - POWER
    value = y**a / (a * b) - y * mean**b / b + mean**a / a
    return value, mean**a - y * mean**b, a * mean**a - b * y * mean**b


def targets(loss, margins, rng, size=1.0):
    """Draw y from the loss's own model. A regression's y is about `size` large."""
    if loss in ("logistic", "squared_hinge"):
        y = 1.0 * (margins + rng.logistic(size=len(margins)) > 0)
        y[:2] = 0, 1
        return y
    if loss == "squared_error":
        return size * (3 + margins + rng.normal(size=len(margins)))
    means = np.exp(margins.clip(-4, 4))
    if loss == "poisson":
        return rng.poisson(size * means) + (np.arange(len(means)) == 0) * 1.0
    amounts = size * rng.gamma(2, means)
    if loss == "tweedie":
        amounts[1:] *= rng.random(len(means) - 1) < 0.4
    return amounts


@dataclass
class Case:
    loss: str
    X: object
    y: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None

    def fit(self, **parameters):
        return model_for(self.loss, **parameters).fit(self.X, self.y, self.weights, self.offset)


def draw_case(seed, widest=40):
    """Return a case on the hard problems' raw columns, and a random choice of the options."""
    problem, rng = draw(seed, widest), np.random.default_rng([seed, 2])
    (n_rows, width), loss = problem.X.shape, LOSSES[seed % len(LOSSES)]
    offset = rng.normal(size=n_rows) - 3 * rng.random() if rng.random() < 0.3 else None
    margins = rng.normal(size=problem.y.max() + 1)[problem.y] + (0 if offset is None else offset)
    y = targets(loss, margins, rng, size=10 ** rng.uniform(-2, 5))
    parameters = problem.parameters | {"l1_ratio": rng.choice([0, 0, 0, 0.5, 1])}
    if rng.random() < 0.3:
        factors = 10 ** rng.uniform(-2, 2, width)
        parameters["penalty_factor"] = factors * (rng.random(width) < rng.choice([0.8, 1]))
    if rng.random() < 0.3:
        lower = rng.choice([-np.inf, 0, -0.01], width)
        parameters["bounds"] = lower, rng.choice([np.inf, np.inf, 0, 0.01], width)
    return Case(loss, problem.X, y, problem.weights, offset), parameters


class Objective:
    """That of a fitted model on a case, over C. A point is the weights and then the intercept."""

    def __init__(self, case, model, output=0):
        X = case.X.toarray() if sp.issparse(case.X) else np.asarray(case.X)
        self.X, self.case = np.c_[X, np.ones(len(X))].astype(np.longdouble), case
        self.weights = np.ones(len(X)) if case.weights is None else case.weights
        factors = 1 if model.penalty_factor is None else model.penalty_factor
        strengths = np.append(np.broadcast_to(factors, X.shape[1]), 0) / model.C
        self.l1, self.l2 = model.l1_ratio * strengths, (1 - model.l1_ratio) * strengths
        lower, upper = model.bounds or (-np.inf, np.inf)
        reach = np.inf if model.fit_intercept else 0
        self.lower = np.append(np.broadcast_to(lower, X.shape[1]), -reach)
        self.upper = np.append(np.broadcast_to(upper, X.shape[1]), reach)
        model_point = np.atleast_2d(model.coef_)[output], np.ravel(model.intercept_)[output]
        self.start = np.append(*model_point).astype(np.longdouble)

    def rows(self, point):
        margins = self.X @ point + (0 if self.case.offset is None else self.case.offset)
        y = self.case.y.astype(np.longdouble)
        return [self.weights * part for part in derivatives(self.case.loss, y, margins)]

    def __call__(self, point):
        return self.rows(point)[0].sum() + self.l1 @ abs(point) + self.l2 @ point**2 / 2

    def improved(self, point):
        """Take Newton's step within the orthant and the bounds, or else along one column."""
        _, slopes, curvatures = self.rows(point)
        gradient = self.X.T @ slopes + self.l2 * point
        signs = np.where(point, np.sign(point), -np.sign(gradient) * (abs(gradient) > self.l1))
        gradient += self.l1 * signs
        has_kink = self.l1 > 0
        lower = np.where(has_kink & (signs >= 0), self.lower.clip(0), self.lower)
        upper = np.where(has_kink & (signs <= 0), self.upper.clip(max=0), self.upper)
        can_move = np.where(gradient > 0, point > lower, point < upper)
        is_inside = (lower < point) & (point < upper)
        root = np.vstack([np.sqrt(curvatures)[:, None] * self.X, np.diag(np.sqrt(self.l2))])
        scales = np.sqrt((root**2).sum(axis=0)) + 1e-150
        best = point
        for moving in (
            can_move,
            is_inside,
            np.arange(len(point)) == np.argmax(abs(gradient) / scales * can_move),
        ):
            if not moving.any():
                continue
            _, sizes, basis = np.linalg.svd((root / scales)[:, moving].astype(float), False)
            basis = basis[sizes > 1e-13] / sizes[sizes > 1e-13, None]
            step = np.zeros_like(point)
            step[moving] = -basis.T @ (basis @ (gradient / scales)[moving]) / scales[moving]
            trials = [
                np.clip(point + length * step, lower, upper) for length in 4.0 ** -np.arange(8)
            ]
            best = min([best, *trials], key=lambda trial: np.nan_to_num(self(trial), nan=np.inf))
        return best


def shortfall(case, model, output=0):
    """Return by what fraction Newton's method lowers the objective, starting from the model."""
    f = Objective(case, model, output)
    assert ((f.lower <= f.start) & (f.start <= f.upper)).all()
    point = f.start
    for _ in range(8):
        before, point = point, f.improved(point)
        if not f(point) < f(before) * (1 - 1e-10):
            break
    return float(1 - f(point) / f(f.start))
