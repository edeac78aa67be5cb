"""What ten times the rows, the columns or the classes costs, in time and in memory.

    python benchmarks/tenfold.py [ESTIMATOR ...]

Every fit takes the same number of iterations, so this measures their cost and not their number.
"""

import sys
import tracemalloc
import warnings
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import sklearn_asvrg

ESTIMATORS = [
    "LogisticRegressionCommDir",
    "LogisticRegressionASVRG",
    "MLPClassifierCommDir",
    "MLPClassifierASVRG",
]
BASE = {
    "dense": {"rows": 20_000, "columns": 100, "classes": 10},
    "sparse": {"rows": 20_000, "columns": 20_000, "classes": 10},
}
STORED_PER_ROW = 20
ITERATIONS = 5


def make_problem(layout, rows, columns, classes):
    rng = np.random.default_rng(0)
    if layout == "dense":
        X = rng.standard_normal((rows, columns))
    else:
        size = rows * STORED_PER_ROW
        starts = np.arange(0, size + 1, STORED_PER_ROW, np.int32)
        indices = rng.integers(columns, size=size, dtype=np.int32)
        X = sp.csr_array((np.ones(size), indices, starts), (rows, columns))
        X.sum_duplicates()
    margins = X @ rng.standard_normal((columns, classes))
    return X, (margins / margins.std() + rng.gumbel(size=margins.shape)).argmax(axis=1)


def measure(name, X, y):
    """Return the seconds of a fit, and the most MiB that another holds beside X."""
    model = getattr(sklearn_asvrg, name)(tol=0, max_iter=ITERATIONS, random_state=0)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = perf_counter()
    model.fit(X, y)
    return np.array([perf_counter() - start, peak / 2**20])


def main(names):
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| estimator | X | base | rows | columns | classes |\n|---|---|--:|--:|--:|--:|")
    for layout, base in BASE.items():
        shapes = [base, *(base | {side: 10 * size} for side, size in base.items())]
        problems = [make_problem(layout, **shape) for shape in shapes]
        for name in names:
            first, *larger = (measure(name, *problem) for problem in problems)
            cells = ["{:.3f} s, {:.0f} MiB".format(*first)]
            cells += ["{:.1f}, {:.1f}".format(*cost / first) for cost in larger]
            print(f"| `{name}` | {layout} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ESTIMATORS)
