"""Input as users hold it gives the model of clean input, or a message that names the cause."""

from copy import deepcopy
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from every_estimator import (
    ESTIMATORS,
    answers,
    assert_same_answers,
    every_classifier,
    every_estimator,
    fit,
    make,
    peak_bytes,
)
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG, MLPRegressorASVRG

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
Y = (X[:, :3] + rng.normal(size=(90, 3))).argmax(axis=1)
NETWORKS = [kind for kind in ESTIMATORS if hasattr(kind(), "hidden_layer_sizes")]
every_network = pytest.mark.parametrize("kind", NETWORKS)
every_linear_model = pytest.mark.parametrize("kind", [k for k in ESTIMATORS if k not in NETWORKS])
LOGISTIC = [k for k in ESTIMATORS if k not in NETWORKS and hasattr(k, "predict_proba")]
every_logistic_model = pytest.mark.parametrize("kind", LOGISTIC)


def quick(kind, **parameters):
    return make(kind, max_iter=3, **parameters)


def frames():
    towns = pd.Series(list("abcde") * 18)
    dummies = pd.get_dummies(towns, sparse=True)
    yield dummies
    yield pd.get_dummies(towns, sparse=True, dtype=float)
    yield dummies.assign(
        count=pd.arrays.SparseArray(Y, kind="block"),
        mostly_one=pd.arrays.SparseArray(Y, fill_value=1),
        never_missing=pd.arrays.SparseArray(X[:, 0]),  # Its fill value is NaN.
    )
    yield dummies.assign(
        flag=Y > 0, amount=X[:, 0], n=pd.array(Y, "Int64"), known=pd.array(Y > 1, "boolean")
    )


@every_estimator
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("frame", list(frames()))
def test_a_frame_with_sparse_columns_is_its_matrix(kind, frame):
    matrix = sp.csr_array(np.array(frame.to_numpy(object), float))
    model, reference = fit(quick(kind), frame, Y), fit(quick(kind), matrix, Y)
    np.testing.assert_array_equal(answers(model, frame), answers(reference, matrix))
    assert model.score(frame, Y) == reference.score(matrix, Y)
    assert list(model.feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "column",
    [
        pd.arrays.SparseArray(np.where(Y, np.nan, 1)),
        pd.array([None, *Y[1:]], "Int64"),
    ],
)
def test_a_missing_value_beside_sparse_columns_is_not_a_zero(column):
    with pytest.raises(ValueError, match="X contains NaN"):
        LogisticRegressionCommDir().fit(next(frames()).assign(gaps=column), Y)


def test_times_beside_sparse_columns_are_named():
    with pytest.raises(ValueError, match=r"'day' of X holds .* datetime64"):
        LogisticRegressionCommDir().fit(next(frames()).assign(day=pd.to_datetime(Y)), Y)


def test_dummies_beside_a_dense_column_stay_sparse():
    frame = pd.DataFrame({"amount": np.arange(20_000) % 7, "town": np.arange(20_000) % 200})
    frame = pd.get_dummies(frame, columns=["town"], sparse=True)
    model = LogisticRegressionCommDir().fit(frame[:400], np.arange(400) % 2)
    assert peak_bytes(lambda: model.predict(frame)) < 8 * frame.size / 10


LABELS = [
    np.array(["0", "1", "2"]),
    np.array(["01", "1", "x"], object),
    np.array([-1.0, 0.0, 7.0]),
    np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[ns]"),
]


@every_classifier
@pytest.mark.parametrize("labels", LABELS)
def test_class_weights_take_the_labels_as_they_are(kind, labels):
    model = fit(quick(kind, class_weight={labels[1]: 5, labels[2]: 0.5}), X, labels[Y])
    assert_same_answers(model, fit(quick(kind, class_weight={1: 5, 2: 0.5}), X, Y), X)


def test_class_weights_whose_keys_match_no_label_are_named():
    with pytest.raises(ValueError, match=r"keys \['1'\] are not labels"):
        LogisticRegressionCommDir(class_weight={"1": 5}).fit(X, Y)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("kind", [LogisticRegressionCommDir, MLPClassifierASVRG])
