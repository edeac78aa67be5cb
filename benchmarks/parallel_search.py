"""Time of a search over hyperparameters with n_jobs=1 and with n_jobs=-1, for every estimator.

    python benchmarks/parallel_search.py covtype

With n_jobs=1 each fit has all the cores, and with -1 the fits run side by side and divide them.
joblib starts its processes once in a session. That is timed apart, before the first search.
"""

import argparse
import time

from datasets import load
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV

import sklearn_asvrg

# Each estimator is searched over the first of these that it has.
GRIDS = {
    "C": [0.01, 0.1, 1.0, 10.0],
    "Cs": [[0.01, 0.1], [1.0, 10.0]],
    "hidden_layer_sizes": [16, 24, 32, 48],
}
SEARCHES = {GridSearchCV: {}, HalvingGridSearchCV: {"random_state": 0}}


def estimators():
    for name in sklearn_asvrg.__all__:
        kind = getattr(sklearn_asvrg, name)
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            yield kind(random_state=0)


def seconds(search, estimator, n_jobs, X, y):
    name = next(name for name in GRIDS if name in estimator.get_params())
    options = {"cv": 3, "n_jobs": n_jobs, "refit": False, "error_score": "raise"}
    start = time.perf_counter()
    search(estimator, {name: GRIDS[name]}, **options, **SEARCHES[search]).fit(X, y)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name")
    parser.add_argument("--rows", type=int, help="use only the first so many")
    args = parser.parse_args()
    X, y = (array[: args.rows] for array in load(args.name))
    first = seconds(GridSearchCV, sklearn_asvrg.LogisticRegressionCommDir(), -1, X[:99], y[:99])
    print(f"Starting joblib's processes: {first:.2f} s")
    for estimator in estimators():
        for search in SEARCHES:
            serial, parallel = (seconds(search, estimator, n_jobs, X, y) for n_jobs in (1, -1))
            print(
                f"{type(estimator).__name__}, {search.__name__}: n_jobs=1 {serial:.2f} s, "
                f"n_jobs=-1 {parallel:.2f} s, {serial / parallel:.2f}x",
                flush=True,
            )
