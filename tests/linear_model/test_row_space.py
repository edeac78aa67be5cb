"""A dense X with far fewer rows than columns is fitted in the span of its rows first."""

import numpy as np
import pytest
from hard_problems import BULK, EXTRAS, Problem, shortfall, warns
from hypothesis import given
from hypothesis import strategies as st
from logistic_reference import objective, table
from numpy.testing import assert_allclose
from strategies import float_types, generators, sizes, thread_counts

from sklearn_asvrg import LogisticRegressionCommDir as Model
from sklearn_asvrg import LogisticRegressionCommDirCV
from sklearn_asvrg._kernels.linalg.products import row_products


def draw_wide(seed, n_rows=70, width=4000):
    rng = np.random.default_rng(seed)
    families = [BULK[seed % 4], *rng.choice(EXTRAS, rng.integers(2))]
    parts = [family(rng, n_rows, 2 if place else width) for place, family in enumerate(families)]
    X, n_classes = np.hstack([columns for columns, _ in parts]), rng.choice([2, 3])
    y = np.arange(n_rows) % n_classes
    X[-3:] = X[:3]  # So X X' is singular.
    weights = rng.exponential(size=n_rows) * (np.arange(n_rows) != 5)
    parameters = {"C": 10 ** rng.uniform(-4, 2), "fit_intercept": bool(rng.random() < 0.8)}
    X = np.asarray(X, rng.choice(["f4", "f8"]), rng.choice(["C", "F"]))
    return Problem(X, y, weights, parameters, f"{seed}: {[f.__name__ for f in families]}")


@given(
    sizes(40), st.integers(12, 300), st.sampled_from("CF"), float_types, thread_counts, generators
)
def test_row_products(n_rows, n_columns, order, dtype, n_threads, rng):
    X = rng.normal(size=(n_rows, n_columns)).astype(dtype, order=order)
    expected = np.tril(X.astype(float) @ X.T)
    assert_allclose(row_products(X, 2, n_threads), expected, atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(8))
def test_the_gap_is_proved_on_X_itself(seed):
    problem = draw_wide(seed)
    model = Model(**problem.parameters)
    assert not warns(model, problem.X, problem.y, problem.weights), problem.name
    assert model.history_["stage"][-1] == "commdir"
    assert shortfall(problem, model) <= model.dual_gap_ * 1.001 + 1e-9, problem.name


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fit_that_is_cut_short_has_the_objective_that_it_reports(n_classes):
    X, y = table(70, 4000, n_classes)
    model = Model(max_iter=2)
    assert warns(model, X, y)
    assert list(model.history_["stage"]) == ["rows", "rows"]
    assert_allclose(
        model.history_["objective"][-1],
        objective(X, y, 1, model.coef_, model.intercept_),
        rtol=1e-9,
    )


def test_it_is_skipped_where_a_raw_column_drowns_the_others():
    X, y = table(70, 4000)
    X[:, 0] = 1.7e9 + 1e6 * X[:, 0]
    assert set(Model().fit(X, y).history_["stage"]) == {"commdir"}


def test_it_is_skipped_for_a_chunk_that_follows_others():
    """Its margins have a fixed part, which the smaller problem would lack."""
    (X, y), model = table(240, 2700), Model()
    for rows in slice(120), slice(120, None):
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert "rows" not in model.history_["stage"]


def test_the_search_follows_the_same_path_as_without_it(monkeypatch):
    (X, y), options = table(70, 4000), {"Cs": [1e-3, 1e-2, 1], "cv": 2, "tol": 1e-12}
    paths = LogisticRegressionCommDirCV(**options).fit(X, y).coefs_paths_
    monkeypatch.setattr("sklearn_asvrg._solvers.linear.route.row_space", lambda *_: None)
    assert_allclose(paths, LogisticRegressionCommDirCV(**options).fit(X, y).coefs_paths_, atol=1e-5)
