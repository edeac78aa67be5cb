"""A first layer that interpolates between knots, against NumPy's products with every ramp."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from network_reference import loss_and_gradient
from numpy.testing import assert_allclose

from sklearn_asvrg._data.standardisation import MAX_INPUT, ColumnStatistics
from sklearn_asvrg._data.table import BOUND, Table, TableInputs, usual_bounds
from sklearn_asvrg._model.layout import Layout
from sklearn_asvrg._objectives.network.minibatches import MinibatchObjective
from sklearn_asvrg._objectives.network.samples import SampledObjective
from sklearn_asvrg._objectives.protocols import StepRule
from sklearn_asvrg._solvers.columns import column_means
from sklearn_asvrg._solvers.svrg.preconditioner import no_bases

N_ROWS = 230


@pytest.fixture(params=[(3, np.float64, False), (64, np.float32, True), (100, np.float64, True)])
def problem(request):
    """Columns 1, 2 and 4 are encoded, the first and last of them with ramps, and 5 is rare."""
    width, dtype, sparse = request.param
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(N_ROWS, 6)) * (rng.random((N_ROWS, 6)) < [1, 1, 0.5, 1, 0.7, 0.03])
    X[0, 1], X[1, 4] = 1e3, -1e3
    targets, weights = rng.integers(3, size=(N_ROWS, 1)), np.full(N_ROWS, 1 / N_ROWS)
    arguments = sp.csr_array(X) if sparse else X, targets, weights, 2, 0
    means = column_means(MinibatchObjective(*arguments), np.zeros(6), sparse)
    statistics, encoded = ColumnStatistics(np.zeros(6), np.ones(6), means, X.dtype), np.r_[1, 2, 4]
    own = statistics.take(encoded).moments(sparse=False).for_network(0, N_ROWS)
    table = Table.of(encoded, own, np.array([20, 0, 1]), X[2:100, [1, 4]], follows_tails=False)
    others = statistics.moments(sparse).without(encoded).for_network(0, N_ROWS)
    columns = TableInputs(table, usual_bounds(3), others)

    u, (lows, highs, slopes, shifts) = (X[:, encoded] - table.centres) * table.factors, table.ramps
    inputs = np.c_[
        u[:, table.columns].clip(lows, highs) * slopes - shifts,
        u.clip(-BOUND, BOUND),
        (X[:, others.frequent] - others.centres) * others.frequent_factors,
        np.ones(N_ROWS),
        X[:, others.rare] * others.rare_factors,
    ].clip(-MAX_INPUT, MAX_INPUT)
    layout = Layout(len(columns.frequent), len(columns.rare), [width, 3], "tanh", "softmax", dtype)

    def objective(kind):
        (bound := kind(*arguments)).bind(columns, layout)
        return bound

    return SimpleNamespace(
        objective=objective, layout=layout, inputs=inputs, targets=targets, weights=weights,
        parameters=rng.normal(0, 0.3, layout.size).astype(dtype),
    )  # fmt: skip


def test_the_inputs_that_are_read_out(problem):
    inputs = problem.objective(MinibatchObjective).frequent(np.arange(N_ROWS))
    assert_allclose(inputs, problem.inputs[:, : problem.layout.n_frequent + 1], atol=1e-5)


def test_loss_and_gradient_under_both_solvers(problem):
    loss, gradient = loss_and_gradient(problem, problem.parameters)
    span = problem.objective(SampledObjective)
    span.move_to(problem.parameters)
    snapshot = problem.objective(MinibatchObjective).loss_and_gradient(problem.parameters)
    for answer in snapshot, span.gradient():
        assert answer.loss == pytest.approx(loss, 1e-5)
        assert_allclose(answer.gradient, gradient, atol=1e-5)


@pytest.mark.parametrize("update", ["atom", "ordered"])
@pytest.mark.parametrize("cached", [False, True])
def test_variance_reduced_steps(problem, update, cached):
    objective, layout = problem.objective(MinibatchObjective), problem.layout
    snapshot, x = problem.parameters, 1.5 * problem.parameters
    if cached:
        objective.loss_and_gradient(snapshot)
    batches = np.random.default_rng(0).integers(N_ROWS, size=(4, 70))
    penalties = np.zeros(sum(n for n, _ in layout.shapes), layout.dtype)
    rule = StepRule(penalties, no_bases(layout), np.inf, update, snapshot, np.zeros_like(x))
    objective.step(x, total := np.zeros_like(x), batches, np.full(4, -0.25), rule)
    at_x, at_snapshot = (loss_and_gradient(problem, p, batches.ravel())[1] for p in (x, snapshot))
    assert_allclose(total, at_x - at_snapshot, atol=1e-5)
