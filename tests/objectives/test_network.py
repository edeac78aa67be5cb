import numpy as np
import pytest
from every_estimator import threaded
from network_reference import ACTIVATIONS, OUTPUTS, forward, loss_and_gradient, make_problem
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import softmax

from sklearn_asvrg._data.sampling import Urn, draw
from sklearn_asvrg._objectives.network import curvature as network_curvature
from sklearn_asvrg._objectives.network import loss as network


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_loss_and_gradient_match_numpy(activation, output, sparse, dtype, tolerance):
    problem = make_problem(activation, output, sparse=sparse, dtype=dtype)
    assert bool(problem.layout.n_rare) == sparse
    loss, gradient = loss_and_gradient(problem, problem.parameters)
    answer = problem.objective.loss_and_gradient(problem.parameters)
    assert_allclose(answer.gradient, gradient, atol=tolerance)
    assert_allclose([answer.loss, problem.objective.loss(problem.parameters)], loss, tolerance)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("widths", [(3,), (1, 2), (4, 3, 2)])
def test_gradient_matches_finite_differences(output, widths):
    problem = make_problem("tanh", output, widths, sparse=True)
    numeric = approx_fprime(problem.parameters, problem.objective.loss, 1e-7)
    assert_allclose(
        problem.objective.loss_and_gradient(problem.parameters).gradient, numeric, atol=1e-5
    )


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
@threaded
def test_threads_and_short_calls_change_nothing(monkeypatch, cache_bytes):
    monkeypatch.setattr("sklearn_asvrg._runtime.work.WORK_PER_CALL", 1e6)
    monkeypatch.setattr(network, "CACHE_BYTES", cache_bytes)
    problem = make_problem(widths=(40, 3), sparse=True, n_jobs=3, n_rows=900, n_columns=600)
    assert problem.objective.n_threads == 3
    answer = problem.objective.loss_and_gradient(problem.parameters)
    assert_allclose(answer.gradient, loss_and_gradient(problem, problem.parameters)[1], atol=1e-12)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_curvature_is_the_preconditioned_gauss_newton_eigenvalue(monkeypatch, activation):
    problem, rows = make_problem(activation, sparse=True), np.arange(60)
    monkeypatch.setattr(network_curvature, "POWER_ITERATIONS", 200)
    monkeypatch.setattr(problem.objective.urn, "draw", lambda _: rows)
    layout, x = problem.layout, problem.parameters
    bases = [np.full((n, 1), 0.9 / n**0.5) for n, _ in layout.shapes[:-1]]
    P = np.eye(layout.size)
    for basis, places in zip(bases, layout.split(np.arange(layout.size)), strict=False):
        P[np.ix_(places.ravel(), places.ravel())] -= np.kron(basis @ basis.T, np.eye(len(places.T)))

    def outputs(parameters):
        return forward(layout, parameters, problem.inputs[rows])[2]

    J = approx_fprime(x, lambda x: outputs(x).ravel(), 1e-7).reshape(len(rows), 3, -1)
    p = softmax(outputs(x), axis=1)
    G = sum(j.T @ (np.diag(q) - np.outer(q, q)) @ j for j, q in zip(J, p, strict=True)) / len(rows)
    top = np.linalg.eigvals(P @ G).real.max()
    assert problem.objective.curvature(x, bases, len(rows)) == pytest.approx(top, rel=1e-3)


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([0.1, 0.0, 0.55, 0.35])
    drawn = draw(weights, 1001, np.random.default_rng(0))
    assert len(drawn) == 1001
    assert np.abs(np.bincount(drawn) - 1001 * weights).max() < 1
    assert (np.diff(drawn) < 0).any()


@pytest.mark.parametrize("weights", [np.ones(50), np.arange(50.0) % 3])
def test_each_pass_gives_every_row_its_turns_in_another_order(weights):
    passes = Urn(weights, np.random.default_rng(0)).draw(int(weights.sum()), 3).reshape(3, -1)
    for drawn in passes:
        assert np.bincount(drawn, minlength=50).tolist() == weights.tolist()
    assert (passes[0] != passes[1]).any()
