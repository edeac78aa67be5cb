"""What each mechanism of the linear solver buys: a fit's time without it, over the time with it.

    python benchmarks mechanisms
    python benchmarks mechanisms pivots shrinking

Each is measured on generated inputs of the kind that it is for, to the same proven gap. No constant
was tuned on them. A mechanism should gain a fifth there.
"""

from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from harness import generated
from harness.clock import THREADS, timed
from harness.results import Results, make_parser
from scipy.stats import gmean
from sklearn.preprocessing import normalize

from sklearn_asvrg import LinearSVCCommDir, LogisticRegressionCommDir

ROUTE, DUAL = "_solvers.linear.route.", "_objectives.dual."
COSTS, PROXIMAL = "_solvers.linear.curvature.costs.", "_solvers.linear.proximal."
# A fit without a mechanism is cut off here, so its ratio may be a lower bound.
MAX_ITER = 1500


def unaffordable(costs, rank):
    return np.inf + 0.0 * rank


# A name: the kind of input that it is for, and the values within sklearn_asvrg that turn it off.
MECHANISMS = {
    "dual stage": ("logs", {ROUTE + "MIN_DUAL_COLUMNS": np.inf}),
    "importance sampling": ("logs with contradictions", {DUAL + "EXTRA_WORK": 0}),
    "shrinking": ("logs whose labels are all but sure", {DUAL + "LEAST_CURVATURE": 0}),
    "lanes of the dual stage": ("many labels on text", {ROUTE + "lane_caps": lambda *_: None}),
    "rows' span": ("few wide rows", {ROUTE + "MAX_SPAN_ROWS": 0}),
    "support vectors": ("separable tables", {ROUTE + "SUPPORT_ITERATIONS": np.inf}),
    "compression": ("dense dummies", {ROUTE + "MIN_COMPRESSED_VALUES": np.inf}),
    "sampled blocks": ("tall tables", {COSTS + "SAMPLED_FRACTION": np.inf}),
    "pivots": ("spectra", {COSTS + "Costs.pivots": unaffordable}),
    "heavy rows": ("many small classes", {COSTS + "Costs.heavy_rows": unaffordable}),
    "float32 products": ("dense softmax", {ROUTE + "needs_digits": lambda budget: True}),
    "working set": ("lassos", {PROXIMAL + "working_set.LEAST_SIZE": 10**9}),
    "coordinate descent": (
        "weak lassos on logs",
        {PROXIMAL + "solver.can_copy_columns": lambda objective, n_stored: False},
    ),
    "continuation": ("weak lassos on few rows", {PROXIMAL + "continuation.MAX_BLOCK_SIZE": 0}),
}


def labelled(X, n_classes, rng, signal=3):
    margins = X @ rng.normal(size=(X.shape[1], n_classes))
    margins = signal * (margins - margins.mean(axis=0)) / margins.std(axis=0)
    return X, (margins + rng.gumbel(size=margins.shape)).argmax(axis=1)


def correlated(rng, n_rows, n_columns, n_classes):
    """Columns with a power-law spectrum."""
    rank = min(n_rows, n_columns)
    mixing = rng.normal(size=(rank, n_columns)) / np.arange(1, rank + 1)[:, np.newaxis] ** 0.7
    return labelled(rng.normal(size=(n_rows, rank)) @ mixing, n_classes, rng)


def spectra(rng, n_rows, n_columns):
    grid, widths = np.linspace(0, 1, n_columns), rng.uniform(0.01, 0.1, (40, 1))
    peaks = np.exp(-(((grid - rng.random((40, 1))) / widths) ** 2))
    X = rng.lognormal(size=(n_rows, 40)) @ peaks + 0.01 * rng.normal(size=(n_rows, n_columns))
    return labelled(X, 2, rng)


def intents(rng, n_classes, n_columns, per_class=50):
    """Unit vectors around their class's centre, which lies near that of one of ten topics."""
    y = np.arange(n_classes * per_class) % n_classes
    topics, centres = rng.normal(size=(10, n_columns)), rng.normal(size=(n_classes, n_columns))
    return normalize(topics[y % 10] + centres[y] / 2 + rng.normal(size=(len(y), n_columns))), y


