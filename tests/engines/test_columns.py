"""Models that are sharded by column. The tests lower the width at which that begins."""

from functools import partial
from unittest.mock import Mock, patch

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import draw, shortfall
from mpi_ranks import SmallCounts
from numpy.testing import assert_allclose, assert_array_equal
from split_problems import CASES, AtIteration, Case, KeepsModels, lazy, make_rows

from sklearn_asvrg import (
    LogisticRegressionASVRG,
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
)
from sklearn_asvrg._engines.dask.actor import Message
from sklearn_asvrg._engines.dask.workers import DaskWorkers
from sklearn_asvrg._runtime.columns import HeldCounts

at_any_width = partial(patch, "sklearn_asvrg._solvers.linear.route.MIN_SHARDED_WEIGHTS", 0)
WIDE = Case(*make_rows(sparse=True))


def fit_sharded(job, model, case):
    """Return the model, which all ranks must agree on."""
    shards = [case.rows(part) for part in case.parts(job.size)]

    def fit(rank):
        with at_any_width():
            return model.set_params(engine="mpi").fit(*shards[rank])

    first, *others = job.run(fit)
    for other in others:
        assert_array_equal(other.coef_, first.coef_)
        assert_array_equal(other.intercept_, first.intercept_)
    return first


def test_operations_over_all_columns_match_those_on_one_array(ranks):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(4, 2, 301, 3))
    holds = rng.random((4, 301)) < [[0.5], [0], [0.1], [0.3]]
    holds[:, -1] = True
    point, listed = rng.normal(size=(301, 3)), np.append(np.flatnonzero(holds[0])[:-1:7], -1)

    def job(rank):
        from sklearn_asvrg._engines.mpi import world
        from sklearn_asvrg._engines.mpi.ownership import OwnedColumns

        counts = HeldCounts(np.flatnonzero(holds[rank, :-1]), np.ones(holds[rank].sum()), 300)
        columns = OwnedColumns(world(), Mock(held_counts=lambda: counts))
        rows, own = np.append(columns.held.kept, -1), columns.part(point).reshape(-1, 3)
        held = holds[rank, rows]
        assert holds[rank, columns.kept].all()
        assert_array_equal(columns.spread(own)[held], point[rows][held])
        sums = columns.collect((terms[rank] * holds[rank, :, np.newaxis]).take(rows, axis=1))
        return (
            [columns.whole(vector).reshape(-1, 3) for vector in sums],
            columns.take(own, listed),
            columns.where(own[:-1, 0] > 0),
            columns.largest(own[:-1, 1], 20),
            columns.sum(columns.counted(own.ravel()).sum()),
        )

    used = holds.any(axis=0)
    for sums, taken, positive, largest, total in ranks(4).run(job):
        assert_allclose(sums, np.einsum("rsjk,rj->sjk", terms, holds), atol=1e-14)
        assert_array_equal(taken, point[listed])
        assert_array_equal(positive, np.flatnonzero((used & (point[:, 0] > 0))[:-1]))
        assert_array_equal(largest, np.argsort(-point[:-1, 1] * used[:-1])[:20])
        assert total == pytest.approx(point[used].sum())


@pytest.mark.parametrize("name", ["sparse, an empty shard", "sparse classes, sorted"])
@pytest.mark.parametrize("size", [2, 4])
def test_the_optimum(ranks, size, name):
    assert (
        abs(CASES[name].gap(fit_sharded(ranks(size), LogisticRegressionCommDir(), CASES[name])))
        <= 1e-6
    )


def test_the_papers_iterates_are_those_of_one_process(ranks):
    local = LogisticRegressionCommDir(directions="bfgs").fit(WIDE.X, WIDE.y)
    sharded = fit_sharded(ranks(3), LogisticRegressionCommDir(directions="bfgs"), WIDE)
    for name in ("objective", "gradient_norm"):
        assert_allclose(sharded.history_[name][:6], local.history_[name][:6], rtol=1e-9)


def hard_case(seed):
    problem = draw(seed)
    return problem, Case(sp.csr_array(problem.X), problem.y, problem.weights, split="uneven")


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_the_duality_gap_is_a_bound(ranks, seed):
    problem, case = hard_case(seed)
    model = fit_sharded(ranks(3), LogisticRegressionCommDir(**problem.parameters), case)
    assert shortfall(problem, model) - 1e-9 <= model.dual_gap_ <= model.tol, problem.name


