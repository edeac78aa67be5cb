"""A y with a column for each label gives each label its own proven optimum."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from logistic_reference import objective
from loss_reference import Case, draw_case, model_for, shortfall, targets
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_asvrg import (
    LinearRegressorCommDir,
    LinearSVCCommDir,
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
    dropin,
)

both_kinds = pytest.mark.parametrize("kind", [LogisticRegressionCommDir, LinearSVCCommDir])


def labelled(n_rows=300, width=20, n_labels=11, density=1.0):
    rng = np.random.default_rng(0)
    X = (1 + rng.normal(size=(n_rows, width))) * (rng.random((n_rows, width)) < density)
    signals = X @ rng.normal(size=(width, n_labels))
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    noise = rng.logistic(size=signals.shape)
    return X, (2 * signals + noise > np.linspace(-1, 4, n_labels)).astype(int)


def assert_same_as_apart(model, X, Y, weights=None, offset=None):
    """Each label's objective is compared by its margins, where a gap of 1e-10 shows as 1e-4."""
    margins = model.fit(X, Y, weights, offset).decision_function(X, offset)
    assert model.dual_gap_ <= model.tol
    for label in range(Y.shape[1]):
        own = None if offset is None else offset[:, label]
        alone = clone(model).fit(X, Y[:, label], weights, own)
        assert_allclose(margins[:, label], alone.decision_function(X, own), atol=2e-3)


@both_kinds
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 0.5, 1: 3}},
        {"l1_ratio": 1},
        {"penalty_factor": np.arange(20), "bounds": (-1, None)},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_each_label_is_its_own_fit(kind, parameters):
    X, Y = labelled()
    rng, model = np.random.default_rng(1), kind(C=0.05, tol=1e-10, **parameters)
    assert_same_as_apart(model, X, Y, rng.integers(3, size=300), rng.normal(size=Y.shape))
    is_ridge = not parameters.keys() & {"l1_ratio", "bounds"}
    assert (set(model.history_["stage"]) == {"block"}) == is_ridge
    assert_array_equal(np.bincount(model.history_["output"]), model.n_iter_)


def wide_sparse_labels(n_labels=9):
    X, Y = labelled(1500, 3000, n_labels, density=0.015)
    return sp.csr_array(X), Y


def is_shared(model):
    """The labels of a block in the dual stage take the same epochs."""
    first, last = (model.history_["gap"][model.history_["output"] == at] for at in (0, 1))
    return set(model.history_["stage"]) == {"dual"} and np.array_equal(first[:-1], last[:-1])


@pytest.mark.parametrize(("C", "stage"), [(0.001, "block"), (10, "dual")])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_wide_sparse_rows(C, stage, n_jobs):
    (X, Y), model = wide_sparse_labels(), LogisticRegressionCommDir(C=C, tol=1e-11, n_jobs=n_jobs)
    assert_same_as_apart(model, X, Y)
    assert model.history_["stage"][0] == stage
    assert is_shared(model) == (stage == "dual")
    assert_array_equal(clone(model).fit(X, sp.csr_array(Y)).coef_, model.coef_)


@both_kinds
@pytest.mark.parametrize(
    "parameters", [{"fit_intercept": False}, {"class_weight": "balanced"}], ids=lambda p: min(p)
)
def test_labels_share_the_dual_stage_with_weights_and_offsets(kind, parameters):
    (X, Y), rng = wide_sparse_labels(), np.random.default_rng(1)
    model = kind(C=0.1, tol=1e-11, **parameters)
    assert_same_as_apart(model, X, Y, rng.integers(3, size=1500), rng.normal(size=Y.shape))
    assert is_shared(model)


def test_a_block_is_proven_where_the_step_on_an_intercept_meets_the_hinges_kink():
    X, Y = wide_sparse_labels(24)
    model = LinearSVCCommDir(C=0.05, tol=1e-3).fit(X, Y)
    assert is_shared(model)
    assert model.tol / 30 < model.dual_gap_ <= model.tol


def test_targets_share_the_dual_stage_from_a_cold_and_a_warm_start():
    X, Y = wide_sparse_labels(33)
    model, whole = LinearRegressorCommDir(tol=1e-12, warm_start=True), X.toarray() - X.mean(axis=0)
    for C in (1, 1.1):
        model.set_params(C=C).fit(X, Y)
        duals = np.linalg.solve(whole @ whole.T + np.eye(1500) / C, Y - Y.mean(axis=0))
        assert_allclose(model.coef_, duals.T @ whole, atol=1e-5)
        assert set(model.history_["stage"]) == {"dual"}
    assert model.n_iter_.sum() < clone(model).fit(X, Y).n_iter_.sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_iter", [1, 5, 100])
