import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_asvrg import MLPClassifierCommDir, MLPRegressorASVRG


def run_as_onnx(stock, X):
    X = X.astype(np.float32)
    options = None
    if is_classifier(stock):  # Without an option of its own, skl2onnx fails on a `LinearSVC`.
        options = {"zipmap": False} if hasattr(stock, "predict_proba") else {"nocl": False}
    graph = to_onnx(stock, X[:1], options=options)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [[0, 1, 1], ["b", "a", "a"], [7, 3, 5]], ids=str)
def test_probabilities_and_labels_match(probabilistic, blobs, labels, dtype):
    X = blobs[0].astype(dtype)
    probabilistic.fit(X, np.array(labels)[blobs[1]])
    predicted, probabilities = run_as_onnx(probabilistic.to_sklearn(), X)
    assert_allclose(probabilities, probabilistic.predict_proba(X), atol=1e-5)
    assert_array_equal(predicted, probabilistic.predict(X))


def test_a_class_with_no_weight_stays_improbable(probabilistic, blobs):
    X, y = blobs
    probabilities = run_as_onnx(probabilistic.fit(X, y, y != 1).to_sklearn(), X)[1]
    assert_allclose(probabilities, probabilistic.predict_proba(X), atol=1e-5)


def test_a_pipeline_converts_once_its_last_step_is_stock(estimator, task, answers):
    X, y = task
    pipeline = make_pipeline(StandardScaler(), estimator).fit(X, y)
    stock = make_pipeline(pipeline[0], pipeline[-1].to_sklearn())
    assert_allclose(answers(stock, X), answers(pipeline, X), atol=1e-12)
    assert_allclose(run_as_onnx(stock, X)[-1].squeeze(), answers(pipeline, X), atol=1e-4)


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("hidden", [(), (6, 5)])
def test_every_shape_of_network_matches(blobs, activation, hidden):
    X, y = blobs
    model = MLPClassifierCommDir(hidden, activation, random_state=0).fit(X, y)
    assert_allclose(run_as_onnx(model.to_sklearn(), X)[1], model.predict_proba(X), atol=1e-4)


NO_EXP = pytest.mark.xfail(raises=KeyError, reason="skl2onnx refuses an exponential output.")


@pytest.mark.parametrize("loss", ["squared_error", pytest.param("poisson", marks=NO_EXP)])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_regression_matches(blobs, loss, n_outputs):
    X = blobs[0]
    y = np.exp(X[:, :n_outputs] / 4).squeeze()
    model = MLPRegressorASVRG(hidden_layer_sizes=8, loss=loss, random_state=0).fit(X, y)
    [predicted] = run_as_onnx(model.to_sklearn(), X)
    assert_allclose(predicted.reshape(y.shape), model.predict(X), atol=1e-4)
