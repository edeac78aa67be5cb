"""Every public estimator, so that a new one is tested here as soon as it is exported."""

import every_estimator
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.datasets import make_blobs

import sklearn_asvrg

PUBLIC = [getattr(sklearn_asvrg, name) for name in sklearn_asvrg.__all__]
ESTIMATORS = [kind for kind in PUBLIC if isinstance(kind, type) and issubclass(kind, BaseEstimator)]
CLASSIFIERS = [kind for kind in ESTIMATORS if issubclass(kind, ClassifierMixin)]
QUICK = {"random_state": 0, "hidden_layer_sizes": (12,), "Cs": [0.1, 1.0], "cv": 2}


def every(kinds):
    def make(request):
        model = request.param()
        return model.set_params(**{name: QUICK[name] for name in QUICK.keys() & model.get_params()})

    return pytest.fixture(make, params=kinds, ids=lambda kind: kind.__name__)


estimator = every(ESTIMATORS)
classifier = every(CLASSIFIERS)
probabilistic = every([kind for kind in CLASSIFIERS if hasattr(kind, "predict_proba")])
linear = every([kind for kind in ESTIMATORS if hasattr(kind, "sparsify")])


@pytest.fixture
def blobs():
    """Three classes that overlap a little in the first two of four columns."""
    X, y = make_blobs(300, centers=[[-2, 0, 0, 0], [2, 0, 0, 0], [0, 3.5, 0, 0]], random_state=0)
    return X, y


@pytest.fixture
def task(estimator, blobs):
    """Rows on which `estimator` scores over 0.85."""
    X, y = blobs
    noise = np.random.default_rng(0).normal(0, 0.3, len(y))
    return X, y if is_classifier(estimator) else X[:, 0] - X[:, 1] + noise


@pytest.fixture
def answers():
    """The function that gives a fitted model's finest answers."""
    return every_estimator.answers
