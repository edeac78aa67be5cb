import numpy as np
import pytest
from network_reference import loss_and_gradient, make_problem, spread
from numpy.testing import assert_allclose

from sklearn_asvrg import MLPRegressorASVRG
from sklearn_asvrg._objectives.network import loss as network
from sklearn_asvrg._objectives.protocols import StepRule
from sklearn_asvrg._solvers.svrg.preconditioner import RANK, find_bases, no_bases
from sklearn_asvrg._solvers.svrg.schedule import Schedule, make_schedule
from sklearn_asvrg._solvers.svrg.solver import ASVRG
from sklearn_asvrg._solvers.svrg.step_size import Momentum, StepControl


def penalties_of(layout, strength=0.01):
    rows = [np.r_[np.full(n - 1, strength), 0] for n, _ in layout.shapes[:-1]]
    return np.concatenate([*rows, np.full(layout.n_rare, strength)])


def solver_of(problem, **options):
    schedule = dict(
        n_rows=len(problem.weights),
        max_epochs=3, sgd_epochs=0, sgd_steps=9, svrg_steps=9, batch_size=10,
        step_size=0.05, step_decay=0.0, precondition=False, update="wild",
    )  # fmt: skip
    return ASVRG(
        problem.objective, problem.objective.run_epoch, problem.layout,
        penalties_of(problem.layout),
        Schedule(**schedule | options), np.random.default_rng(0),
    )  # fmt: skip


@pytest.mark.parametrize("update", ["wild", "atom", "ordered"])
@pytest.mark.parametrize("cache_bytes", [0, 2**20])
@pytest.mark.parametrize("reduce_variance", [True, False])
def test_one_thread_is_plain_svrg_or_sgd(monkeypatch, update, cache_bytes, reduce_variance):
    monkeypatch.setattr(network, "CACHE_BYTES", cache_bytes)
    problem, twin = make_problem(), make_problem()
    solver = solver_of(
        problem, update=update, sgd_epochs=0 if reduce_variance else 3, step_decay=0.5
    )
    x, penalty = problem.parameters.copy(), spread(problem.layout, solver.penalties)
    for number, epoch in enumerate(solver.epochs(problem.parameters)):
        snapshot, full = x.copy(), loss_and_gradient(problem, x)[1]
        for batch in twin.objective.draw_batches(9, 10):
            v = loss_and_gradient(problem, x, batch)[1] + penalty * x
            if reduce_variance:
                v += full - loss_and_gradient(problem, snapshot, batch)[1]
            x -= 0.05 / (1 + 0.5 * number) * v
        assert_allclose(epoch.kept.parameters, x, atol=1e-13)
        objective = loss_and_gradient(problem, x)[0] + penalty @ x**2 / 2
        assert epoch.kept.objective == pytest.approx(objective, rel=1e-12)


@pytest.mark.parametrize("max_reduction", [np.inf, 1e-3])
def test_a_step_is_preconditioned_and_clipped(max_reduction):
    problem, batch = make_problem(), np.arange(10)
    layout, x = problem.layout, problem.parameters
    bases = find_bases(problem.objective, layout, x, 0, {}, np.random.default_rng(0))
    v = loss_and_gradient(problem, x, batch)[1]
    pairs = zip(bases, layout.split(v), strict=False)
    direction = np.concatenate([(g - B @ B.T @ g).ravel() for B, g in pairs])
    rate = 0.5 * min(1, max_reduction / (0.5 * v @ direction)) ** 0.5
    rule = StepRule(penalties_of(layout, 0.0), bases, max_reduction, "wild", None, None)
    update = np.zeros_like(x)
    problem.objective.step(x, update, batch[None], np.array([0.5]), rule)
    assert_allclose(update, -rate * direction, atol=1e-13)


@pytest.mark.parametrize("mode", ["wild", "atom", "ordered"])
def test_sparse_steps_are_unbiased_and_touch_only_their_columns(mode):
    problem = make_problem(sparse=True, n_columns=40)
    layout, objective, snapshot = problem.layout, problem.objective, problem.parameters
    x, penalties, rate = snapshot + 0.1, penalties_of(layout), 1e-9
    full = objective.loss_and_gradient(snapshot).gradient
    rule = StepRule(penalties, no_bases(layout), np.inf, mode, snapshot, full)
    mean = np.zeros_like(x)
    for row, weight in enumerate(problem.weights):
        update, batches = np.zeros_like(x), np.array([[row]])
        objective.step(x, update, batches, np.array([rate]), rule)
        changed = np.flatnonzero(layout.split(update)[-1].any(axis=1))
        assert changed.tolist() == objective.touched(batches).tolist()
        mean -= weight * update / rate
    gradient = loss_and_gradient(problem, x)[1] + spread(layout, penalties) * x
    assert_allclose(mean, gradient, atol=1e-6)


