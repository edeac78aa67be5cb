"""Held-out error of untuned networks on tables, beside the other models that a user has.

    python benchmarks races/tables [TABLE ...]
    python benchmarks races/tables letter --entrants commdir boosting

Our networks and LightGBM get the frame as it is, with its categories and gaps. The other models
get one-hot columns with medians in the gaps, scaled if that helps them, as are targets. The error
is the log-loss or the root mean squared error, over three shuffled folds, whole and with 300
training rows. LightGBM needs `pip install lightgbm`.
"""

from itertools import product

import numpy as np
from harness.clock import THREADS, timed
from harness.data import read_frame, read_table, table_paths
from harness.results import Results, make_parser
from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_asvrg import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

FEW_ROWS = 300
ENTRANTS = ["ours", "network", "boosting", "lightgbm", "linear"]
TAKE_FRAMES = ["ours", "commdir", "lightgbm"]


def models(classes, seed):
    ours = {"random_state": seed, "n_jobs": THREADS}
    stopped = {"random_state": seed, "early_stopping": True}
    if classes:
        return {
            "ours": MLPClassifierASVRG(**ours),
            "commdir": MLPClassifierCommDir(**ours),
            "network": scaled(neural_network.MLPClassifier(**stopped)),
            "boosting": ensemble.HistGradientBoostingClassifier(max_iter=500, **stopped),
            "linear": scaled(linear_model.LogisticRegression(max_iter=1000)),
        }
    network = scaled(neural_network.MLPRegressor(**stopped))
    return {
        "ours": MLPRegressorASVRG(**ours),
        "network": TransformedTargetRegressor(network, transformer=StandardScaler()),
        "boosting": ensemble.HistGradientBoostingRegressor(max_iter=500, **stopped),
        "linear": scaled(linear_model.RidgeCV(np.logspace(-2, 4, 7))),
    }


def lightgbm(classes, seed):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if classes else LGBMRegressor
    return kind(random_state=seed, n_jobs=THREADS, verbose=-1)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def held_out_error(model, X, y):
    if y.dtype.kind == "f":
        return root_mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def measure(entrant, X, y, few):
    """Return the error and a fit's seconds, as means over the folds."""
    classes, results = y.dtype.kind != "f", []
    folds = (StratifiedKFold if classes else KFold)(3, shuffle=True, random_state=0)
    for seed, (train, test) in enumerate(folds.split(X, y)):
        if few:
            options = {"stratify": y[train] if classes else None, "random_state": 0}
            train = train_test_split(train, train_size=FEW_ROWS, **options)[0]
        model = lightgbm(classes, seed) if entrant == "lightgbm" else models(classes, seed)[entrant]
        seconds, _ = timed(model.fit, X.take(train, axis=0), y[train])
        results.append((held_out_error(model, X.take(test, axis=0), y[test]), seconds))
    return np.mean(results, axis=0)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--entrants", nargs="+", choices=[*ENTRANTS, "commdir"], default=ENTRANTS)
    args = parser.parse_args()
    results = Results("tables", args.save)
    for name, path in table_paths(args.names).items():
        frame, (one_hot, y) = read_frame(path)[0], read_table(path)
        sizes = (False, True) if len(y) > 2 * FEW_ROWS else (False,)
        for few, entrant in product(sizes, args.entrants):
            if entrant != "commdir" or y.dtype.kind != "f":
                X = frame if entrant in TAKE_FRAMES else one_hot
                error, seconds = measure(entrant, X, y, few)
                key = {"data": name, "few": few, "entrant": entrant}
                results.add(key, error=error, seconds=seconds)
