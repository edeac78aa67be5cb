"""Every public method of every estimator, beside that of scikit-learn's nearest, with defaults.

    python benchmarks races/methods [LinearSVCCommDir ...] [--inputs small wide]

The inputs are generated. A method that takes rows is timed on all of them, and on one. The ratio is
scikit-learn's time over ours. Its fits stop sooner in the objective.
"""

import pickle
from functools import partial

import numpy as np
import scipy.sparse as sp
from harness.clock import settle, timed
from harness.results import Results, make_parser, summarise
from sklearn import linear_model, neural_network, svm
from sklearn.base import clone, is_regressor

import sklearn_asvrg
from sklearn_asvrg import dropin

# Rows, columns, and the values that a row stores if X is sparse.
INPUTS = {"small": (500, 12, None), "large": (40_000, 80, None), "wide": (20_000, 100_000, 40)}
PREDICTIONS = "predict", "predict_proba", "predict_log_proba", "decision_function"
REPEAT_SECONDS = 0.03
NETWORK = {"max_iter": 5, "random_state": 0}

PEERS = {
    "LogisticRegressionCommDir": linear_model.LogisticRegression,
    "LogisticRegressionASVRG": partial(linear_model.LogisticRegression, solver="saga"),
    "LogisticRegressionCommDirCV": linear_model.LogisticRegressionCV,
    "LinearSVCCommDir": svm.LinearSVC,
    "LinearRegressorCommDir": linear_model.Ridge,
    "LinearRegressorCommDirCV": partial(linear_model.RidgeCV, np.logspace(-4, 4, 10), cv=5),
    "MLPClassifierASVRG": neural_network.MLPClassifier,
    "MLPClassifierCommDir": partial(neural_network.MLPClassifier, solver="lbfgs"),
    "MLPRegressorASVRG": neural_network.MLPRegressor,
}
KINDS = {name: (getattr(sklearn_asvrg, name), peer) for name, peer in PEERS.items()}
KINDS |= {f"dropin.{n}": (kind := getattr(dropin, n), kind._parent) for n in dropin.__all__}


def generated(n_rows, width, per_row):
    rng = np.random.default_rng(0)
    if per_row:
        columns = (width * rng.random(n_rows * per_row) ** 4).astype(np.int32)
        starts = per_row * np.arange(n_rows + 1, dtype=np.int32)
        X = sp.csr_array((rng.random(len(columns)), columns, starts), (n_rows, width))
        X.sum_duplicates()
    else:
        X = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1))
    signal = X @ rng.normal(size=width)
    return X, (signal - signal.mean()) / signal.std() + rng.normal(size=n_rows) / 2


def seconds(function):
    times = [timed(function)[0]]
    while sum(times) < REPEAT_SECONDS:
        times.append(timed(function)[0])
    return np.median(times)


def methods_of(model, X, y):
    """Yield each method's name and a call of it. A network's fit has only a few epochs."""
    if "hidden_layer_sizes" in model.get_params():
        model.set_params(**NETWORK, hidden_layer_sizes=(32,))
    yield "fit", partial(model.fit, X, y)
    for name in filter(partial(hasattr, model), PREDICTIONS):
        yield name, partial(getattr(model, name), X)
        yield f"{name}, one row", partial(getattr(model, name), X[:1])
    yield "score", partial(model.score, X, y)
    yield "pickle", lambda: pickle.loads(pickle.dumps(model))
    if hasattr(model, "partial_fit"):
        classes = {} if is_regressor(model) else {"classes": [False, True]}
        stream = clone(model).partial_fit(X[:500], y[:500], **classes)
        for n_rows in (1, 500):
            yield f"partial_fit, {n_rows} rows", partial(stream.partial_fit, X[:n_rows], y[:n_rows])


def race(kind, peer, X, signal):
    y = np.exp(signal / 2) if is_regressor(kind()) else signal > 0
    ours, theirs = {}, {}
    for model, times in (kind(), ours), (peer(), theirs):
        settle()
        times |= {name: seconds(call) for name, call in methods_of(model, X, y)}
    if hasattr(kind(), "partial_fit") and not hasattr(peer(), "partial_fit"):
        sgd = linear_model.SGDRegressor if is_regressor(kind()) else linear_model.SGDClassifier
        theirs |= {n: seconds(call) for n, call in methods_of(sgd(), X, y) if n not in theirs}
    return {name: (ours[name], theirs[name]) for name in ours if name in theirs}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(KINDS))
    parser.add_argument("--inputs", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    args = parser.parse_args()
    results, ratios = Results("methods", args.save), []
    for data in args.inputs:
        X, signal = generated(*INPUTS[data])
        for name in args.names:
            for method, (ours, theirs) in race(*KINDS[name], X, signal).items():
                key = {"data": data, "estimator": name, "method": method}
                results.add(key, ours=ours, theirs=theirs, ratio=theirs / ours)
                ratios.append(theirs / ours)
    summarise(ratios)
