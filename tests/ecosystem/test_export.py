"""Whole pipelines and searches leave this package, and tensors come into it."""

import pickle
import warnings
from unittest import mock

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sklearn_asvrg
from sklearn_asvrg import LogisticRegressionCommDir, dropin, to_sklearn
from sklearn_asvrg._estimator import estimator as base


def assert_stock(model):
    assert b"sklearn_asvrg" not in pickle.dumps(model)


def test_a_search_converts_whole(estimator, task, answers):
    X, y = task
    pipeline = Pipeline([("scale", StandardScaler()), ("model", estimator)])
    search = GridSearchCV(pipeline, {"model": [estimator]}, cv=2).fit(X, y)
    assert_stock(stock := to_sklearn(search))
    assert_allclose(answers(stock, X), answers(search, X), atol=1e-12)
    assert stock.best_score_ == search.best_score_
    assert type(search.best_estimator_[-1]) is type(estimator)
    with warnings.catch_warnings(action="ignore"):  # Its unfitted templates are usable too.
        predicted = clone(stock.estimator).fit(X, y).predict(X)
    assert np.corrcoef(predicted, y)[0, 1] > 0.7


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", dropin.__all__)
def test_onnx_takes_a_drop_in_pipeline_in_one_call(name, blobs, answers):
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx  # It lags releases.
    X, y = blobs[0].astype(np.float32), blobs[1] + 1
    model = getattr(dropin, name)()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    assert_stock(stock := to_sklearn(pipeline))
    options = {"zipmap": False} if hasattr(stock, "predict_proba") else None
    if name == "LinearSVC":
        options = {"nocl": False}
    graph = to_onnx(stock, X[:1], options=options)
    served = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})[-1]
    assert_allclose(served.squeeze(), answers(pipeline, X), atol=1e-4)


def test_models_inside_other_objects_and_beside_lambdas_convert(blobs):
    X, y = blobs
    calibrated = CalibratedClassifierCV(LogisticRegressionCommDir(), cv=2)
    pipeline = make_pipeline(FunctionTransformer(lambda X: 2 * X), calibrated).fit(X, y)
    assert_stock((stock := to_sklearn(pipeline))[-1])
    assert_allclose(stock.predict_proba(X), pipeline.predict_proba(X), atol=1e-12)


def test_an_unfitted_estimator_is_refused(estimator):
    with pytest.raises(NotFittedError):
        to_sklearn(make_pipeline(estimator))


@pytest.mark.parametrize(("C", "l1_ratio"), [(0.05, 0), (np.inf, 0), (0.05, 0.5)])
def test_a_converted_model_refits_to_the_same_with_no_warning(blobs, C, l1_ratio):
    X, y = blobs[0][:, 1:], blobs[1] == 2
    model = LogisticRegressionCommDir(C=C, l1_ratio=l1_ratio).fit(X, y)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        refitted = clone(model.to_sklearn()).set_params(tol=1e-8, max_iter=2000).fit(X, y)
    assert_allclose(refitted.coef_, model.coef_, atol=1e-3)


def test_a_pickle_of_a_later_version_warns(estimator):
    assert sklearn_asvrg.__version__.encode() in pickle.dumps(estimator)
    with mock.patch.object(base, "VERSION", "10.0.0"):
        later = pickle.dumps(estimator)
    with pytest.warns(UserWarning, match="pickled by sklearn_asvrg 10.0.0"):
        assert vars(pickle.loads(later)) == vars(estimator)
    earlier = pickle.dumps(estimator)
    with mock.patch.object(base, "VERSION", "10.0.0"), warnings.catch_warnings(action="error"):
        pickle.loads(earlier)


@pytest.fixture
def xp(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with config_context(array_api_dispatch=True):
        yield pytest.importorskip("array_api_strict")


def test_tensors_fit_and_predict_under_dispatch(estimator, task, answers, xp):
    (X, y), weights = task, np.linspace(1, 2, len(task[1]))
    expected = answers(estimator.fit(X, y, weights), X)
    tensors = [xp.asarray(array) for array in (X, y, weights)]
    assert_array_equal(answers(estimator.fit(*tensors), tensors[0]), expected)
    assert estimator.score(*tensors) == estimator.score(X, y, weights)


def test_tensors_on_another_device_are_refused_by_name(estimator, task, xp):
    X, y = task
    with pytest.raises(ValueError, match=r"X is a tensor .* on the CPU"):
        estimator.fit(xp.asarray(X, device=xp.Device("device1")), y)


def test_a_drop_in_takes_the_tensors_that_its_parent_does(blobs, xp):
    X, y = map(xp.asarray, blobs)
    assert type(dropin.LogisticRegression().fit(X, y).predict(X)) is type(X)
    with pytest.raises(ValueError, match=r"X is a tensor, which MLPClassifier\(\) does not take"):
        dropin.MLPClassifier().fit(X, y)
