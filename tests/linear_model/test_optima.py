"""With default settings, a fit ends within `tol` of the optimum and raises no warning."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks, gap, objective, optimum, table
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from sklearn_asvrg import LogisticRegressionCommDir as Model
from sklearn_asvrg._kernels.matrix import dense

TOL = 1e-6
classes = pytest.mark.parametrize("n_classes", [2, 4])
containers = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
intercepts = pytest.mark.parametrize("fit_intercept", [True, False])


@classes
@intercepts
@pytest.mark.parametrize("make", [table, clicks])
@pytest.mark.parametrize("directions", ["auto", "bfgs", "step", "grad"])
def test_every_method_finds_the_optimum(directions, make, fit_intercept, n_classes):
    X, y = make(n_classes=n_classes)
    model = Model(C=0.3, directions=directions, fit_intercept=fit_intercept).fit(X, y)
    assert gap(model, X, y) < TOL


@classes
@intercepts
@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_the_dual_stage_proves_a_true_gap(C, fit_intercept, n_classes):
    X, y = clicks(n_classes=n_classes)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = Model(C=C, fit_intercept=fit_intercept).fit(X, y, weights)
    assert set(model.history_["stage"]) == {"dual"}
    assert gap(model, X, y, weights) <= model.history_["gap"][-1] + 1e-11 < TOL


@classes
def test_an_unscaled_column_among_wide_sparse_ones(n_classes):
    X, y = clicks(400, n_classes=n_classes)
    column = np.random.default_rng(1).normal(y, size=len(y))[:, np.newaxis]
    unscaled = sp.hstack([X, 1.7e9 + 1e5 * column], format="csr")
    model = Model().fit(unscaled, y)
    # Its weight is all but free of the penalty, as is that of the column times 1,000.
    scaled = sp.hstack([X, 1e3 * column], format="csr")
    best = objective(scaled, y, 1, *optimum(scaled, y))
    assert objective(unscaled, y, 1, model.coef_, model.intercept_) < best * (1 + TOL)


def test_a_stalled_dual_stage_hands_over(monkeypatch):
    monkeypatch.setattr("sklearn_asvrg._solvers.linear.dual.stopping.PATIENCE", 1)
    X, y = clicks(400)
    model = Model(C=1e3).fit(X, y)
    assert list(dict.fromkeys(model.history_["stage"])) == ["dual", "commdir"]
    assert gap(model, X, y) < TOL


@classes
@pytest.mark.parametrize("raw", ["latitude", "price", "year"])
def test_a_raw_number_beside_one_hot_columns_costs_few_epochs(raw, n_classes):
    (X, y), rng = clicks(3000, n_classes=n_classes), np.random.default_rng(1)
    z = rng.normal(y)[:, np.newaxis]
    column = {"latitude": 40.7 + z / 10, "price": np.exp(4 + z), "year": np.rint(2000 + 5 * z)}[raw]
    mixed = sp.hstack([column, X], format="csr")
    model = Model().fit(mixed, y)
    assert model.n_iter_ <= 3 * Model().fit(X, y).n_iter_
    assert objective(mixed, y, 1, model.coef_, model.intercept_) == pytest.approx(
        Model(tol=1e-9).fit(mixed, y).history_["objective"][-1], rel=TOL
    )


@classes
def test_sixteen_threads_repeat_and_take_about_as_many_epochs_as_one(n_classes):
    X, y = clicks(12_000, n_classes=n_classes)
    one, many, again = (Model(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 16, 16))
    assert set(many.history_["stage"]) == {"dual"}
    assert many.n_iter_ <= 1.3 * one.n_iter_
    np.testing.assert_array_equal(many.coef_, again.coef_)


@classes
def test_duplicate_rows_with_different_labels(n_classes):
    X, y = clicks(n_classes=n_classes)
    X, y = sp.vstack([X, np.tile(np.arange(3000) > 2850, (2, 1))], format="csr"), np.r_[y, 0, 1]
    assert gap(Model().fit(X, y), X, y) < TOL


def test_two_stiff_rows_do_not_hold_back_the_dual_stage():
    X, y = clicks()
    X, y = sp.vstack([X, X[:2]], format="csr"), np.r_[y, 1 - y[:2]]
    model = Model(C=1e4).fit(X, y)
    assert set(model.history_["stage"]) == {"dual"}
    assert gap(model, X, y) < TOL


@pytest.mark.parametrize("seed", [12, 130, 136])
def test_a_plateau_is_not_taken_for_the_optimum_without_the_dual_stage(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = sp.random_array((300, 1500), density=0.013, rng=rng, format="csr").ceil()
    y = rng.integers(3, size=300)
    X, y = sp.vstack([X, X], format="csr"), np.r_[y, (y[:2] + 1) % 3, y[2:]]
    monkeypatch.setattr("sklearn_asvrg._solvers.linear.route.dual_caps", lambda *_: None)
    assert gap(Model(C=1e4).fit(X, y), X, y) < TOL


def test_dense_rows_wider_than_the_block():
    X, y = table(150, 1100, 3)
    assert gap(Model().fit(X + 1, y), X + 1, y) < TOL


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_postponed_block_hides_no_collinear_columns(n_classes):
    X, y = table(600, 180, n_classes)
    X[:, 1] = 1e4 * X[:, 2] + X[:, 1] / 10 + y / 10  # Only its difference from the next one tells.
    X[:, 2] *= 1e4
    assert gap(Model().fit(X, y), X, y) < TOL


def test_more_classes_times_columns_than_can_be_coupled():
    X, y = table(2000, 60, 20)
    X *= np.logspace(-1, 3, 60)
    assert gap(Model().fit(X, y), X, y) < TOL


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_unscaled_real_tables(load):
    X, y = load(return_X_y=True)
    assert gap(Model().fit(X, y), X, y) < TOL


def pairs(n_rows):
    """Each column is seen in two rows of one class, so its weight solves w = 2 C sigmoid(-w)."""
    rows = np.arange(n_rows)
    return sp.csr_array((np.ones(n_rows), (rows, rows // 2))), rows // 2 % 2


def test_rare_columns_along_a_path_of_warm_starts():
    (X, y), model = pairs(40_000), Model(warm_start=True)
    for C in (1, 1.2, 1.4, 100, 0.01):
        size = brentq(lambda w, C=C: w - 2 * C * expit(-w), 0, 10, xtol=1e-14)
        best = objective(X, y, C, [size * (2 * y[::2] - 1)], 0)
        model.set_params(C=C).fit(X, y)
        assert objective(X, y, C, model.coef_, model.intercept_) == pytest.approx(best, rel=TOL)


@classes
@pytest.mark.parametrize("make", [table, clicks])
def test_a_warm_start_is_quicker_and_as_exact(make, n_classes):
    X, y = make(n_classes=n_classes)
    cold = Model(C=10.5).fit(X, y)
    warm = Model(C=10, warm_start=True).fit(X, y).set_params(C=10.5).fit(X, y)
    assert gap(warm, X, y) < TOL
    assert warm.n_iter_ < cold.n_iter_


@classes
def test_a_warm_start_from_a_wrong_model(n_classes):
    X, y = table(n_classes=n_classes)
    model = Model(warm_start=True).fit(X, y).fit(-1e4 * X, y)
    assert gap(model, -1e4 * X, y) < TOL


@containers
@classes
@pytest.mark.parametrize(
    "distort",
    [
        pytest.param(lambda X: X * np.logspace(-4, 5, 5), id="scales"),
        pytest.param(lambda X: X * [1e5, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0], id="timestamp"),
        pytest.param(lambda X: X + 1e8, id="far from the origin"),
        pytest.param(lambda X: np.c_[X, X, np.full(len(X), 7), 0 * X], id="duplicate, constant"),
        pytest.param(lambda X: X / 100 + X[:, :1], id="collinear"),
    ],
)
def test_awkward_columns(distort, n_classes, container):
    X, y = table(n_classes=n_classes)
    X = distort(X)
    assert gap(Model().fit(container(X), y), X, y) < TOL


@containers
@pytest.mark.parametrize("size", [1e4, 1e7, 1e10])
def test_one_outlier_on_its_own_side_changes_nothing(size, container):
    X, y = table(2000)
    coef, intercept = optimum(X, y)
    outlier = np.eye(5)[0] * size * np.sign(coef[0, 0])
    model = Model().fit(container(np.vstack([X, outlier])), np.r_[y, 1])
    best = objective(X, y, 1, coef, intercept)
    assert objective(X, y, 1, model.coef_, model.intercept_) < best * (1 + TOL)


@pytest.mark.parametrize("label", range(4))
def test_an_outlier_that_ties_two_classes_freezes_neither(label):
    X, y = table(500, n_classes=4)
    X[0, 0], y[0] = 1e3, label
    coef, intercept = optimum(X, y)
    X[0, 0] = 1e6  # The same weights suit this too, so the optimum is no higher than there.
    model = Model().fit(X, y)
    reached = objective(X, y, 1, model.coef_, model.intercept_)
    assert reached < objective(X, y, 1, coef, intercept) * (1 + TOL)


@pytest.mark.parametrize("seed", [9, 10, 12, 20, 164, 214, 262, 644])
@pytest.mark.parametrize("interrupted", [False, True])
def test_two_outliers_among_six_classes(seed, interrupted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = (X @ rng.normal(size=(3, 6)) + rng.gumbel(size=(200, 6))).argmax(axis=1)
    X[[0, 1], [0, 1]] = 1e9, -1e8
    model = Model(warm_start=True, max_iter=12)
    if interrupted:
        with pytest.warns(ConvergenceWarning):
            model.fit(X, y)
    model.set_params(max_iter=1000).fit(X, y)
    reached = objective(X, y, 1, model.coef_, model.intercept_)
    # SciPy cannot solve this, but the best weights for milder outliers all but suit it.
    mild = X.clip(-1e4, 1e4)
    nearby = Model(tol=1e-10).fit(mild, y)
    assert reached < objective(mild, y, 1, nearby.coef_, nearby.intercept_) * (1 + 1e-4)


@pytest.mark.parametrize("make", [table, clicks])
def test_a_rare_class(make):
    X, y = make(3000, n_classes=3)
    y[5] = 3
    assert gap(Model().fit(X, y), X, y) < TOL


@containers
def test_float32_is_accumulated_in_float64(container):
    X, y = table(20_000, 20)
    X = (X + 30).astype(np.float32)
    model = Model(tol=1e-10).fit(container(X), y)
    assert model.coef_.dtype == model.predict_proba(X).dtype == np.float32
    np.testing.assert_allclose(model.intercept_, optimum(X, y)[1], atol=1e-3)


@pytest.mark.parametrize("n_columns", [1, 3, 8])
@pytest.mark.parametrize("directions", ["bfgs", "step", "grad"])
def test_a_published_method_that_arrives_at_once_stops(directions, n_columns):
    X, y = table(600, n_columns)
    model = Model(directions=directions).fit(X, y)
    assert gap(model, X, y) < TOL
    assert model.n_iter_ < 30


def test_the_intercept_is_not_penalised():
    assert Model().fit(np.zeros((10, 1)), [0] + [1] * 9).intercept_ == pytest.approx(np.log(9))


@classes
def test_skewed_weights_equal_repeated_rows(n_classes):
    X, y = table(60, n_classes=n_classes)
    counts = np.r_[[500] * 3, [1] * 52, [0] * 5]
    model = Model().fit(X, y, sample_weight=counts)
    assert gap(model, X.repeat(counts, axis=0), y.repeat(counts)) < TOL


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 2: 0.5}])
def test_class_weights(class_weight):
    X, y = table(n_classes=3)
    factors = len(y) / 3 / np.bincount(y) if class_weight == "balanced" else np.array([5, 1, 0.5])
    assert gap(Model(class_weight=class_weight).fit(X, y), X, y, factors[y]) < TOL


@pytest.mark.parametrize("absent", [0, 3])
def test_a_class_without_weight_keeps_its_column(absent):
    X, y = table(n_classes=4)
    kept, model = y != absent, Model(tol=1e-12)
    probabilities = model.fit(X, y, sample_weight=kept).predict_proba(X)
    assert probabilities[:, absent].max() < 1e-40
    expected = model.fit(X[kept], y[kept]).predict_proba(X)
    np.testing.assert_allclose(np.delete(probabilities, absent, axis=1), expected, atol=1e-6)


@containers
@classes
def test_no_penalty(n_classes, container):
    X, y = table(n_classes=n_classes)
    model = Model(C=np.inf).fit(container(np.c_[X, X[:, 0], 0 * y] * 1e3), y)
    best = objective(X, y, np.inf, *optimum(X, y, np.inf))
    assert model.history_["objective"][-1] == pytest.approx(best, rel=TOL)


@pytest.mark.parametrize("C", [1, 1e4, 1e8])
def test_separable_classes_with_a_penalty(C):
    X, _ = table()
    y = (X[:, 0] > 0).astype(int)
    assert gap(Model(C=C).fit(X, y), X, y) < TOL


def separable(kind):
    X, y = table(n_classes=3 if kind == "one of three classes" else 2)
    if kind == "wholly":
        return X, X[:, 0] > 0
    if kind == "by a rare column":
        return np.c_[X, (y == 1) & (np.arange(len(y)) < 20)], y
    if kind == "wide":
        return clicks(200)
    return np.c_[X, X[:, 0] / 10 + 3 * (y == 2)], y


@pytest.mark.parametrize("kind", ["wholly", "by a rare column", "one of three classes", "wide"])
def test_no_finite_optimum_ends_promptly_and_says_so(kind):
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        model = Model(C=np.inf).fit(*separable(kind))
    assert np.isfinite(model.coef_).all()
    assert model.n_iter_ < 200


@pytest.mark.parametrize("directions", ["bfgs", "step", "grad"])
def test_published_methods_do_not_mistake_a_stall_for_the_optimum(directions, recwarn):
    X, y = table()
    X *= np.logspace(-2, 6, 5)
    model = Model(directions=directions, memory=2, max_iter=300).fit(X, y)
    assert (gap(model, X, y) > TOL) <= any(w.category is ConvergenceWarning for w in recwarn)


@pytest.mark.parametrize("column", [[-1e60, 1], [-1e-200, 1e-200], [-1e-30, 1e30]])
def test_extreme_values_give_finite_weights(column):
    assert np.isfinite(Model().fit(np.c_[column], [0, 1]).coef_).all()


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match="overflows"):
        Model().fit([[-1e200], [1.0]], [0, 1])


@pytest.mark.parametrize("container", [np.float32, np.asfortranarray, sp.csr_array])
def test_many_small_classes_take_few_iterations(container):
    rng = np.random.default_rng(0)
    y = np.arange(900) % 60
    X = rng.normal(size=(12, 150))[y % 12] + rng.normal(size=(60, 150))[y] / 2
    X = (X + rng.normal(size=X.shape)) / 18
    model = Model(C=10).fit(container(X), y)
    assert gap(model, X, y) < TOL
    assert model.n_iter_ < 0.6 * Model(C=10, directions="bfgs").fit(X, y).n_iter_


def test_a_proof_measures_no_pairs_of_many_classes():
    """For a few columns of wide rows, that takes longer than the whole fit."""
    rng = np.random.default_rng(0)
    y, sizes = np.arange(2500) % 100, np.arange(1, 513) ** -0.5
    X = (rng.normal(size=(100, 512))[y] + 2.5 * rng.normal(size=(2500, 512)) + 0.7) * sizes
    X = normalize(X).astype(np.float32)
    with patch.object(dense, "gram", wraps=dense.gram) as gram:
        model = Model(C=100).fit(X, y)
    assert model.dual_gap_ <= TOL
    assert gram.call_count < 99
