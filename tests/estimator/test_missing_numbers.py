"""A network fills a gap with the median and flags it. A linear model names the column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from every_estimator import ESTIMATORS, answers, fit, make
from loans import by_hand, loans
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG, MLPRegressorASVRG

NETWORKS = [kind for kind in ESTIMATORS if kind.__name__.startswith("MLP")]
RNG = np.random.default_rng(0)
COMPLETE = RNG.normal(5, 1, size=(201, 3))
Y = (COMPLETE[:, 0] > 5).astype(int)
X = COMPLETE.copy()
X[:40, 1] = np.nan  # An odd number of values remain, so the median is one of them.
FILLED = SimpleImputer(strategy="median", add_indicator=True).fit_transform(X)
NAMES = ["age", "income", "debt"]
CONTAINERS = {
    "array": np.array,
    "Fortran": np.asfortranarray,
    "lists with None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "CSR": sp.csr_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Float64"),
    "Arrow": lambda X: pd.DataFrame(X, columns=NAMES).astype("float64[pyarrow]"),
    "objects": lambda X: pd.DataFrame(np.where(np.isnan(X), None, X), columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, NAMES).fill_nan(None),
}


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_gap_is_a_median_and_a_flag(kind, container):
    rows = CONTAINERS[container](X)
    filled = sp.csr_array(FILLED) if sp.issparse(rows) else FILLED
    model, reference = (fit(make(kind, max_iter=3), each, Y) for each in (rows, filled))
    assert_array_equal(answers(model, rows), answers(reference, filled))
    assert_allclose(answers(model.to_sklearn(), rows), answers(model, rows), atol=1e-9)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_the_users_rows_keep_their_gaps(container):
    rows = container(X)
    fit(make(MLPClassifierASVRG, max_iter=3), rows, Y).predict(rows)
    assert_array_equal(sp.csr_array(rows).toarray(), X)


@pytest.mark.parametrize("container", ["array", "CSR", "nullable"])
def test_a_gap_first_met_in_a_prediction_is_the_median(container):
    wrap = CONTAINERS[container]
    model = fit(make(MLPRegressorASVRG, max_iter=3), wrap(COMPLETE), Y)
    filled = np.where(np.isnan(X), np.median(COMPLETE, axis=0), X)
    assert_allclose(model.predict(wrap(X)), model.predict(wrap(filled)))


def test_the_default_network_learns_from_a_gap():
    rows, y = RNG.normal(size=(600, 2)), np.arange(600) % 2
    rows[y == 1, 0] = np.nan
    assert MLPClassifierASVRG(random_state=0).fit(rows[:400], y[:400]).score(rows, y) > 0.98


def test_a_column_with_no_number_has_no_effect():
    model = MLPClassifierASVRG(random_state=0).fit(empty := COMPLETE * [1, 1, np.nan], Y)
    assert model.score(empty, Y) > 0.95
    for same in (model, model.to_sklearn()):
        assert_allclose(same.predict_proba(COMPLETE), model.predict_proba(empty), atol=1e-6)


def test_gaps_beside_categories():
    frame, y = loans(241)
    frame.loc[:19, "debt"] = np.nan
    matrix = by_hand(frame.fillna({"debt": frame.debt.median()}))
    matrix = np.insert(matrix, 2, frame.debt.isna(), axis=1)
    model, reference = (fit(make(MLPRegressorASVRG, max_iter=3), X, y) for X in (frame, matrix))
    stock = model.to_sklearn()
    for same in (model, stock):
        assert_allclose(same.predict(frame), reference.predict(matrix), atol=1e-9)
    assert model.encoded_feature_names_[2] == "missingindicator_debt"
    assert_array_equal(stock[:-1].get_feature_names_out(), model.encoded_feature_names_)


def test_a_stream_keeps_its_first_chunks_medians_and_flags():
    model, reference = make(MLPRegressorASVRG), make(MLPRegressorASVRG)
    imputer = SimpleImputer(strategy="median", add_indicator=True).fit(X)
    for chunk in (X, COMPLETE, X[:, ::-1] + 1):
        model.partial_fit(chunk, Y)
        reference.partial_fit(imputer.transform(chunk), Y)
    assert_array_equal(model.predict(X), reference.predict(FILLED))


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind not in NETWORKS])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_linear_model_names_the_column_and_a_remedy(kind, container):
    rows, complete = CONTAINERS[container](X), CONTAINERS[container](COMPLETE)
    name = "'income'" if hasattr(rows, "columns") else 1
    with pytest.raises(ValueError, match=f"NaN in its column {name},.*SimpleImputer"):
        make(kind).fit(rows, Y)
    with pytest.raises(ValueError, match=f"NaN in its column {name},"):
        fit(make(kind, max_iter=3), complete, Y).predict(rows)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", object, "polars"])
def test_a_linear_model_takes_a_missing_boolean(dtype):
    answer = [[True, False, False, None][row % 4] for row in range(len(Y))]
    if dtype == "polars":
        frame = pl.DataFrame({"age": COMPLETE[:, 0], "answer": answer})
    else:
        frame = pd.DataFrame({"age": COMPLETE[:, 0], "answer": pd.Series(answer, dtype=dtype)})
    matrix = np.c_[COMPLETE[:, 0], np.arange(len(Y)) % 4 == 0, np.arange(len(Y)) % 4 == 3]
    model, reference = (LogisticRegressionCommDir().fit(each, Y) for each in (frame, matrix))
    for same in (model, model.to_sklearn()):
        assert_allclose(same.predict_proba(frame), reference.predict_proba(matrix))


def test_a_boolean_first_missing_in_a_prediction_is_its_commoner_value():
    frame, y = loans()
    model = LogisticRegressionCommDir().fit(frame, y)
    expected = model.predict_proba(frame.assign(insured=False))
    for same in (model, model.to_sklearn()):
        assert_allclose(same.predict_proba(frame.assign(insured=None)), expected)


@pytest.mark.parametrize("container", ["array", "CSR", "pandas"])
def test_a_network_refuses_infinity(container):
    with pytest.raises(ValueError, match=r"infinity .* column (2|'debt')"):
        MLPClassifierASVRG().fit(CONTAINERS[container](X * [1, 1, np.inf]), Y)