def dummies(rng, n_rows, n_columns):
    return labelled(1.0 * (rng.random((n_rows, n_columns)) < 0.02), 2, rng)


def with_contradictions(X, y):
    """Some rows come twice, with different labels."""
    return sp.vstack([X, X[:50]], "csr"), np.r_[y, (y[:50] + 1) % (y.max() + 1)]


def tagged(X, y):
    """Each class becomes a label."""
    return X, 1 * (y[:, np.newaxis] == np.unique(y))


@cache
def inputs(kind):
    """Return triples of X, y and the fit's parameters."""
    rng = np.random.default_rng(list(kind.encode()))
    purchases, articles = partial(generated.purchases, 100_000), partial(generated.articles, 15_000)
    makers = {
        "logs": lambda: [(*purchases(), {}), (*articles(), {"C": 10})],
        "logs with contradictions": lambda: [
            (*with_contradictions(*articles(n_topics=k)), {"C": 100}) for k in (2, 4)
        ],
        "logs whose labels are all but sure": lambda: [
            (*labelled(X, 2, rng, signal=30), {"C": 10})
            for X in (purchases()[0], generated.purchases(400_000)[0])
        ],
        "many labels on text": lambda: [
            (*articles(n_topics=30), {"kind": LinearSVCCommDir}),
            (*tagged(*articles(n_topics=60)), {"C": 10}),
        ],
        "few wide rows": lambda: [
            (*correlated(rng, *shape), {}) for shape in [(120, 6000, 2), (400, 5000, 4)]
        ],
        "separable tables": lambda: [
            (*correlated(rng, *shape), {"kind": LinearSVCCommDir, "C": 10})
            for shape in [(700, 900, 2), (1500, 1400, 2)]
        ],
        "dense dummies": lambda: [
            (*dummies(rng, *shape), {}) for shape in [(30_000, 500), (6000, 3000)]
        ],
        "tall tables": lambda: [
            (*correlated(rng, *shape), {}) for shape in [(100_000, 120, 2), (50_000, 60, 5)]
        ],
        "spectra": lambda: [
            (*spectra(rng, *shape), {"C": 10}) for shape in [(1200, 2000), (2000, 1500)]
        ],
        "many small classes": lambda: [
            (*intents(rng, *shape), {"C": 100}) for shape in [(60, 256), (100, 384)]
        ],
        "dense softmax": lambda: [
            (*correlated(rng, *shape), {}) for shape in [(15_000, 200, 20), (5000, 300, 40)]
        ],
        "lassos": lambda: [
            (*purchases(), {"l1_ratio": 1, "C": 0.05}),
            (*articles(n_topics=2), {"l1_ratio": 1, "C": 0.3}),
        ],
        "weak lassos on logs": lambda: [
            (*generated.purchases(n_rows), {"l1_ratio": 1, "C": 3}) for n_rows in (20_000, 60_000)
        ],
        "weak lassos on few rows": lambda: [
            (*correlated(rng, *shape), {"l1_ratio": 1, "C": 30})
            for shape in [(250, 3000, 2), (800, 1500, 2)]
        ],
    }
    return makers[kind]()


def estimator(kind=LogisticRegressionCommDir, **parameters):
    return kind(n_jobs=THREADS, max_iter=MAX_ITER, **parameters)


def seconds_with(patches, X, y, parameters):
    model = estimator(**parameters)
    with ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(patch(f"sklearn_asvrg.{name}", value))
        return timed(model.fit, X, y)[0]


def gain(patches, problem, rounds):
    """The two fits take turns, and each counts its best time."""
    times = [[seconds_with(each, *problem) for each in ({}, patches)] for _ in range(rounds)]
    with_it, without = np.min(times, axis=0)
    return without / with_it


def main():
    parser = make_parser(__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="that the mechanisms' names hold")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for name, (kind, patches) in MECHANISMS.items():
        if any(word in name for word in args.words):
            gains = [gain(patches, problem, args.rounds) for problem in inputs(kind)]
            figures = {"inputs": kind, "mean": gmean(gains), "least": min(gains)}
            Results("mechanisms", args.save).add({"mechanism": name}, **figures)
