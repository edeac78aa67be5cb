import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

NAMES = ["height", "width", "count", "flag"]
libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@libraries
def test_a_frame_of_mixed_types_gives_the_arrays_model(estimator, task, answers, library):
    X, y = task
    columns = X[:, 0], X[:, 1].astype(np.float32), X[:, 2].astype(int), X[:, 3] > 0
    frame, X = library.DataFrame(dict(zip(NAMES, columns, strict=True))), np.column_stack(columns)
    weights = 1 + np.arange(len(y)) % 2
    expected = answers(clone(estimator).fit(X, y, weights), X)
    estimator.fit(frame, library.Series(y), library.Series(weights))
    assert_allclose(answers(estimator, frame), expected, atol=1e-5)
    assert estimator.feature_names_in_.tolist() == NAMES
    assert estimator.to_sklearn().feature_names_in_.tolist() == NAMES
    assert library.DataFrame(estimator.history_)["seconds"][0] > 0
    with pytest.raises(ValueError, match="feature names should match"):
        estimator.predict(frame[NAMES[::-1]])


@libraries
def test_labels_may_be_a_categorical_column(classifier, blobs, library):
    X, y = blobs
    labels = np.array(["cat", "ant", "bee"])[y]
    column = library.Series(labels.tolist(), dtype="category" if library is pd else pl.Categorical)
    assert classifier.fit(X, column).classes_.tolist() == ["ant", "bee", "cat"]
    assert np.mean(classifier.predict(X) == labels) > 0.85


def test_a_pickle_holds_no_rows_and_no_private_class(estimator, task, answers):
    X, y = task
    pickled = pickle.dumps(estimator.fit(X, y))
    assert_array_equal(answers(pickle.loads(pickled), X), answers(estimator, X))
    assert X[0].tobytes() not in pickled
    assert b"sklearn_asvrg" not in pickle.dumps(vars(estimator))


def test_a_memory_mapped_model_predicts_and_fits_again(estimator, task, answers, tmp_path):
    X, y = task
    joblib.dump((estimator.fit(X, y), X, y), tmp_path / "model")
    mapped, mapped_X, mapped_y = joblib.load(tmp_path / "model", mmap_mode="r")
    assert isinstance(mapped.history_["seconds"], np.memmap)
    assert_array_equal(answers(mapped, mapped_X), answers(estimator, X))
    if "warm_start" in mapped.get_params():
        mapped.set_params(warm_start=True)
    assert mapped.fit(mapped_X, mapped_y).score(X, y) > 0.85
