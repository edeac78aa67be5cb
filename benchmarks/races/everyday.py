"""Jobs that people run every day, on the drop-in class and on its parent, with equal parameters.

    python benchmarks races/everyday [JOB ...]

A time is the best of three, taking turns. A score is that of a quarter of the rows, held out.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from harness.clock import in_turns
from harness.data import load
from harness.results import Results, make_parser, summarise
from sklearn import linear_model, neural_network
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.utils import gen_batches

from sklearn_asvrg import dropin

STOCK = SimpleNamespace(**vars(linear_model) | vars(neural_network))


def labelled(X, rng):
    margins = 3 * scale(X @ rng.normal(size=X.shape[1]))
    return X, margins + rng.logistic(size=len(margins)) > 0


def gaussian(n_rows, width):
    rng = np.random.default_rng(0)
    return labelled(rng.normal(size=(n_rows, width)), rng)


def signed_sparse(size):
    rng = np.random.default_rng(0)
    X = sp.random_array((size, size), density=20 / size, rng=rng, data_sampler=rng.normal)
    return labelled(X.tocsr(), rng)


def scaled(name):
    X, y = load(name)
    return scale(X), y


def sine():
    x = np.linspace(0, 2 * np.pi, 270)
    return scale(x[:, np.newaxis]), np.sin(2 * x)


def intents(count):
    X, y = load("clinc150", np.float32)
    return X, np.minimum(y, count - 1)


def fit(name, wrap=lambda model: model, **parameters):
    return lambda library, X, y: wrap(getattr(library, name)(**parameters)).fit(X, y)


def in_chunks(library, X, y):
    model = library.MLPClassifier(random_state=0)
    for rows in 5 * list(gen_batches(len(y), 64)):
        model.partial_fit(X[rows], y[rows], classes=range(10))
    return model


logistic = partial(fit, "LogisticRegression")
JOBS = {
    "iris": (partial(scaled, "iris"), logistic()),
    "cancer": (partial(scaled, "cancer"), logistic()),
    "small_and_wide": (partial(gaussian, 200, 500), logistic()),
    "tall": (partial(gaussian, 30_000, 20), logistic()),
    "square": (partial(gaussian, 2700, 2000), logistic()),
    "genes": (partial(gaussian, 300, 20_000), logistic()),
    "probe": (partial(intents, 150), logistic(C=100)),
    "one_vs_rest": (partial(intents, 30), logistic(OneVsRestClassifier)),
    "unpenalised": (partial(scaled, "digits"), logistic(C=np.inf)),
    "liblinear": (partial(load, "a9a"), logistic(solver="liblinear")),
    "weak_lasso": (partial(signed_sparse, 20_000), logistic(C=10, l1_ratio=1, solver="liblinear")),
    "sine": (sine, fit("MLPRegressor", hidden_layer_sizes=(64, 64), max_iter=1000, random_state=0)),
    "small_network": (partial(scaled, "cancer"), fit("MLPClassifier", random_state=0)),
    "chunks": (partial(scaled, "digits"), in_chunks),
}


def race(rows, train):
    X, X_test, y, y_test = train_test_split(*rows(), random_state=0)
    (ours, theirs), models = in_turns([partial(train, each, X, y) for each in (dropin, STOCK)], 3)
    our_score, their_score = (model.score(X_test, y_test) for model in models)
    return {"ours": ours, "theirs": theirs, "our_score": our_score, "their_score": their_score}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS))
    args = parser.parse_args()
    results = Results("everyday", args.save)
    rows = [results.add({"data": name}, **race(*JOBS[name])) for name in args.names]
    summarise([row["theirs"] / row["ours"] for row in rows])
