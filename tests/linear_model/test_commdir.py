"""What `LogisticRegressionCommDir` promises besides the optimum."""

import pickle
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import peak_bytes
from logistic_reference import clicks, objective, optimum, table
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_asvrg import LogisticRegressionCommDir as Model
from sklearn_asvrg._objectives.dual import Division


@parametrize_with_checks([Model()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def rebuilt(X, data, indices, indptr):
    matrix = sp.csr_array(X.shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    for array in (data, indices, indptr):
        array.flags.writeable = False
    return matrix


def reversed_rows(X):
    order = np.lexsort((-X.indices, np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))))
    return rebuilt(X, X.data[order], X.indices[order], X.indptr.copy())


LAYOUTS = {
    "dense": lambda X: X.toarray(),
    "fortran": lambda X: X.toarray(order="F"),
    "strided": lambda X: np.repeat(X.toarray(), 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.toarray().astype(">f8"),
    "frame": lambda X: pd.DataFrame(X.toarray()),
    "integers": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
    "int64": lambda X: rebuilt(X, X.data.copy(), *map(np.int64, (X.indices, X.indptr))),
    "unsorted": reversed_rows,
    "repeated": lambda X: rebuilt(X, np.repeat(X.data / 2, 2), X.indices.repeat(2), 2 * X.indptr),
}


@pytest.mark.parametrize("shape", [(200, 30, 2), (200, 30, 3), (100, 1100, 2), (100, 1100, 3)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_model(layout, shape):
    X, y = clicks(*shape)
    model = Model(tol=1e-11).fit(LAYOUTS[layout](X), y)
    np.testing.assert_allclose(model.coef_, optimum(X, y)[0], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", ["csr", "C", "F"])
def test_X_is_not_copied(layout, dtype):
    rng = np.random.default_rng(0)
    if layout == "csr":
        X = sp.random_array((8000, 2000), density=0.2, format="csr", rng=rng, dtype=dtype)
    else:
        X = np.asarray(rng.random((30_000, 150), dtype), order=layout)
    peak = peak_bytes(lambda: Model(n_jobs=2).fit(X, np.arange(X.shape[0]) % 2))
    assert peak < X.size * X.dtype.itemsize / 2


def test_copies_of_the_weights_keep_a_small_block_on_a_small_X():
    X = sp.random_array((8000, 2000), density=0.2, format="csr", rng=0)
    with patch("sklearn_asvrg._solvers.linear.dual.capping.divide", return_value=Division(2, 2)):
        peak = peak_bytes(lambda: Model(n_jobs=4).fit(X, np.arange(8000) % 2))
    assert peak < X.data.nbytes / 2


def test_unused_columns_take_little_more_than_their_coefficients():
    X, y = clicks(3000)
    X = sp.csr_array((X.data.astype(np.float32), X.indices * 100, X.indptr), (3000, 2**24))
    with patch("sklearn_asvrg._runtime.memory.NEGLIGIBLE_BYTES", np.inf):  # Its probe would count.
        assert peak_bytes(lambda: Model(n_jobs=2).fit(X, y)) < 1.25 * 4 * X.shape[1]


@pytest.mark.parametrize("make", [table, clicks])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_fit_repeats_bit_for_bit(make, n_jobs):
    X, y = make(6000, n_classes=3)
    first, second = (Model(n_jobs=n_jobs).fit(X, y) for _ in range(2))
    np.testing.assert_array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize("make", [table, clicks])
def test_history(make):
    X, y = make()
    model = Model(C=3).fit(X, y)
    history = pd.DataFrame(model.history_)
    assert list(history) == ["stage", "objective", "gradient_norm", "gap", "passes", "seconds"]
    assert len(history) == model.n_iter_
    assert history.passes.is_monotonic_increasing and history.seconds.is_monotonic_increasing
    reached = objective(X, y, 3, model.coef_, model.intercept_)
    assert history.objective.iloc[-1] == pytest.approx(reached, rel=1e-12)


@pytest.mark.parametrize("make", [table, clicks])
def test_running_out_of_iterations_warns_with_the_gap(make):
    with pytest.warns(ConvergenceWarning, match=r"gap may be \d.*max_iter") as caught:
        model = Model(max_iter=1).fit(*make())
    assert model.n_iter_ == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("n_classes", [2, 5])
def test_predictions_are_scikit_learns(n_classes):
    X, y = table(n_classes=n_classes)
    model = Model().fit(X, np.array(list("abcde"))[y])
    stock = model.to_sklearn()
    for ours in (model, pickle.loads(pickle.dumps(model)).sparsify()):
        np.testing.assert_array_equal(ours.predict(X), stock.predict(X))
        for method in ("decision_function", "predict_proba", "predict_log_proba"):
            np.testing.assert_allclose(getattr(ours, method)(X), getattr(stock, method)(X))


def test_log_probabilities_stay_finite_far_from_the_boundary():
    model = Model(tol=1e-12).fit([[-1.0], [1.0]], [0, 1])
    assert model.predict_log_proba([[1e4]])[0, 0] == pytest.approx(-6748.3, abs=0.1)


X, y = table(20)
BAD_INPUT = {
    "NaN": (np.where(X > 1, np.nan, X), y, None),
    "infinity": (sp.csr_array(np.where(X > 1, np.inf, X)), y, None),
    "0 sample": (X[:0], y[:0], None),
    "one class": (X, 0 * y, None),
    "inconsistent numbers": (X, y[1:], None),
    "continuous": (X, X[:, 0], None),
    "Negative": (X, y, X[:, 0]),
    "sample_weight has shape": (X, y, [1, 2]),
    "all zero": (X, y, 0 * y),
    "only one class has any": (X, y, y),
    "out of the range": (sp.csr_array((np.ones(2), [0, 7], [0, 1, 2]), (2, 5)), [0, 1], None),
    "expecting 5 features": (X[:, :2], y, None),
    "needs the classes": (X, y + 1, None),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_is_named_and_changes_nothing(cause):
    model = Model(warm_start=True).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(*BAD_INPUT[cause])
    assert pickle.dumps(model) == before


def test_predict_checks_the_sparse_structure():
    with pytest.raises(ValueError, match="out of the range"):
        Model().fit(X, y).predict(BAD_INPUT["out of the range"][0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, -1, np.nan, "1")],
        ("l1_ratio", 1.5),
        ("tol", -1),
        ("max_iter", 0),
        ("directions", "newton"),
        ("memory", 0),
        ("n_jobs", 0),
        ("class_weight", {0: -1}),
        ("engine", "spark"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Model(**{name: value}).fit(X, y)


def test_a_second_fit_without_a_penalty_does_not_take_its_start_for_a_step():
    X = np.r_[np.repeat([0.01, -0.01], 2000), 0.5, -0.5][:, np.newaxis]
    y = np.r_[np.arange(2000) < 995, np.arange(2000) < 1005, True, False]
    model = Model(C=np.inf, warm_start=True)
    with warnings.catch_warnings(action="error"):
        first = model.fit(X, y).coef_
        np.testing.assert_allclose(model.fit(X, y).coef_, first, rtol=1e-4)


@pytest.mark.parametrize("odd", [lambda j: np.c_[j, j][:, 0], lambda j: j.astype(">i4")])
def test_hashed_columns_may_have_any_array_of_indices(odd):
    X, y = clicks(300, 2**16)
    expected = Model().fit(X, y).coef_
    X.indices = odd(X.indices)
    np.testing.assert_array_equal(Model().fit(X, y).coef_, expected)


def test_wide_rows_that_store_nothing_give_the_odds():
    model = Model().fit(sp.csr_array((60, 2000)), np.arange(60) % 3 == 0)
    assert not model.coef_.any()
    np.testing.assert_allclose(model.intercept_, np.log(1 / 2))