def test_no_penalty(ranks):
    X, y = make_rows(3)
    case = Case(sp.csr_array(X), y, None, {"C": np.inf}, "empty")
    sharded = fit_sharded(ranks(3), LogisticRegressionCommDir(C=np.inf), case)
    assert_allclose(sharded.coef_, LogisticRegressionCommDir(C=np.inf).fit(X, y).coef_, atol=1e-4)


def test_the_other_estimators(ranks):
    assert WIDE.gap(fit_sharded(ranks(2), LogisticRegressionASVRG(update="atom"), WIDE)) <= 1e-6
    search = partial(LogisticRegressionCommDirCV, Cs=[0.1, 1], cv=2, scoring="neg_log_loss")
    shards = [WIDE.rows(part) for part in WIDE.parts(2)]
    plain = ranks(2).run(lambda rank: search(engine="mpi").fit(*shards[rank]))[0]
    assert_allclose(fit_sharded(ranks(2), search(), WIDE).scores_, plain.scores_, rtol=1e-3)


def test_one_ranks_callback_gets_the_whole_model_and_its_error_reaches_all(ranks):
    shards = [WIDE.rows(part) for part in WIDE.parts(3)]

    def job(rank, callback):
        model = LogisticRegressionCommDir(engine="mpi")
        with at_any_width():
            return callback, (model.set_callbacks(callback) if rank == 1 else model).fit(
                *shards[rank]
            )

    callback, model = ranks(3).run(partial(job, callback=KeepsModels()))[1]
    assert_allclose([*map(WIDE.objective, callback.models)], model.history_["objective"])
    for error in ranks(3).attempt(partial(job, callback=AtIteration(2, lambda: 1 / 0))):
        assert "On rank 1: ZeroDivisionError" in str(error)


def apart(n_shards):
    """Rows whose shards have ten columns in common, and 20,000 each to themselves."""
    rng = np.random.default_rng(0)
    own = [sp.random_array((200, 20_000), density=0.01, rng=rng) for _ in range(n_shards)]
    common = rng.normal(size=(200 * n_shards, 10))
    X = sp.hstack([sp.block_diag(own), common], format="csr")
    return Case(sp.csr_array(X), (common[:, 0] > rng.logistic(size=len(common))).astype(int))


def test_columns_that_one_rank_holds_travel_only_at_the_end(ranks):
    case = apart(2)
    shards = [case.rows(part) for part in case.parts(2)]

    def job(rank):
        from sklearn_asvrg._engines.mpi import world

        with patch.object(world(), "comm", meter := SmallCounts(world().comm, np.inf)):
            sent = []
            look = AtIteration(5, lambda: sent.append(meter.sent))
            model = LogisticRegressionCommDir(engine="mpi").set_callbacks(look).fit(*shards[rank])
        return sent[0], model.set_callbacks()

    for sent, model in ranks(2).run(job):
        assert 0 < sent < 8 * 20_000
        assert case.gap(model) <= 1e-6


def test_the_duality_gap_on_dask(client):
    problem, case = hard_case(2)
    with at_any_width():
        model = LogisticRegressionCommDir(**problem.parameters)
        model.fit(lazy(case.X, 70), case.y, case.weights)
    assert shortfall(problem, model) - 1e-9 <= model.dual_gap_ <= model.tol, problem.name


def test_a_dask_worker_gets_and_returns_only_its_columns(client):
    case, longest, ask = apart(4), [0], DaskWorkers._ask
    workers = sorted(client.nthreads())
    parts = zip(workers, case.parts(4), strict=True)
    blocks = [client.scatter([case.X[part]], workers=[worker])[0] for worker, part in parts]
    rows = da.concatenate(
        [da.from_delayed(b, (200, case.X.shape[1]), meta=case.X[:0]) for b in blocks]
    )

    def measured(self, messages):
        answers = ask(self, messages := list(messages))
        for message in (*messages, *map(Message, answers)):
            longest.extend(map(len, message.buffers))
        return answers

    with patch.object(DaskWorkers, "_ask", measured):
        model = LogisticRegressionCommDir(directions="bfgs").fit(rows, case.y)
    assert case.gap(model) <= 1e-6
    assert 8 * 15_000 < max(longest) < 2 * 8 * 20_000  # The columns' moments are two vectors.
