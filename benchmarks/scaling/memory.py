"""An L2 logistic fit's peak memory beyond X, beside the formula in doc/large_data.md.

python benchmarks scaling/memory --rows 1000000
"""

import tracemalloc
from unittest.mock import patch

import numpy as np
from harness.clock import THREADS
from harness.results import Results, make_parser
from harness.synthetic import generate

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._solvers.commdir.directions import kept_directions
from sklearn_asvrg._solvers.linear.route import dual_caps


def formula(n, d, s, k, route):
    """The most bytes for n rows, d columns, s stored values and k outputs."""
    padded = 1 if k == 1 else 8 * -(-k // 8)
    blocks = min((k * (d + 1)) ** 2, k * 1025**2 if route == "dual" else max(2**24, s // 2))
    either = 8 * (THREADS + 1) * (d * padded + blocks) + 2**20
    if route == "dual":
        return n * (128 + 64 * k + 8 * THREADS) + 48 * d * k + either
    slots = sum(kept_directions(route, None))
    return n * (32 + 8 * k * (slots + 6)) + d * (32 + 8 * k * (slots + 8)) + either


def peak(X, y, route):
    """Fit by the "dual" stage, by "auto" without it as on a cluster, or by other directions."""
    directions = "auto" if route == "dual" else route
    model = LogisticRegressionCommDir(directions=directions, tol=1e-14, max_iter=6, n_jobs=THREADS)
    dual = dual_caps if route == "dual" else lambda *problem: None
    with patch("sklearn_asvrg._solvers.linear.route.dual_caps", dual):
        tracemalloc.start()
        model.fit(X, y)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return most


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=int, default=10**6, help="a tenth of them for five classes")
    args = parser.parse_args()
    rng, results = np.random.default_rng(0), Results("memory", args.save)
    layouts = {
        "sparse": (generate("criteo", args.rows)[0], ("dual", "auto", "bfgs")),
        "dense": (rng.standard_normal((args.rows, 20)), ("auto",)),
    }
    for layout, (whole, routes) in layouts.items():
        for n_classes, X in (2, whole), (5, whole[: args.rows // 10]):
            y, k = rng.integers(n_classes, size=X.shape[0]), 1 if n_classes == 2 else n_classes
            for route in routes:
                key = {"layout": layout, "classes": n_classes, "route": route}
                # On wide, sparse rows "auto" starts with the directions of "bfgs".
                widest = "bfgs" if (layout, route) == ("sparse", "auto") else route
                bound = formula(*X.shape, X.size, k, widest)
                results.add(key, shape=list(X.shape), peak=peak(X, y, route), formula=bound)
