"""A network's passes and steps against NumPy, over shapes that end inside tiles and blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_reference import ACTIVATIONS, OUTPUTS, loss_and_gradient, make_problem, spread
from numpy.testing import assert_allclose
from strategies import float_types, generators, sizes, sparse_layouts, store, thread_counts

from sklearn_asvrg._data.sparse import without_repeats
from sklearn_asvrg._kernels.matrix.rows import Rows
from sklearn_asvrg._objectives.protocols import StepRule
from sklearn_asvrg._solvers.svrg.preconditioner import no_bases


@st.composite
def problems(draw):
    output, sparse, dtype = draw(st.sampled_from(OUTPUTS)), draw(st.booleans()), draw(float_types)
    widths = *draw(st.lists(sizes(70), max_size=2)), draw(sizes(17))
    problem = make_problem(
        draw(st.sampled_from(list(ACTIVATIONS))), output, widths, sparse=sparse, dtype=dtype,
        n_rows=1 + draw(sizes(200)), n_columns=draw(sizes(300)),
    )  # fmt: skip
    layout = draw(sparse_layouts if sparse else st.sampled_from(["C", "F", "strided"]))
    X = store(problem.X.astype(dtype), layout, draw(generators))
    problem.objective.features = problem.columns.features(Rows(without_repeats(X)))
    problem.objective.n_threads = draw(thread_counts)
    problem.parameters /= 4  # Wide layers would overflow an exponential output.
    problem.tolerance = 3000 * np.finfo(dtype).eps
    return problem


def rule_of(layout, update, snapshot=None, full=None, strength=0):
    penalties = np.full(sum(n for n, _ in layout.shapes), strength, layout.dtype)
    penalties[len(penalties) - layout.n_rare :] = 0  # The rare columns' hold on average only.
    return StepRule(penalties, no_bases(layout), np.inf, update, snapshot, full)


@given(problems())
def test_loss_and_gradient(problem):
    loss, gradient = loss_and_gradient(problem, problem.parameters)
    answer = problem.objective.loss_and_gradient(problem.parameters)
    assert_allclose(answer.gradient, gradient, atol=problem.tolerance * (1 + abs(gradient).max()))
    assert_allclose(answer.loss, loss, problem.tolerance, problem.tolerance)


def test_repeated_entries_are_clipped_as_their_sum():
    problem = make_problem("identity", widths=(6,), sparse=True, n_rows=145, n_columns=144)
    X = store(problem.X, "messy", np.random.default_rng(0))
    problem.objective.features = problem.columns.features(Rows(without_repeats(X)))
    gradient = problem.objective.loss_and_gradient(problem.parameters).gradient
    assert_allclose(gradient, loss_and_gradient(problem, problem.parameters)[1], atol=1e-12)


@given(
    problems(), sizes(100), st.sampled_from(["wild", "atom", "ordered"]), st.booleans(), generators
)
def test_steps_add_up_to_their_batches_gradients(problem, size, mode, svrg, rng):
    objective, layout, snapshot = problem.objective, problem.layout, problem.parameters
    objective.n_threads = 1 if mode == "wild" else objective.n_threads
    objective.loss_and_gradient(snapshot)
    x, batches = 1.5 * snapshot, rng.integers(len(problem.weights), size=(4, size))
    correction = (snapshot, np.zeros_like(x)) if svrg else (None, None)
    rule = rule_of(layout, mode, *correction, strength=0.1)
    objective.step(x, update := np.zeros_like(x), batches, np.full(4, -0.25), rule)
    at_x, at_snapshot = (loss_and_gradient(problem, p, batches.ravel())[1] for p in (x, snapshot))
    expected = at_x - svrg * at_snapshot + spread(layout, rule.penalties) * x
    assert_allclose(update, expected, atol=problem.tolerance * (1 + abs(at_x).max()))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("update", ["atom", "ordered"])
def test_no_update_is_lost(update, sparse):
    """Steps that read fixed parameters commute, so threads must give the sum that one gives."""
    problem = make_problem(widths=(64, 3), sparse=sparse, n_columns=100)
    objective, x, rule = problem.objective, problem.parameters, rule_of(problem.layout, update)
    batches, sums = objective.draw_batches(8000, 1), np.zeros((2, len(x)))
    for objective.n_threads, total in zip([1, 4], sums, strict=True):
        objective.step(x, total, batches, np.ones(len(batches)), rule)
    assert_allclose(*sums, atol=1e-8)


@pytest.mark.parametrize("update", ["wild", "atom"])
def test_threads_keep_reading_the_shared_weights(update):
    """Full batches reach a stationary point, unless a thread steps on from an old copy."""
    problem = make_problem()
    objective, x, n_steps = problem.objective, problem.parameters.copy(), 4000
    rule, rows = rule_of(problem.layout, update, strength=1.0), np.arange(len(problem.weights))
    objective.n_threads = 2
    objective.step(x, x, np.tile(rows, (n_steps, 1)), np.full(n_steps, 0.05), rule)
    gradient = loss_and_gradient(problem, x, rows)[1] + spread(problem.layout, rule.penalties) * x
    assert_allclose(gradient, 0, atol=1e-6)


@pytest.mark.parametrize("sparse", [False, True])
def test_ordered_threads_read_at_the_start_of_each_round(sparse):
    problem = make_problem(sparse=sparse, n_columns=100)
    objective, rule = problem.objective, rule_of(problem.layout, "ordered")
    batches, rates = objective.draw_batches(20, 8), np.full(20, 0.3)
    serial, threaded = problem.parameters.copy(), problem.parameters.copy()
    for start in range(0, 20, 3):
        objective.step(serial.copy(), serial, batches[start:][:3], rates[start:][:3], rule)
    objective.n_threads = 3
    objective.step(threaded, threaded, batches, rates, rule)
    assert_allclose(threaded, serial, atol=1e-13)
