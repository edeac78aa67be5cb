"""Every loss, with offsets, penalty factors and bounds, reaches a proven optimum.

Set SKLEARN_ASVRG_CASES for more of the random problems than the quick set.
"""

import os
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from logistic_reference import clicks, table
from loss_reference import LOSSES, Case, derivatives, draw_case, model_for, shortfall, targets
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import config_context, linear_model, svm
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_asvrg import (
    LinearRegressorCommDir,
    LinearRegressorCommDirCV,
    LinearSVCCommDir,
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
)

N_CASES = int(os.environ.get("SKLEARN_ASVRG_CASES", 0))
every_loss = pytest.mark.parametrize("loss", LOSSES)


@parametrize_with_checks(
    [
        LinearSVCCommDir(),
        LinearRegressorCommDir(),
        LinearRegressorCommDir(loss="tweedie"),
        LinearRegressorCommDirCV(Cs=3, cv=3),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def case_of(loss, X=None, with_offset=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5)) if X is None else X
    signal = X @ rng.normal(size=X.shape[1])
    offset = rng.normal(size=X.shape[0]) - 1 if with_offset else None
    margins = (signal - signal.mean()) / signal.std() + (offset if with_offset else 0)
    return Case(loss, X, targets(loss, margins, rng), offset=offset)


def margins_of(model, X, offset=None):
    if not is_regressor(model):
        return model.decision_function(X, offset)
    means = model.predict(X, offset)
    return means if model.loss == "squared_error" else np.log(means)


def fit_honestly(case, **parameters):
    """Return whether the fit warns."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = case.fit(**parameters)
    assert all(warning.category is ConvergenceWarning for warning in caught)
    assert caught or model.dual_gap_ <= model.tol
    assert shortfall(case, model) <= model.dual_gap_ * 1.001 + 1e-9
    return bool(caught)


def test_random_problems():
    warned = [fit_honestly(case, **p) for case, p in map(draw_case, range(N_CASES or 102))]
    assert np.mean(warned) < 0.01


@pytest.mark.parametrize("settings", [{"max_iter": 1}, {"tol": 1e-2}], ids=str)
def test_the_gap_is_a_bound_however_a_fit_ends(settings):
    for case, parameters in map(draw_case, range(24)):
        fit_honestly(case, **parameters, **settings)


@every_loss
def test_the_reference_sees_a_miss(loss):
    model = (case := case_of(loss)).fit(l1_ratio=0.5, bounds=(-0.2, np.inf))
    model.coef_ *= 0.99
    assert shortfall(case, model) > 2e-6


@every_loss
@pytest.mark.parametrize("with_offset", [False, True])
def test_wide_sparse_rows_are_solved_in_the_dual(loss, with_offset):
    case = case_of(loss, clicks(600)[0], with_offset)
    model = case.fit()
    assert set(model.history_["stage"]) == {"dual"}
    margins = margins_of(model, case.X, case.offset)
    values, slopes, _ = derivatives(loss, case.y, margins)
    weights = model.coef_.ravel()
    # The objective is strongly convex, so a small gradient shows a small gap.
    gradient = weights + case.X.T @ (slopes - slopes.mean())
    assert gradient @ gradient / 2 < 1e-3 * values.sum()
    exact = case.fit(directions="bfgs", tol=1e-9)
    assert_allclose(margins, margins_of(exact, case.X, case.offset), atol=0.03)


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        ({}, linear_model.Ridge(2)),
        ({"bounds": (0, None)}, linear_model.Ridge(2, positive=True, tol=1e-10)),
        ({"l1_ratio": 0.7}, linear_model.ElasticNet(2 / 400, l1_ratio=0.7, tol=1e-10)),
        ({"loss": "poisson"}, linear_model.PoissonRegressor(alpha=2 / 400, tol=1e-10)),
        ({"loss": "gamma"}, linear_model.GammaRegressor(alpha=2 / 400, tol=1e-10)),
        (
            {"loss": "tweedie", "power": 1.2},
            linear_model.TweedieRegressor(power=1.2, alpha=2 / 400, tol=1e-10),
        ),
    ],
    ids=str,
)
def test_a_regressor_has_scikit_learns_optimum_and_score(ours, stock):
    case = case_of("gamma")
    model = LinearRegressorCommDir(C=0.5, **ours).fit(case.X, case.y)
    assert_allclose(model.coef_, stock.fit(case.X, case.y).coef_, atol=2e-4)
    assert model.score(case.X, case.y) == pytest.approx(stock.score(case.X, case.y), 1e-5)
    exported = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(exported) is type(stock)
    assert exported.alpha == pytest.approx(stock.alpha)
    assert_allclose(exported.predict(case.X), model.sparsify().predict(case.X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_support_vectors_have_liblinears_optimum(n_classes, l1_ratio):
    X, y = table(300, 6, n_classes)
    model = LinearSVCCommDir(l1_ratio=l1_ratio, fit_intercept=False, tol=1e-10).fit(X, y)
    stock = svm.LinearSVC("l1" if l1_ratio else "l2", fit_intercept=False, tol=1e-10, dual=False)
    assert_allclose(model.coef_, stock.fit(X, y).coef_, atol=1e-4)
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


def test_each_of_several_targets_is_fitted_as_alone():
    case = case_of(loss := "squared_error", with_offset=True)
    Y = np.c_[case.y, 1e4 * case.y[::-1], case.y + 1]
    model = model_for(loss).fit(case.X, Y, offset=case.offset)
    alone = [model_for(loss).fit(case.X, y, offset=case.offset) for y in Y.T]
    assert_allclose(model.coef_, [each.coef_ for each in alone])
    scores = [each.score(case.X, y, offset=case.offset) for each, y in zip(alone, Y.T, strict=True)]
    assert model.score(case.X, Y, offset=case.offset) == pytest.approx(np.mean(scores))
    assert set(model.history_["output"]) == {0, 1, 2}


def test_an_exposure_as_an_offset_is_a_weight_on_the_rate():
    case = case_of("poisson", with_offset=True)
    exposure, model = np.exp(case.offset), case.fit()
    stock = linear_model.PoissonRegressor(alpha=1 / exposure.sum(), tol=1e-10)
    means = exposure * stock.fit(case.X, case.y / exposure, exposure).predict(case.X)
    assert_allclose(model.predict(case.X, offset=case.offset), means, rtol=1e-4)
    expected = d2_tweedie_score(case.y, means, power=1)
    assert model.score(case.X, case.y, offset=case.offset) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_cross_validation_scores_with_the_offset_or_not_at_all(loss):
    case = case_of(loss, with_offset=True)
    X, y, offset = case.X, case.y, case.offset
    options = {"cv": KFold(2), "params": {"offset": offset}, "error_score": "raise"}
    with pytest.raises(ValueError, match="fitted with an offset, so score needs one"):
        cross_val_score(model_for(loss), X, y, **options)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(model_for(loss), X, y, **options)
    for score, (train, test) in zip(scores, KFold(2).split(X), strict=True):
        model = model_for(loss).fit(X[train], y[train], offset=offset[train])
        assert score == model.score(X[test], y[test], offset=offset[test])
    assert model.fit(X, y).score(X, y) == model.score(X, y, offset=0)


def test_a_softmax_takes_an_offset_for_each_class():
    X, y = table(300, 4, 3)
    offset = np.random.default_rng(0).normal(size=(300, 3))
    model = LogisticRegressionCommDir().fit(X, y, offset=offset)
    p = softmax(X @ model.coef_.T + model.intercept_ + offset, axis=1)
    assert_allclose(model.predict_proba(X, offset=offset), p)
    assert_allclose((np.eye(3)[y] - p).T @ X, model.coef_, atol=1e-3)
    assert model.score(X, y, offset=offset) == np.mean(p.argmax(axis=1) == y)
    with pytest.raises(ValueError, match="a column for each"):
        model.fit(X, y, offset=offset[:, 0])


@every_loss
def test_a_stream_comes_close_to_one_fit(loss):
    case = case_of(loss, np.random.default_rng(1).normal(size=(4000, 5)), with_offset=True)
    parameters = {"C": 0.01, "penalty_factor": [0, 1, 1, 20, 1]}
    stream = model_for(loss, **parameters)
    classes = {} if is_regressor(stream) else {"classes": [0, 1]}
    for rows in np.split(np.arange(4000), 4):
        stream.partial_fit(case.X[rows], case.y[rows], offset=case.offset[rows], **classes)
        stream = pickle.loads(pickle.dumps(stream))
    whole = case.fit(**parameters)
    assert_allclose(stream.coef_, whole.coef_, atol=0.015)
    assert_allclose(stream.intercept_, whole.intercept_, atol=0.015)


def test_a_stream_of_several_classes_or_targets():
    X, y = table(3000, 4, 3)
    machine, regressor = LinearSVCCommDir(), LinearRegressorCommDir()
    for rows in np.split(np.arange(3000), 3):
        machine.partial_fit(X[rows], y[rows], [0, 1, 2])
        regressor.partial_fit(X[rows], np.eye(3)[y[rows]])
    assert_allclose(machine.coef_, LinearSVCCommDir().fit(X, y).coef_, atol=0.01)
    assert_allclose(regressor.coef_, linear_model.Ridge().fit(X, np.eye(3)[y]).coef_, atol=1e-4)


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance", "r2"])
def test_a_search_splits_the_offset_with_the_rows(scoring):
    case = case_of("poisson", with_offset=True)
    X, y, offset = case.X, case.y, case.offset
    search = LinearRegressorCommDirCV(loss="poisson", Cs=[1e-3, 1], cv=3, scoring=scoring)
    search.fit(X, y, offset=offset)

    def score(model, rows):
        means = model.predict(X[rows], offset[rows])
        if scoring == "r2":
            return r2_score(y[rows], means)
        return -mean_poisson_deviance(y[rows], means) / (1 if scoring else 2)

    for (train, test), scores in zip(KFold(3).split(X), search.scores_[:, 0], strict=True):
        fits = [
            Case("poisson", X[train], y[train], None, offset[train]).fit(C=C) for C in (1e-3, 1)
        ]
        assert_allclose(scores, [score(model, test) for model in fits], rtol=1e-4)
    assert_allclose(search.coef_, case.fit(C=search.C_).coef_, atol=1e-4)
    if scoring:
        assert search.score(X, y, offset=offset) == pytest.approx(score(search, slice(None)))


def test_a_search_heeds_bounds_and_factors():
    X, y = table(300, 4, 3)
    options = {"bounds": (-0.1, [1, 1, 0.2, 1]), "penalty_factor": [1, 0, 1, 50]}
    search = LogisticRegressionCommDirCV(Cs=[0.1], cv=2, **options).fit(X, y)
    assert search.coefs_paths_[..., :4].min() == -0.1
    direct = LogisticRegressionCommDir(C=0.1, **options).fit(X, y)
    assert_allclose(search.predict_proba(X), direct.predict_proba(X), atol=1e-3)


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"region": rng.choice(["a", "b", "c"], 500), "age": rng.normal(size=500)})
    return frame, rng.poisson(np.exp(0.5 * frame["age"] + (frame["region"] == "b")))


def test_a_frames_columns_are_named_or_listed_in_their_own_order(policies):
    frame, y = policies
    matrix = np.c_[frame["age"], pd.get_dummies(frame["region"])].astype(float)
    expected = model_for("poisson", penalty_factor=[1, 90, 90, 90], bounds=(None, [0.3, 9, 9, 9]))
    expected.fit(matrix, y)
    for factors, upper in [
        ({"region": 90}, {"age": 0.3}),
        ([90, 1], [9, 0.3]),
        (pd.Series({"age": 1, "region": 90}), {"age": 0.3, "region_a": 9}),
    ]:
        model = model_for("poisson", penalty_factor=factors, bounds=(None, upper)).fit(frame, y)
        assert_allclose(model.coef_, expected.coef_, atol=1e-5)
        assert model.coef_[0] == 0.3


def test_unpenalised_levels_that_sum_to_the_intercept_stay_small(policies):
    model = model_for("poisson", penalty_factor={"region": 0}).fit(*policies)
    assert abs(model.coef_[1:].sum()) < 1e-3
    assert model.coef_[2] - model.coef_[1] == pytest.approx(1, abs=0.2)


def test_an_unpenalised_group_without_counts_warns(policies):
    frame, y = policies
    with pytest.warns(ConvergenceWarning, match="no finite optimum.*penalty_factor"):
        model_for("poisson", penalty_factor={"region": 0}).fit(frame, y * (frame["region"] != "c"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_hold_in_unused_columns_and_after_rounding(dtype):
    case = case_of("squared_error")
    X = sp.hstack([sp.csr_array(case.X), sp.csr_array((400, 20))], "csr", dtype)
    coef = LinearRegressorCommDir(bounds=(0.05, 0.1)).fit(X, case.y).coef_.astype(float)
    assert (coef.min(), coef.max()) == (0.05, 0.1)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_a_target_without_noise_is_no_trouble(loss, C):
    X = case_of(loss).X
    for margins in (np.full(400, 0.1), 0.1 + X[:, 0]):
        y = margins if loss == "squared_error" else np.exp(margins)
        assert_allclose(
            margins_of(model_for(loss, C=C).fit(X, y), X), margins, atol=0.02 / C + 1e-5
        )


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
@pytest.mark.parametrize("C", [1, np.inf])
def test_a_constant_target_ends_at_once(loss, C):
    for X in (case_of(loss).X, clicks(2000, 3000)[0]):
        for amount in np.exp(3 * np.random.default_rng(0).normal(size=30)):
            model = model_for(loss, C=C).fit(X, np.full(X.shape[0], amount))
            assert np.max(model.n_iter_) < 10
            assert_allclose(model.predict(X), amount, rtol=1e-12)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("unit", [1e-12, 1e6, 1e15])
def test_the_proof_of_least_squares_does_not_depend_on_the_units_of_y(unit, l1_ratio):
    rng = np.random.default_rng(0)
    for X in (clicks(2000, 3000)[0], *(draw_case(seed)[0].X for seed in range(6))):
        y = rng.normal(size=X.shape[0])
        plain = model_for("squared_error", l1_ratio=l1_ratio).fit(X, y)
        scaled = model_for("squared_error", l1_ratio=l1_ratio, C=unit**-l1_ratio).fit(X, unit * y)
        assert scaled.dual_gap_ <= scaled.tol
        assert np.max(scaled.n_iter_) <= 2 + 1.3 * np.max(plain.n_iter_)
        assert_allclose(scaled.predict(X) / unit, plain.predict(X), atol=5e-3)


@pytest.mark.parametrize("loss", [*LOSSES, "softmax"])
def test_the_dual_stage_ends_once_a_fit_with_offsets_is_proven(loss):
    X, rng = clicks(3000, 3000)[0], np.random.default_rng(0)
    if loss == "softmax":
        y, model = rng.integers(3, size=3000), model_for("logistic", C=0.1)
    else:
        y, model = targets(loss, rng.normal(size=3000), rng), model_for(loss, C=0.1)
    spread = 1 if loss in ("poisson", "gamma", "tweedie") else 5
    offset = spread * rng.normal(size=(3000, 3 if loss == "softmax" else 1)) - 4
    model.fit(X, y, offset=offset)
    assert set(model.history_["stage"]) == {"dual"}
    assert model.tol / 100 < model.dual_gap_ <= model.tol


def test_separable_classes_have_a_finite_machine():
    X = case_of("logistic").X
    model = LinearSVCCommDir(C=np.inf).fit(X, X[:, 0] > 0)
    assert (np.sign(X[:, 0]) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-4)


ONES = np.ones(400)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "poisson"}, {"y": -ONES}, "range of loss='poisson'"),
        ({"loss": "gamma"}, {"y": np.arange(400)}, "above 0, but row 0 has 0"),
        ({"loss": "tweedie"}, {"y": 0 * ONES}, "y is 0 in every row"),
        ({"loss": "tweedie", "power": 3}, {}, "'power'"),
        ({}, {"y": np.array(["a"] * 400)}, "y of numbers"),
        ({}, {"offset": np.r_[ONES[1:], np.nan]}, "offset contains NaN.*row 399"),
        ({}, {"offset": ONES[1:]}, "offset has shape"),
        ({}, {"offset": np.ones((400, 2))}, "offset has 2 columns"),
        ({"bounds": ([0, 0, 2, 0, 0], 1)}, {}, "bounds leave no weight for the column 'x2'"),
        ({"bounds": (np.nan, 1)}, {}, "bounds contains NaN"),
        ({"bounds": 0}, {}, "'bounds'"),
        ({"penalty_factor": [1, 2]}, {}, "penalty_factor has shape"),
        ({"penalty_factor": [1, 1, 1, 1, -1]}, {}, "not negative"),
        ({"penalty_factor": {"age": 1}}, {}, "X has no names"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(parameters, arguments, message):
    case = case_of("gamma")
    model = LinearRegressorCommDir().fit(case.X, case.y).set_params(**parameters)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": case.X, "y": case.y} | arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_least_squares_on_a_narrow_table_is_one_newton_step(form):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (2000, 30)) * np.logspace(0, 4, 30)
    y, centred = X[:, 0] + rng.normal(size=2000), X - X.mean(axis=0)
    model = LinearRegressorCommDir().fit(form(X), y)
    assert model.n_iter_ == 1
    assert_allclose(model.coef_, np.linalg.solve(centred.T @ centred + np.eye(30), centred.T @ y))