def test_the_gap_of_a_shared_dual_stage_is_a_bound_however_it_ends(max_iter, dtype):
    X, Y = wide_sparse_labels()
    X, model = X.astype(dtype), LogisticRegressionCommDir(max_iter=max_iter)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, Y)
    assert bool(caught) == (max_iter < 100) == (model.dual_gap_ > model.tol)
    assert is_shared(model)
    assert model.coef_.dtype == dtype
    for label in range(Y.shape[1]):
        best = LogisticRegressionCommDir(tol=1e-12).fit(X.astype(float), Y[:, label])
        least = objective(X, Y[:, label], 1, best.coef_, best.intercept_)
        value = objective(X, Y[:, label], 1, model.coef_[[label]], model.intercept_[[label]])
        assert 1 - least / value <= model.dual_gap_ + 1e-12


def test_labels_go_on_by_themselves_if_a_shared_dual_stage_diverges(monkeypatch):
    monkeypatch.setattr("sklearn_asvrg._solvers.linear.dual.stopping.DIVERGENCE", 1e-2)
    assert_same_as_apart(LogisticRegressionCommDir(tol=1e-11), *wide_sparse_labels(8))


def test_labels_are_solved_one_by_one_if_a_block_is_too_large_for_memory(monkeypatch):
    monkeypatch.setattr("sklearn_asvrg._runtime.memory.memory_limit", lambda: 2**22)
    monkeypatch.setattr("sklearn_asvrg._runtime.memory.NEGLIGIBLE_BYTES", 2**21)
    model = LogisticRegressionCommDir().fit(*wide_sparse_labels())
    assert model.dual_gap_ <= model.tol
    assert not is_shared(model)


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_on_raw_columns(seed):
    case, parameters = draw_case(seed)
    rng, loss = (
        np.random.default_rng(seed),
        ["logistic", "squared_hinge", "squared_error"][seed % 3],
    )
    signal = (case.y > np.median(case.y)) - 0.5
    Y = np.transpose([targets(loss, size * signal - size / 2, rng) for size in range(8)])
    parameters = {name: parameters[name] for name in parameters.keys() & {"C", "fit_intercept"}}
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = model_for(loss, **parameters).fit(case.X, Y, case.weights, case.offset)
    assert all(warning.category is ConvergenceWarning for warning in caught)
    assert caught or model.dual_gap_ <= model.tol
    for label in (0, 3):
        own = Case(loss, case.X, Y[:, label], case.weights, case.offset)
        assert shortfall(own, model, label) <= model.dual_gap_ * 1.001 + 1e-9


def test_the_targets_of_least_squares_need_few_passes():
    X, Y = labelled()
    X *= np.geomspace(1, 1000, 20)
    model = LinearRegressorCommDir().fit(X, Y)
    centred = X - X.mean(axis=0)
    assert_allclose(model.coef_.T, np.linalg.solve(centred.T @ centred + np.eye(20), centred.T @ Y))
    assert model.n_iter_.max() == 1


@both_kinds
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_label_that_no_row_has_or_that_all_have(kind, fit_intercept):
    X, Y = labelled()
    Y[:, 2], Y[:, 5], weights = 0, 1, np.r_[0, np.full(299, 0.1)]
    Y[0] = 1 - Y[0]  # It has no weight.
    model = kind(fit_intercept=fit_intercept, warm_start=True).fit(X, Y, weights)
    assert_array_equal(model.predict(X)[:, [2, 5]].mean(axis=0), [0, 1])
    assert model.coef_[[2, 5]].any() != fit_intercept
    assert model.path(X, Y, weights, Cs=[1]).estimator(0).score(X, model.predict(X)) > 0.98
    expected = clone(model).fit(X, Y[:, ::-1]).decision_function(X)
    assert_allclose(model.fit(X, Y[:, ::-1]).decision_function(X), expected, atol=0.05)


@both_kinds
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.csc_matrix, pd.DataFrame])
def test_predictions(kind, container):
    X, Y = labelled(n_labels=2)
    model = pickle.loads(pickle.dumps(kind().fit(X, y := container(Y))))
    margins, predicted = X @ model.coef_.T + model.intercept_, model.predict(X)
    stock = model.to_sklearn()
    for found in (predicted, stock.predict(X), model.sparsify().predict(X)):
        assert sp.issparse(found) == sp.issparse(y)
        assert_array_equal(sp.csr_array(found).toarray(), margins > 0)
    assert model.score(X, y) == accuracy_score(Y, margins > 0)
    assert_array_equal(model.classes_, [0, 1])
    assert sp.csr_array(model.predict(X, offset=1000)).nnz == Y.size
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X), 1 / (1 + np.exp(-margins)))
        assert_allclose(np.exp(model.predict_log_proba(X)), stock.predict_proba(X))
    assert model.fit(X, Y[:, 0]).predict(X).shape == (300,)