@pytest.mark.parametrize(("n_calls", "allowed"), [(1, 1.5), (20, 1.05)])
def test_the_preconditioner_levels_the_leading_directions(n_calls, allowed):
    problem = make_problem(n_columns=40, n_rows=1500)
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(5000, 41)) * 0.8 ** np.arange(41) + 0.3 * rng.normal(size=(5000, 41))
    moments = inputs.T @ inputs / len(inputs)
    problem.objective.moments_times = lambda layer, basis: (
        moments[: len(basis), : len(basis)] @ basis
    )
    arguments = problem.objective, problem.layout, problem.parameters, 0, {}, rng
    basis = [find_bases(*arguments) for _ in range(n_calls)][-1][0]
    values = np.linalg.eigvalsh(moments)[::-1]
    top = np.linalg.eigvals(moments - basis @ basis.T @ moments).real.max()
    assert top < allowed * values[RANK] < 0.2 * values[0]


@pytest.mark.parametrize(
    "max_age, measured", [(0, [0, 9, 18, 27, 36, 45, 54, 63]), (27, [0, 9, 18, 18, 36, 36, 36, 63])]
)
def test_short_epochs_share_their_measurements(max_age, measured):
    problem = make_problem()
    solver = solver_of(problem, max_epochs=8, step_size=1e-3, precondition=True, max_age=max_age)
    assert [solver.measured_at for _ in solver.epochs(problem.parameters)] == measured


def test_a_failed_epoch_is_followed_by_a_shorter_step():
    control = StepControl(curvature=8.0)
    control.record(kept=False)
    control.measure(1e-3, weight=1.0, floored=True)  # a sample that misses the curved rows
    assert control.safety / control.curvature == 0.5 / 8


def test_momentum_has_nesterovs_weights_and_restarts():
    momentum, starts = Momentum(), []
    for at, descended in enumerate([True, True, True, False, True, True]):
        momentum.record(np.array([float(at)]), descended)
        starts.append(momentum.start(np.array([at + 1.0]))[0] - (at + 1))
    assert_allclose(starts, [0, 0.28175, 0.43404, 0, 0, 0.28175], atol=1e-5)


def test_new_penalties_count_from_the_next_epoch_on():
    solver = solver_of(problem := make_problem(), precondition=True)
    epochs = solver.epochs(problem.parameters)
    next(epochs)
    solver.penalties = 100 * solver.penalties
    epoch = next(epochs)
    assert epoch.decrease > 0
    x = epoch.kept.parameters
    penalty = spread(problem.layout, solver.penalties) @ x**2 / 2
    assert epoch.kept.objective == pytest.approx(loss_and_gradient(problem, x)[0] + penalty)


def test_an_epoch_that_raises_the_objective_is_rolled_back():
    solver = solver_of(problem := make_problem(), step_size=1e3, precondition=True, max_epochs=25)
    epochs = list(solver.epochs(problem.parameters))
    objectives = [epoch.kept.objective for epoch in epochs]
    assert any(epoch.decrease < 0 for epoch in epochs)
    assert (np.diff(objectives) <= 0).all()
    assert objectives[-1] < objectives[0]


def test_the_published_algorithm_names_a_step_that_diverges():
    problem = make_problem("identity", "identity")
    with pytest.raises(ValueError, match="step_size"):
        list(solver_of(problem, step_size=1e3).epochs(problem.parameters))


@pytest.mark.parametrize(
    ("settings", "update"),
    [
        ({"preconditioner": None, "step_size": 0.1}, "wild"),
        ({"preconditioner": None, "step_size": 0.1, "variance_reduction": False}, "wild"),
        ({"preconditioner": None, "step_size": 0.1, "update": "ordered"}, "ordered"),
        ({"preconditioner": None}, "ordered"),
        ({"step_size": 0.1}, "ordered"),
    ],
)
def test_a_seed_leaves_the_published_algorithm_asynchronous(settings, update):
    estimator = MLPRegressorASVRG(random_state=0, **settings)
    assert make_schedule(estimator, 1000, 2, warm=False).update == update