@pytest.mark.parametrize(
    "y", [np.r_[0:150, 0:100], 1000 + 7.0 * np.r_[0:150, 0:100], np.r_[1:201, [1] * 50]]
)
def test_many_thin_classes_fit_as_their_names_do(kind, y):
    rows, names = np.random.default_rng(0).normal(size=(250, 4)), np.char.mod("%05d", y)
    assert_same_answers(fit(quick(kind), rows, y), fit(quick(kind), rows, names), rows)


@every_classifier
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("y", [rng.lognormal(8, 1, 300).round(), np.arange(300)])
def test_rounded_measurements_are_named(kind, y):
    with pytest.raises(ValueError, match="regression target"):
        quick(kind).fit(np.ones((300, 2)), y)


def with_gap(gap, labels=Y):
    return [*labels[:5].tolist(), gap, *labels[6:].tolist()]


NAMES = np.array(list("abc"))[Y]
GAPS = [
    *(with_gap(gap, labels) for gap in (None, np.nan, pd.NA) for labels in (Y, NAMES)),
    *(np.array(with_gap(gap, NAMES), object) for gap in (None, np.nan, pd.NA, pd.NaT)),
    *(pd.Series(with_gap(None, NAMES), dtype=dtype) for dtype in ("string", "str", "category")),
    *(pd.Series(with_gap(None), dtype=dtype) for dtype in ("Int64", "category", float, object)),
    pd.Series(with_gap(None, Y > 0), dtype="boolean"),
    pd.DataFrame({"y": with_gap(pd.NA)}),
    *(pl.Series(with_gap(None, labels)) for labels in (Y, NAMES, Y > 0)),
    np.ma.masked_where(np.arange(90) == 5, Y),
    np.array(with_gap(None, NAMES), np.dtypes.StringDType(na_object=None)),
]


@every_estimator
def test_a_missing_label_is_named(kind):
    model = fit(quick(kind), X, Y)
    calls = [model.fit, model.score, getattr(model, "partial_fit", model.fit)]
    if kind in NETWORKS:
        calls.append(lambda rows, y: model.fit(X, Y, X_val=rows, y_val=y))
    for call in calls:
        for y in GAPS:
            with pytest.raises(ValueError, match="missing value, first in row 5"):
                call(X, y)


@every_estimator
@pytest.mark.parametrize(
    "y",
    [
        Y.astype(object),
        pd.Series(1.0 * Y, dtype=object),
        pd.Series(Y, dtype="Int64"),
        pd.Series(Y, dtype="Sparse[int]"),
    ],
)
def test_numbers_of_any_type_are_numbers(kind, y):
    held = {"X_val": X, "y_val": y} if kind in NETWORKS else {}
    model = fit(quick(kind), X, y, **held)
    reference = fit(quick(kind), X, Y, **held and {"X_val": X, "y_val": Y})
    assert_same_answers(model, reference, X)
    assert model.score(X, y) == model.score(X, Y)


def test_partial_fit_takes_objects_as_classes():
    y = Y.astype(object)
    model = make(MLPClassifierASVRG).partial_fit(X, y, classes=np.unique(y))
    assert model.score(X, Y) == make(MLPClassifierASVRG).partial_fit(X, Y, None, Y).score(X, Y)
    with pytest.raises(ValueError, match="classes contains NaN or another missing"):
        make(MLPClassifierASVRG).partial_fit(X, Y, classes=[0, 1, 2, None])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, "2"], "several types"),
        ([date(2020, 1, day) for day in (1, 2, 3)], "objects such as datetime.date"),
        ([-1, 2**63, 2**63 + 1], "up to 64 bits"),
    ],
)
def test_objects_that_are_no_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCommDir().fit(X, np.array(labels, object)[Y])


def by_hand(model, **attributes):
    vars(model).update(deepcopy(attributes))
    return model


