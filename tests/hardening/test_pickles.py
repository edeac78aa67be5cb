"""Every release's pickles open, predict as they did, and can be trained further."""

import io
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import sklearn
from every_estimator import ESTIMATORS, answers, every_estimator, fit, make
from kept_pickles import kept_rows
from logistic_reference import clicks, table
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

KEPT = sorted(Path(__file__).with_name("pickles").glob("*/*.pickle"))


class PlainUnpickler(pickle.Unpickler):
    """Opens only what will keep its name: arrays, builtins and the public estimators."""

    def find_class(self, module, name):
        found = super().find_class(module, name)
        assert found in ESTIMATORS or module.split(".")[0] in ("builtins", "numpy"), found
        return found


def test_every_estimator_has_a_kept_pickle():
    assert {path.stem for path in KEPT} >= {kind.__name__ for kind in ESTIMATORS}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_pickle(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    model, (X, y) = pickle.loads(path.read_bytes()), kept_rows(path.stem, expected)
    for same in (model, model.to_sklearn()):
        np.testing.assert_allclose(answers(same, X[:3]), expected[path.stem], rtol=1e-9)
    assert clone(model).get_params() == model.get_params()
    if path.stem == "dropin_LogisticRegressionCV" and not sklearn.__version__.startswith("1.9"):
        pytest.skip("A later scikit-learn refuses the defaults that its 1.9 stored.")
    if hasattr(model, "partial_fit"):
        streamed = pickle.loads(path.read_bytes())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            assert np.isfinite(answers(streamed.partial_fit(X, y), X)).all()
    if "warm_start" in model.get_params():
        model.set_params(warm_start=True)
    assert np.isfinite(answers(fit(model, X, y), X)).all()


@pytest.mark.parametrize("path", [path for path in KEPT if path.stem == "stream"])
def test_a_kept_stream_goes_on_where_it_stopped(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    model, X = pickle.loads(path.read_bytes()), np.array(expected["X"])
    model.partial_fit(-X, expected["y"])
    np.testing.assert_allclose(answers(model, X[:3]), expected["stream, continued"], atol=1e-3)


@every_estimator
@pytest.mark.parametrize("problem", [table, clicks])
def test_a_fitted_estimator_holds_plain_values(kind, problem):
    X, y = problem(200)
    model = fit(make(kind, max_iter=3, early_stopping=problem is clicks), X, y)
    opened = PlainUnpickler(io.BytesIO(pickle.dumps(model))).load()
    np.testing.assert_array_equal(answers(opened, X), answers(model, X))
