"""The table of coefficients, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from logistic_reference import table
from loss_reference import POWER, derivatives, model_for, targets
from numpy.testing import assert_allclose

from sklearn_asvrg import LinearRegressorCommDir, LinearRegressorCommDirCV

LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "squared_error": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, POWER),
}
RNG = np.random.default_rng(0)
Z, OFFSET = RNG.normal(size=(300, 3)), RNG.normal(size=300) / 2
X = np.c_[Z[:, 0], 2000 + 10 * Z[:, 1], 1e4 * (Z[:, 2] > 0.5)]


def y_of(loss):
    return targets(loss, Z[:, 0] / 2 + OFFSET, np.random.default_rng(1))


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_unpenalised_table_is_that_of_statsmodels(loss, robust, container):
    y = y_of(loss)
    model = model_for(loss, C=np.inf).fit(container(X), y, offset=OFFSET)
    ours = model.summary(container(X), y, offset=OFFSET, robust=robust)
    theirs = sm.GLM(y, sm.add_constant(X), FAMILIES[loss], OFFSET).fit(
        cov_type="HC0" if robust else "nonrobust", tol=1e-12
    )
    expected = np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()]
    assert_allclose(ours, expected, rtol=2e-3)
    assert_allclose(ours["std_err"], theirs.bse, rtol=1e-5)
    assert list(ours.index) == ["intercept", "x0", "x1", "x2"]
    assert list(ours) == ["coef", "std_err", "z", "p_value", "lower", "upper"]


@pytest.mark.parametrize("robust", [False, True])
def test_a_weight_is_a_number_of_rows(robust):
    y, counts = y_of("gamma"), np.arange(300) % 3
    model = model_for("gamma").fit(X, y, counts)
    repeated = model.summary(X.repeat(counts, axis=0), y.repeat(counts), robust=robust)
    assert_allclose(model.summary(X, y, counts, robust=robust), repeated)


@pytest.mark.parametrize("robust", [False, True])
def test_a_softmax_gives_each_class_against_their_mean(robust):
    rows, y = table(400, 2, 3)
    ours = model_for("logistic", C=np.inf).fit(rows, y).summary(rows, y, robust=robust)
    theirs = sm.MNLogit(y, sm.add_constant(rows)).fit(
        disp=False, cov_type="HC0" if robust else "nonrobust"
    )
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    assert_allclose(ours["coef"], centring @ theirs.params.T.ravel(), atol=1e-5)
    variances = np.diag(centring @ theirs.cov_params() @ centring.T)
    assert_allclose(ours["std_err"], variances**0.5, rtol=1e-4)
    assert ours.index[3] == (1, "intercept")


@pytest.mark.parametrize("loss", ["poisson", "squared_hinge"])
def test_a_ridge_adds_to_the_hessian(loss):
    y, factors = y_of(loss), np.array([1, 0, 5])
    model = model_for(loss, C=0.01, penalty_factor=factors, fit_intercept=False).fit(Z, y)
    _, slopes, curvatures = derivatives(loss, y, Z @ model.coef_.ravel())
    covariance = np.linalg.inv(curvatures * Z.T @ Z + np.diag(100 * factors))
    if loss == "squared_hinge":
        covariance = covariance @ (slopes**2 * Z.T @ Z) @ covariance
    assert_allclose(model.summary(Z, y)["std_err"], np.diag(covariance) ** 0.5)


def test_what_is_not_identified_is_marked():
    y = y_of("squared_error")
    wider = np.c_[X, 3 * X[:, 0], np.zeros(300)]
    ours = LinearRegressorCommDir(C=np.inf).fit(wider, y).summary(wider, y)
    assert list(ours.index[ours["p_value"].isna()]) == ["x0", "x3", "x4"]
    expected = sm.OLS(y, sm.add_constant(X)).fit().bse[[0, 2, 3]]
    assert_allclose(ours["std_err"].dropna(), expected, rtol=1e-6)
    constant = np.c_[Z, np.full(300, 0.1)]
    ours = LinearRegressorCommDir(C=np.inf).fit(constant, y).summary(constant, y)
    assert list(ours.index[ours["std_err"].isna()]) == ["intercept", "x3"]


def test_equal_bounds_make_a_level_the_reference():
    frame = pd.DataFrame({"age": Z[:, 0], "region": np.array(list("abc"))[np.arange(300) % 3]})
    y, fixed = y_of("poisson"), {"region_a": 0}
    free = model_for("poisson", C=np.inf).fit(frame, y).summary(frame, y)
    assert list(free.dropna().index) == ["age"]
    ours = model_for("poisson", C=np.inf, bounds=(fixed, fixed)).fit(frame, y).summary(frame, y)
    design = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))
    theirs = sm.GLM(y, design, FAMILIES["poisson"]).fit()
    assert_allclose(ours.dropna()[["coef", "std_err"]], np.c_[theirs.params, theirs.bse], rtol=1e-3)


def test_a_search_and_several_targets_have_tables():
    Y = np.c_[y_of("gamma"), y_of("poisson")]
    ours = LinearRegressorCommDirCV(Cs=[0.1], cv=2).fit(Z, Y).summary(Z, Y)
    alone = LinearRegressorCommDir(C=0.1).fit(Z, Y[:, 1]).summary(Z, Y[:, 1])
    assert_allclose(ours.loc[1], alone, rtol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"), [({"l1_ratio": 0.5}, "L1"), ({"bounds": (None, 0.1)}, "bounds.*x0")]
)
def test_a_model_without_standard_errors_is_refused(parameters, message):
    y = y_of("poisson")
    with pytest.raises(ValueError, match=message):
        model_for("poisson", **parameters).fit(Z, y).summary(Z, y)


def test_a_hessian_too_large_to_hold_is_refused():
    wide, y = sp.eye_array(300, 10**6, format="csr"), y_of("poisson")
    with pytest.raises(ValueError, match=r"Hessian.*too large"):
        model_for("poisson").fit(wide, y).summary(wide, y)