@every_logistic_model
@pytest.mark.parametrize(
    ("y", "start"),
    [
        (Y > 0, {"coef_": [1, 0, -1, 2]}),
        (Y > 0, {"coef_": [[1, 0, -1, 2]], "intercept_": 3, "classes_": [False, True]}),
        (Y, {"coef_": np.eye(3, 4) + 5, "intercept_": [1, 2, 3]}),
        (Y, {"coef_": None}),
        (Y, {"coef_": sp.eye_array(3, 4), "classes_": np.arange(3)}),
    ],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_coefficients_set_by_hand_lead_to_the_optimum(kind, y, start, fit_intercept):
    model = make(kind, C=0.1, warm_start=True, tol=1e-8, fit_intercept=fit_intercept)
    exact = LogisticRegression(C=0.1, tol=1e-10, fit_intercept=fit_intercept).fit(X, y)
    np.testing.assert_allclose(by_hand(model, **start).fit(X, y).coef_, exact.coef_, atol=1e-3)
    np.testing.assert_allclose(model.intercept_, exact.intercept_, atol=1e-3)
    assert model.n_features_in_ == 4


def test_the_optimum_set_by_hand_saves_iterations():
    cold = LogisticRegressionCommDir().fit(X, Y)
    start = {"coef_": cold.coef_.tolist(), "intercept_": cold.intercept_.tolist()}
    warm = by_hand(LogisticRegressionCommDir(warm_start=True), **start).fit(X, Y)
    assert warm.history_["objective"][0] == pytest.approx(cold.history_["objective"][-1])


@every_logistic_model
@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"coef_": np.ones((4, 3))}, r"coef_ has shape \(4, 3\).*\(3, 4\)"),
        ({"coef_": np.ones((3, 4)), "intercept_": [0, 0]}, r"intercept_ has shape \(2,\)"),
        ({"coef_": np.full((3, 4), np.nan)}, "coef_.*NaN"),
        ({"coef_": [[1, 2], [3]]}, "coef_ must be an array"),
        ({"coef_": np.ones((3, 4)), "classes_": [2, 1, 0]}, "classes"),
    ],
)
def test_wrong_coefficients_are_named(kind, start, message):
    model = by_hand(make(kind, warm_start=True), **start)
    before = set(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    assert set(vars(model)) == before


@every_network
@pytest.mark.parametrize("with_classes", [False, True])
def test_layers_set_by_hand_are_the_start(kind, with_classes):
    trained = fit(make(kind, max_iter=30, early_stopping=False), X, Y)
    start = {
        name: [a.tolist() for a in getattr(trained, name)] for name in ("coefs_", "intercepts_")
    }
    start |= {"classes_": [0, 1, 2]} if with_classes and not is_regressor(trained) else {}
    one_step = {"max_iter": 1, "step_size": 1e-9, "warm_start": True, "early_stopping": False}
    model = fit(by_hand(make(kind, **one_step), **start), X, Y)
    assert model.loss_ <= 1.01 * trained.loss_ < fit(make(kind, **one_step), X, Y).loss_
    if hasattr(kind, "partial_fit"):
        classes = {} if with_classes or kind is MLPRegressorASVRG else {"classes": [0, 1, 2]}
        model = by_hand(make(kind, **one_step), **start).partial_fit(X, Y, **classes)
        assert_same_answers(model, trained, X, 1e-4)


@every_network
def test_wrong_layers_are_named(kind):
    coefs = fit(quick(kind), X, Y).coefs_
    for start, message in [
        ({"coefs_": [coefs[0][:3], coefs[1]]}, r"coefs_ has the shapes \[\(3, 8\)"),
        ({"coefs_": coefs[1:]}, "coefs_ has the shapes"),
        ({"coefs_": coefs[0]}, "a matrix for each layer"),
        ({"coefs_": [coefs[0], np.nan * coefs[1]]}, "coefs_.*NaN"),
        ({"coefs_": coefs, "intercepts_": [np.zeros(8)]}, "intercepts_ has the shapes"),
    ]:
        with pytest.raises(ValueError, match=message):
            by_hand(make(kind, warm_start=True), **start).fit(X, Y)
