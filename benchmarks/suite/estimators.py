"""Time and peak memory of every estimator and feature, with the objective that each reaches."""

import warnings

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_even_slices

import sklearn_asvrg
from sklearn_asvrg import dropin

ESTIMATORS = [
    name for name in sklearn_asvrg.__all__ if hasattr(getattr(sklearn_asvrg, name), "fit")
]
CORES = joblib.cpu_count(only_physical_cores=True)
THREADS = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})
LAYOUTS = ["dense", "sparse"]
# A linear fit runs to its tolerance. A network's would take too long, so it has a fixed budget.
NETWORK = {"hidden_layer_sizes": (32,), "max_iter": 3}
SEARCH = {"Cs": [0.01, 0.1, 1], "cv": 3}


def rows(layout, n_rows):
    """Return X, and the noisy margins of a planted linear model."""
    rng = np.random.default_rng(0)
    if layout == "dense":
        X = rng.standard_normal((n_rows, 100))
    else:  # 30 draws a row from 5,000 columns, whose frequencies follow Zipf's law.
        columns = (5001 ** rng.random(30 * n_rows)).astype(np.int32) - 1
        starts = np.arange(0, len(columns) + 1, 30, np.int32)
        X = sp.csr_array((np.ones(len(columns)), columns, starts), shape=(n_rows, 5000))
        X.sum_duplicates()
    margins = X @ rng.standard_normal(X.shape[1])
    return X, 2 * (margins - margins.mean()) / margins.std() + rng.logistic(size=n_rows)


def amounts(margins):
    return np.exp(margins / margins.std())


def budgeted(model):
    for settings in NETWORK, SEARCH, {"random_state": 0}:
        if settings.keys() <= model.get_params().keys():
            model.set_params(**settings)
    return model


class _Case:
    params = ESTIMATORS, LAYOUTS, THREADS
    param_names = "estimator", "layout", "n_jobs"
    n_rows = 10_000

    def setup(self, name, layout, n_jobs):
        warnings.simplefilter("ignore", ConvergenceWarning)
        self.model = budgeted(getattr(sklearn_asvrg, name)(n_jobs=n_jobs, random_state=0))
        self.X, margins = rows(layout, self.n_rows)
        self.y = margins > 0 if is_classifier(self.model) else margins


class Fit(_Case):
    def time_fit(self, *_):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, *_):
        self.model.fit(self.X, self.y)

    def track_objective(self, *_):
        """A fit that gets quicker by stopping sooner shows here."""
        return float(self.model.fit(self.X, self.y).history_["objective"][-1])

    track_objective.unit = "objective"


class Predict(_Case):
    n_rows = 50_000

    def setup(self, *params):
        super().setup(*params)
        self.model.fit(self.X[:200], self.y[:200])

    def time_predict(self, *_):
        self.model.predict(self.X)

    def peakmem_predict(self, *_):
        self.model.predict(self.X)


class L1(Fit):
    params = [1.0, 0.5], LAYOUTS, THREADS
    param_names = "l1_ratio", "layout", "n_jobs"

    def setup(self, l1_ratio, layout, n_jobs):
        super().setup("LogisticRegressionCommDir", layout, n_jobs)
        self.model.set_params(l1_ratio=l1_ratio)


class Losses(Fit):
    params = ["poisson", "gamma", "tweedie"], LAYOUTS, THREADS
    param_names = "loss", "layout", "n_jobs"

    def setup(self, loss, layout, n_jobs):
        super().setup("LinearRegressorCommDir", layout, n_jobs)
        self.model.set_params(loss=loss)
        self.y = amounts(self.y)


class PartialFit(_Case):
    params = ["LogisticRegressionCommDir", "MLPClassifierASVRG"], LAYOUTS, THREADS

    def time_one_pass(self, *_):
        model = clone(self.model)
        for chunk in gen_even_slices(self.n_rows, 10):
            model.partial_fit(self.X[chunk], self.y[chunk], classes=[False, True])

    peakmem_one_pass = time_one_pass


class DropIn:
    """On few rows, where what the class adds to the fit counts."""

    params = dropin.__all__, [200, 5000]
    param_names = "estimator", "n_rows"

    def setup(self, name, n_rows):
        warnings.simplefilter("ignore")
        self.model = budgeted(getattr(dropin, name)())
        self.X, margins = rows("dense", n_rows)
        self.y = margins > 0 if is_classifier(self.model) else amounts(margins)

    def time_fit(self, *_):
        self.model.fit(self.X, self.y)
