"""Frames with categories give the model of the matrix that a user would encode by hand."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from every_estimator import answers, every_estimator, fit, make, peak_bytes
from loans import AREAS, HOMES, by_hand, declared, loans
from monitors import training_log, training_monitor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_asvrg import (
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
    MLPClassifierASVRG,
    MLPRegressorASVRG,
    dropin,
    to_sklearn,
)

FRAME, Y = loans()
MATRIX = by_hand(FRAME)
REFERENCE = LogisticRegressionCommDir().fit(MATRIX, Y)
STREAMS = [LogisticRegressionCommDir, MLPClassifierASVRG]


def homes(gap=None):
    return [gap if pd.isna(home) else home for home in FRAME.home]


def in_polars(home_type=pl.String, area_type=pl.String):
    columns = {name: FRAME[name].to_numpy() for name in ("debt", "insured")}
    columns["home"] = pl.Series(homes(), dtype=home_type)
    columns["area"] = pl.Series([str(area) for area in FRAME.area], dtype=area_type)
    return pl.DataFrame(columns).select(list(FRAME))


def with_column(name, values, dtype=None):
    return FRAME.assign(**{name: pd.Series(values, dtype=dtype)})


ARROW_DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
MIXED_GAPS = [home or [None, np.nan, pd.NA][row % 3] for row, home in enumerate(homes())]
PANDAS_FORMS = {
    "strings": FRAME,
    "objects with three kinds of gap": with_column("home", MIXED_GAPS, object),
    "nullable strings": with_column("home", homes(), "string"),
    "Arrow strings": with_column("home", homes(), pd.ArrowDtype(pa.string())),
    "Arrow dictionary": with_column("home", homes(), ARROW_DICTIONARY),
    "categories in another order": with_column("home", homes(), pd.CategoricalDtype(HOMES[::-1])),
    "ordered": with_column("area", FRAME.area, pd.CategoricalDtype(AREAS[::-1], ordered=True)),
    "nullable throughout": FRAME.convert_dtypes(),
    "Arrow throughout": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "numbers as objects": FRAME.astype({"debt": object, "insured": object}),
    "decimals": with_column("debt", map(Decimal, FRAME.debt)),
    "a sparse column": FRAME.astype({"insured": "Sparse[bool]"}),
    "a shuffled index": FRAME.set_axis(np.arange(len(Y))[::-1] // 2),
}
FORMS = PANDAS_FORMS | {
    "integer names": FRAME.set_axis([3, 1, 0, 2], axis=1),
    "digits as strings": with_column("area", map(str, FRAME.area)),
    "intervals": FRAME.assign(area=pd.cut(FRAME.area.astype(int), [10, *AREAS])),
    "polars strings": in_polars(),
    "polars wide numbers": in_polars().cast({"debt": pl.Decimal(20, 12), "insured": pl.Int128}),
    "polars categoricals": in_polars(pl.Categorical, pl.Categorical),
    "polars enums": in_polars(pl.Enum(HOMES[::-1]), pl.Enum(map(str, AREAS))),
}


@every_estimator
def test_a_frame_is_its_matrix(kind):
    model, reference = (fit(make(kind, max_iter=3), X, Y) for X in (FRAME, MATRIX))
    expected = answers(reference, MATRIX)
    assert_array_equal(answers(model, FRAME), expected)
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), FRAME), expected)
    assert_allclose(answers(model.to_sklearn(), FRAME), expected, atol=1e-9)
    assert model.score(FRAME, Y) == reference.score(MATRIX, Y)
    assert model.n_features_in_ == 4
    assert model.feature_names_in_.tolist() == list(FRAME)
    assert b"sklearn_asvrg" not in pickle.dumps([vars(model), model.to_sklearn()])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_the_columns_types_do_not_matter(form):
    frame = FORMS[form]
    model = LogisticRegressionCommDir().fit(frame, Y)
    assert_allclose(model.coef_, REFERENCE.coef_, atol=1e-4)
    expected = model.predict_proba(frame)
    assert_allclose(expected, REFERENCE.predict_proba(MATRIX), atol=1e-4)
    assert_allclose(model.predict_proba(frame[:1]), expected[:1])
    if form not in ("a sparse column", "polars wide numbers"):  # scikit-learn warns, or fails.
        assert_allclose(model.to_sklearn().predict_proba(frame), expected)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_the_types_may_change_after_the_fit():
    model = LogisticRegressionCommDir().fit(FRAME, Y)
    others = [FRAME.astype({"area": kind}) for kind in (int, float, "Int64", object)]
    others += [FRAME.astype({"insured": "category"}), FRAME.to_numpy(), FRAME.to_numpy().tolist()]
    others += [in_polars().cast({"area": pl.Int32})]
    for X in *PANDAS_FORMS.values(), *others:
        assert_allclose(model.predict_proba(X), REFERENCE.predict_proba(MATRIX))


@pytest.mark.parametrize("form", ["polars strings", "polars categoricals", "polars enums"])
def test_long_polars_columns(form):
    model = LogisticRegressionCommDir(C=0.2).fit(long := pl.concat([FORMS[form]] * 5), [*Y] * 5)
    assert_allclose(model.predict_proba(long)[-240:], REFERENCE.predict_proba(MATRIX), atol=1e-3)


def test_a_polars_column_of_nulls_alone_is_missing_categories():
    model = LogisticRegressionCommDir().fit(frame := in_polars(), Y)
    expected = REFERENCE.predict_proba(by_hand(FRAME.assign(home=None)))
    for same in (model, model.to_sklearn()):
        assert_allclose(same.predict_proba(frame.with_columns(home=None)), expected)


def test_each_weight_has_a_name():
    model = LogisticRegressionCommDir().fit(FRAME, Y)
    names = ["debt", "insured", "home_other", "home_own", "home_rent", "home_nan"]
    names += [f"area_{area}" for area in AREAS]
    assert model.encoded_feature_names_.tolist() == names
    assert model.to_sklearn()[:-1].get_feature_names_out().tolist() == names
    assert model.fit(MATRIX[:, :2], Y).encoded_feature_names_.tolist() == ["x0", "x1"]
    assert not hasattr(LogisticRegressionCommDir(), "encoded_feature_names_")


@pytest.mark.parametrize("change", [{"home": "boat"}, {"area": 99}, {"area": None}])
def test_an_unseen_level_sets_no_column(change):
    model, frame = LogisticRegressionCommDir().fit(FRAME, Y), FRAME.assign(**change)
    for same in (model, model.to_sklearn()):
        assert_allclose(same.predict_proba(frame), REFERENCE.predict_proba(by_hand(frame)))


@pytest.mark.parametrize("kind", STREAMS)
def test_a_declared_level_that_no_row_has_is_as_good_as_unseen(kind):
    frame = FRAME.astype({"home": pd.CategoricalDtype([*HOMES, "boat"])})
    model = fit(kind(random_state=0), frame, Y)
    unused, unseen = (answers(model, FRAME.assign(home=home)) for home in ("boat", "tent"))
    assert_allclose(unused, unseen, atol=1e-6)


@pytest.mark.parametrize("empty", [pd.Series([None] * 240), pd.Series([None] * 240, dtype="str")])
def test_a_column_with_no_value_has_no_effect(empty):
    model = LogisticRegressionCommDir().fit(FRAME.assign(note=empty), Y)
    for same in (model, model.to_sklearn()):
        for note in (None, "late", 3):
            predicted = same.predict_proba(FRAME.assign(note=note))
            assert_allclose(predicted, REFERENCE.predict_proba(MATRIX), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_numbers_decide_the_models_type(dtype):
    in_pandas = FRAME.astype({"debt": dtype})
    for frame in (in_pandas, in_polars().with_columns(debt=in_pandas.debt.to_numpy())):
        assert LogisticRegressionCommDir().fit(frame, Y).coef_.dtype == dtype


@pytest.mark.parametrize("kind", STREAMS)
def test_many_levels_stay_sparse(kind):
    n_rows, rng = 6000, np.random.default_rng(0)
    users, amounts = rng.permutation(n_rows) // 2, rng.normal(size=n_rows)
    frame = pd.DataFrame({"user": [f"u{user:04}" for user in users], "amount": amounts})
    matrix = sp.hstack([amounts[:, None], sp.eye_array(n_rows // 2, format="csr")[users]], "csr")
    model, y = make(kind, max_iter=3), amounts + users % 2 > 0.5
    assert peak_bytes(lambda: fit(model, frame, y).predict(frame)) < n_rows * 3000
    expected = answers(fit(make(kind, max_iter=3), matrix, y), matrix)
    for same in (model, model.to_sklearn()):
        assert_allclose(answers(same, frame), expected, atol=1e-6)
    unseen = np.c_[amounts[:1], np.zeros((1, 3000))]
    stock = model.to_sklearn()[-1]
    assert_allclose(answers(model, frame[:1].assign(user="new")), answers(stock, unseen))


DAYS = pd.date_range("2020-01-01", periods=240)
UNREADABLE = [
    *(with_column("debt", values) for values in (DAYS, DAYS.tz_localize("UTC"), DAYS - DAYS[0])),
    *(with_column("debt", values) for values in (DAYS.date, DAYS.to_period(), 1j * Y)),
    with_column("debt", DAYS, "timestamp[s][pyarrow]"),
    with_column("debt", [[1]] * 240),
    with_column("debt", [[1]] * 240, pd.ArrowDtype(pa.list_(pa.int8()))),
    with_column("debt", ["?", *FRAME.debt[1:]]),
    with_column("debt", ["?", *Y[1:]], "category"),
    with_column("debt", [np.inf, *FRAME.debt[1:]]),
    pd.DataFrame({"debt": DAYS}),
    in_polars().with_columns(debt=date(2020, 1, 1)),
    in_polars().with_columns(debt=[1, 2]),
]


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize("frame", UNREADABLE)
def test_a_column_that_cannot_be_read_is_named(kind, frame):
    with pytest.raises(ValueError, match="column 'debt'"):
        (model := kind()).fit(frame, Y)
    assert vars(model) == vars(kind())


@pytest.mark.parametrize(
    "change", [{"debt": "much"}, {"debt": DAYS}, {"area": "11"}, {"home": 1}], ids=str
)
def test_a_column_of_another_kind_than_in_the_fit_is_named(change):
    with pytest.raises(ValueError, match=f"column {next(iter(change))!r}"):
        LogisticRegressionCommDir().fit(FRAME, Y).predict(FRAME.assign(**change))


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_takes_declared_categories(kind):
    frame = declared(FRAME)
    first = (frame.area != 14).to_numpy()
    model, reference = make(kind), make(kind)
    for rows in (first, ~first):
        model.partial_fit(frame[rows], Y[rows], classes=[0, 1])
        reference.partial_fit(MATRIX[rows], Y[rows], classes=[0, 1])
    assert_array_equal(answers(model, frame), answers(reference, MATRIX))
    with pytest.raises(ValueError, match="categories of the column 'home' declared"):
        make(kind).partial_fit(FRAME, Y, classes=[0, 1])
    with pytest.raises(ValueError, match=r"'home' .* no weights for, such as 'boat'"):
        model.partial_fit(frame.assign(home="boat"), Y)


@every_estimator
def test_a_warm_start_keeps_the_columns(kind):
    model, reference = (make(kind, max_iter=3, warm_start=True) for _ in range(2))
    for rows in (slice(None), (FRAME.home != "own").to_numpy()):
        fit(model, FRAME[rows], Y[rows])
        fit(reference, MATRIX[rows], Y[rows])
    assert_array_equal(answers(model, FRAME), answers(reference, MATRIX))
    with pytest.raises(ValueError, match="no weights for, such as 'boat'"):
        model.fit(FRAME.assign(home="boat"), Y)
    fit(model.set_params(warm_start=False), MATRIX[:, :3], Y)
    assert len(model.predict(MATRIX[:, :3])) == len(Y)


def test_validation_rows_may_have_unseen_levels():
    watched, labels = loans(60, seed=1)
    watched.loc[:9, "home"] = "boat"
    model = fit(make(MLPRegressorASVRG), FRAME, Y, X_val=watched, y_val=labels)
    reference = fit(make(MLPRegressorASVRG), MATRIX, Y, X_val=by_hand(watched), y_val=labels)
    assert model.validation_scores_ == reference.validation_scores_


@pytest.mark.parametrize("kind", STREAMS)
def test_a_callback_scores_the_frame(kind):
    monitor = training_monitor("accuracy")
    model = fit(make(kind, max_iter=3).set_callbacks(monitor), FRAME, Y)
    assert model.score(FRAME, Y) in [row["accuracy"] for row in training_log(monitor)]


@pytest.mark.parametrize("scoring", ["roc_auc", lambda model, X, y: model.score(X, y)])
def test_the_search_for_C_scores_a_frame(scoring):
    model, reference = (
        LogisticRegressionCommDirCV(Cs=3, scoring=scoring).fit(X, Y) for X in (FRAME, MATRIX)
    )
    assert_array_equal(model.scores_, reference.scores_)
    assert model.score(FRAME, Y) == reference.score(MATRIX, Y)


def test_a_search_over_a_pipeline_exports():
    grid = {"logisticregressioncommdir__C": [1e-4, 1]}
    search = GridSearchCV(make_pipeline(LogisticRegressionCommDir()), grid, cv=2).fit(FRAME, Y)
    stock = to_sklearn(search)
    assert b"sklearn_asvrg" not in pickle.dumps(stock)
    assert_allclose(stock.predict_proba(FRAME), REFERENCE.predict_proba(MATRIX))
    assert stock.classes_.tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("frame", [FRAME, in_polars()], ids=["pandas", "polars"])
def test_permutation_importance_is_by_the_frames_columns(frame):
    model = LogisticRegressionCommDir().fit(frame, Y)
    importances = permutation_importance(model, frame, Y, random_state=0).importances_mean
    assert importances[:3].min() > 0.03 > importances[3]


def test_a_model_of_an_earlier_release_reads_categories_as_numbers():
    frame = FRAME[["debt", "area"]]
    model = LogisticRegressionCommDir(warm_start=True).fit(frame.astype(float), Y)
    del model._encoding_fields  # Releases before categories had no such attribute.
    for same in (model, pickle.loads(pickle.dumps(model)).fit(frame, Y)):
        expected = frame.to_numpy(float) @ same.coef_[0] + same.intercept_
        assert_allclose(same.decision_function(frame), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["LogisticRegression", "MLPClassifier"])
def test_the_drop_in_classes_read_a_frame_as_their_parents_do(name):
    model = getattr(dropin, name)(max_iter=5)
    with pytest.raises(ValueError, match="could not convert string to float"):
        model.fit(FRAME, Y)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.fit(np.where(MATRIX > 2, np.nan, MATRIX), Y)
    frame = FRAME[["debt", "area"]]
    model.fit(frame, Y)
    assert_array_equal(model.predict_proba(frame), model.predict_proba(frame.astype(float)))
    assert not [name for name in vars(model.to_sklearn()) if "encod" in name]