def test_float32_stays_so_and_is_proven_as_stored():
    X, Y = labelled()
    model = LogisticRegressionCommDir().fit(X.astype(np.float32), Y)
    assert model.coef_.dtype == np.float32
    assert shortfall(Case("logistic", X.astype(np.float32), Y[:, 4]), model, 4) <= model.dual_gap_


def test_memory_goes_with_the_model_and_not_with_rows_times_labels():
    n_rows, n_labels = 10_000, 1000
    X = sp.random_array((n_rows, 30), density=0.1, format="csr", rng=0)
    Y = sp.random_array((n_rows, n_labels), density=3e-4, format="csr", rng=1) > 0
    tracemalloc.start()
    try:
        model = LogisticRegressionCommDir(tol=1e-3, n_jobs=1).fit(X, Y)
        fit_peak = tracemalloc.get_traced_memory()[1]
        model.score(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fit_peak < n_rows * n_labels and peak < 3 * n_rows * n_labels  # a byte, and not eight


def test_max_iter_counts_a_block_too():
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        model = LogisticRegressionCommDir(max_iter=2).fit(*labelled())
    assert (model.n_iter_ == 2).all()


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_search_takes_the_mean_over_the_labels(scoring, container):
    X, Y = labelled(n_labels=3)
    search = LogisticRegressionCommDirCV(Cs=[0.01, 1], cv=3, scoring=scoring, tol=1e-10)
    apart = [clone(search).set_params(cv=KFold(3)).fit(X, y).scores_ for y in Y.T]
    assert_allclose(search.fit(X, container(Y)).scores_, np.mean(apart, axis=0), rtol=1e-4)
    assert search.coefs_paths_.shape == (3, 1, 2, 3, 21)
    Y[100:, 0] = 0  # So one fold trains on none.
    assert np.isfinite(search.fit(X, container(Y)).scores_).all()


@pytest.mark.parametrize("scoring", ["accuracy", "f1_micro", "roc_auc"])
def test_any_other_scorer_sees_all_the_labels_as_in_a_grid_search(scoring):
    X, Y = labelled(n_labels=3)
    grid = GridSearchCV(LogisticRegressionCommDir(tol=1e-10), {"C": [0.01, 1]}, scoring=scoring)
    search = LogisticRegressionCommDirCV(Cs=[0.01, 1], scoring=scoring, tol=1e-10)
    found = search.fit(X, y := sp.csr_array(Y)).scores_.mean(axis=(0, 1))
    assert_allclose(found, grid.fit(X, Y).cv_results_["mean_test_score"])
    assert search.score(X, y) == pytest.approx(grid.score(X, Y))
    with pytest.raises(ValueError, match="need scoring=None"):
        search.fit(X, y, offset=np.ones(300))


def test_a_summary_has_each_labels_own_errors():
    X, Y = labelled(n_labels=3)
    model = LogisticRegressionCommDir(class_weight="balanced", tol=1e-10)
    expected = clone(model).fit(X, Y[:, 1]).summary(X, Y[:, 1])
    assert_allclose(model.fit(X, Y).summary(X, Y).loc[1], expected, atol=1e-4)


def test_a_stream_of_labels_with_one_that_comes_late():
    X, Y = labelled(900, 5, 3)
    Y[:20, 1] = 0
    streamed, whole = LogisticRegressionCommDir(), LogisticRegressionCommDir().fit(X, Y)
    for rows in np.split(np.arange(900), [20, 450]):
        streamed.partial_fit(X[rows], sp.csr_array(Y[rows]))
    assert abs(streamed.predict_proba(X) - whole.predict_proba(X)).mean() < 0.015
    with pytest.raises(ValueError, match="classes of the last fit"):
        streamed.partial_fit(X, Y[:, :2])
    with pytest.raises(ValueError, match="multilabel"):
        streamed.partial_fit(X, Y[:, 0], classes=[0, 1, 2])


def test_what_is_no_matrix_of_labels():
    X, Y = labelled()
    for wrong in (2 * Y, Y - 1, Y / 2, sp.csr_array(2 * Y), Y.astype(str)):
        with pytest.raises(ValueError, match="multilabel matrix of 0 and 1"):
            LogisticRegressionCommDir().fit(X, wrong)
    with pytest.raises(ValueError, match="weights are all zero"):
        LogisticRegressionCommDir().fit(X, Y, np.zeros(300))
    with pytest.raises(ValueError, match="overflows"):
        LogisticRegressionCommDir().fit(1e200 * X, Y)
    with pytest.raises(ValueError, match="1d array"):
        dropin.LogisticRegression().fit(X, Y)
    with pytest.warns(DataConversionWarning):
        assert LogisticRegressionCommDir().fit(X, 5 + Y[:, :1]).classes_.tolist() == [5, 6]
