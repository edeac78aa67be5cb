import time

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from split_problems import CASES, AtIteration, Case, kill_a_host, lazy, make_rows

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG, MLPRegressorASVRG
from sklearn_asvrg._engines.dask.blocks import Table
from sklearn_asvrg._engines.dask.sharded import OnWorkers
from sklearn_asvrg._engines.dask.workers import dask_workers

X, y = make_rows()
PLAIN = Case(X, y)


def scatter(client, rows, parts):
    """Put each part on a worker of its own, as two blocks that cannot be recomputed."""
    blocks = []
    for worker, part in zip(sorted(client.nthreads()), parts, strict=False):
        for half in np.array_split(np.arange(rows.shape[0])[part], 2):
            [future] = client.scatter([rows[half]], workers=[worker], hash=False)
            blocks.append(da.from_delayed(future, (np.nan, rows.shape[1]), meta=rows[:0]))
    return da.concatenate(blocks)


def remains(client):
    tasks = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))
    held = client.run(lambda dask_worker: {*dask_worker.data, *dask_worker.state.actors})
    return tasks.union(*held.values())


def assert_only_remains(client, expected):
    deadline = time.monotonic() + 10
    while remains(client) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert remains(client) == expected


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_the_optimum_of_all_rows(client, size, name):
    case = CASES[name]
    rows = scatter(client, case.X, case.parts(size))
    fitted = LogisticRegressionCommDir(**case.parameters).fit(rows, lazy(case.y, 250), case.weights)
    assert abs(case.gap(fitted)) <= fitted.tol
    assert fitted.coef_.dtype == case.X.dtype
    np.testing.assert_array_equal(fitted.classes_, np.unique(case.y), strict=True)


def test_rows_stay_on_their_workers_and_nothing_else_does(client):
    rows = lazy(X, 100).map_blocks(np.copy).persist()
    client.gather(client.futures_of(rows))
    assert_only_remains(client, before := remains(client))
    holders, seen = client.who_has(rows), {}

    def look():
        seen["holders"] = client.who_has(rows)
        seen["actors"] = client.run(lambda dask_worker: len(dask_worker.state.actors))

    fitted = LogisticRegressionCommDir().set_callbacks(AtIteration(1, look)).fit(rows, y)
    assert PLAIN.gap(fitted) <= 1e-6
    assert seen["holders"] == holders
    assert {worker for worker, n in seen["actors"].items() if n} == {w for [w] in holders.values()}
    assert_only_remains(client, before)


def test_a_frame_with_filtered_rows_and_string_labels(client):
    table = pd.DataFrame(X, columns=list("abcdefgh")).assign(label=np.array(["no", "yes"])[y])
    frame = dd.from_pandas(table.assign(number=table.index, weight=1.0 + y), npartitions=5)
    frame = frame[frame.number >= 150]  # The first partition is now empty.
    rows = frame[list("abcdefgh")]
    fitted = LogisticRegressionCommDir().fit(rows, frame.label, frame.weight)
    kept = table[150:]
    assert Case(X[150:], kept.label.to_numpy(), 1.0 + y[150:]).gap(fitted) <= 1e-6
    assert list(fitted.feature_names_in_) == list("abcdefgh")
    local = kept[list("abcdefgh")]
    np.testing.assert_array_equal(fitted.predict(rows).compute(), fitted.predict(local))
    assert fitted.score(rows, frame.label) == pytest.approx(fitted.score(local, kept.label))


def test_a_fit_outlasts_stalls_of_the_clients_loop(client, monkeypatch):
    """Dask's own timeouts then race with its loop, so no wait may use one."""
    timeouts, sync = [], distributed.utils.sync

    def watched_sync(*arguments, callback_timeout=None, **options):
        timeouts.append(callback_timeout)
        client.loop.add_callback(time.sleep, 0.01)
        return sync(*arguments, callback_timeout=callback_timeout, **options)

    for module in (distributed.utils, distributed.actor):
        monkeypatch.setattr(module, "sync", watched_sync)
    monkeypatch.setattr("sklearn_asvrg._engines.dask.workers.PATIENCE_SECONDS", 0.002)
    assert PLAIN.gap(LogisticRegressionCommDir().fit(lazy(X, 250), y)) <= 1e-6
    assert set(timeouts) == {None}


def test_chunked_columns(client):
    fitted = LogisticRegressionCommDir().fit(da.from_array(X, chunks=(250, 3)), lazy(y, 70))
    assert PLAIN.gap(fitted) <= 1e-6


def test_blocks_that_a_filter_has_shortened_or_emptied(client):
    kept = (X[:, 0] > -1) & (np.arange(len(y)) >= 200)
    rows, labels = (
        da.blockwise(
            np.compress, axes, lazy(kept, 200), "i", lazy(a, 200), axes, axis=0, meta=a[:0]
        )
        for a, axes in [(X, "ij"), (y, "i")]
    )
    assert rows.shape == X.shape  # Dask's sizes are wrong.
    assert Case(X[kept], y[kept]).gap(LogisticRegressionCommDir().fit(rows, labels)) <= 1e-6


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_blocks_are_fitted_without_a_copy(client, container, n_classes):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(9000, 200))
    labels = (values[:, :n_classes] + rng.gumbel(size=(9000, n_classes))).argmax(axis=1)
    blocks = [container(block) for block in np.split(values, [2000, 6000])]
    futures = client.scatter(blocks, workers=min(client.nthreads()))
    parts = zip(futures, blocks, strict=True)
    rows = da.concatenate([da.from_delayed(part, b.shape, meta=b[:0]) for part, b in parts])

    def in_place(dask_worker):
        def stored(blocks):
            return [block.data if sp.issparse(block) else block for block in blocks]

        return [
            any(np.shares_memory(own, block) for block in stored(dask_worker.data.values()))
            for actor in dask_worker.state.actors.values()
            for own in stored([v for v in actor.values.values() if hasattr(v, "y")][-1].blocks)
        ]

    seen = {}
    look = AtIteration(1, lambda: seen.update(client.run(in_place)))
    fitted = LogisticRegressionCommDir().set_callbacks(look)
    fitted.fit(rows, da.from_array(labels, rows.chunks[:1]))
    assert seen[min(seen)] == [True] * 3
    assert Case(values, labels).gap(fitted) <= 1e-6


FAULTS = {
    "On the Dask worker .* contains NaN": (lazy(np.where(X > 4, np.nan, X), 200), y),
    "y has 599 rows, but X has 600": (lazy(X, 200), lazy(y[1:], 200)),
    "inconsistent numbers": (lazy(X, 200), lazy(y, 200).map_blocks(np.diff)),
    "requires y to be passed": (lazy(X, 200), None),
    "at least 2 classes": (lazy(X, 200), 0 * y),
    "X has no rows": (lazy(X[:0], 200), y[:0]),
    "could not convert": (lazy(X, 200).map_blocks(lambda _: float("?"), meta=X[:0]), y),
    "invalid literal": (lazy(X, 200), lazy(y, 200).map_blocks(lambda _: int("?"), meta=y[:0])),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_failed_fit_names_the_cause_and_leaves_nothing(client, message):
    estimator = LogisticRegressionCommDir()
    with pytest.raises(ValueError, match=message) as caught:
        estimator.fit(*FAULTS[message])
    assert_only_remains(client, set())
    assert caught.value.__traceback__  # It still refers to all that the fit made.
    assert not hasattr(estimator, "n_features_in_")


@pytest.mark.parametrize("direct", [False, True])
def test_a_killed_workers_rows_are_recomputed(client, direct, monkeypatch):
    if direct:  # Each worker has its own columns, too.
        monkeypatch.setattr("sklearn_asvrg._solvers.linear.route.MIN_SHARDED_WEIGHTS", 0)
    client.direct_to_workers = direct
    case = CASES["sparse, an empty shard"]
    estimator = LogisticRegressionCommDir().set_callbacks(
        AtIteration(3, lambda: kill_a_host(client))
    )
    before = set(client.nthreads())
    estimator.fit(lazy(case.X, 100), lazy(case.y, 250), lazy(case.weights, 600))
    assert before - set(client.nthreads())
    assert abs(case.gap(estimator)) <= 1e-6
    assert (np.diff(estimator.history_["objective"]) <= 1e-9).all()  # It did not start afresh.
    client.wait_for_workers(4, timeout=120)
    assert_only_remains(client, set())


def test_rows_that_cannot_be_recomputed_are_an_error(client):
    estimator = LogisticRegressionCommDir().set_callbacks(
        AtIteration(1, lambda: kill_a_host(client))
    )
    with pytest.raises(RuntimeError, match="cannot be recomputed"):
        estimator.fit(scatter(client, X, PLAIN.parts(2)), y)
    assert not hasattr(estimator, "coef_")
    client.wait_for_workers(4, timeout=120)
    assert not [key for key in remains(client) if "shard" in str(key)]


def test_a_fit_holds_its_cluster_until_it_ends(client):
    def idle(dask_scheduler):
        dask_scheduler.check_idle()  # The first call only notes that tasks have moved.
        return dask_scheduler.check_idle(), set(dask_scheduler.workers_to_close(target=0))

    def await_state(is_idle, spare):
        deadline = time.monotonic() + 10
        while True:
            since, closable = client.run_on_scheduler(idle)
            if (since is not None, closable) == (is_idle, spare):
                return
            assert time.monotonic() < deadline
            time.sleep(0.02)

    workers = sorted(client.nthreads())

    def look():
        await_state(False, set(workers[2:]))
        assert client.submit(abs, -1, workers=workers[:1]).result(10) == 1  # Its thread is free.

    estimator = LogisticRegressionCommDir().set_callbacks(callback := AtIteration(1, look))
    estimator.fit(scatter(client, X, PLAIN.parts(2)), y)
    assert callback.left <= 0
    await_state(True, set(workers))


def test_a_workers_lack_of_memory_is_a_memory_error(client):
    with (
        dask_workers(lambda *_: None, Table(lazy(X, 600), y, None)) as workers,
        pytest.raises(MemoryError, match=r"On the Dask worker .* allocate"),
    ):
        OnWorkers(workers).gather(lambda _: np.empty(2**60, np.uint8))


def never(block):
    raise AssertionError("A block was computed.")


UNTOUCHABLE = lazy(X, 200).map_blocks(never, meta=X[:0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LogisticRegressionCommDir().fit(UNTOUCHABLE, y), "needs a dask.distributed"),
        (lambda: LogisticRegressionCommDir().fit(X, UNTOUCHABLE[:, 0]), "y is a Dask"),
        (lambda: LogisticRegressionCommDir().fit(X, y, UNTOUCHABLE[:, 0]), "weight is a Dask"),
        (lambda: LogisticRegressionCommDir().fit(X, y).score(X, UNTOUCHABLE[:, 0]), "is a Dask"),
        (lambda: LogisticRegressionCommDir().fit(X[:, 1:], y).predict(UNTOUCHABLE), "8 features"),
        (lambda: MLPClassifierASVRG().fit(UNTOUCHABLE, y), "X is a Dask"),
        (lambda: MLPRegressorASVRG().partial_fit(UNTOUCHABLE, y), "X is a Dask"),
    ],
)
def test_what_is_not_offered_is_refused_before_any_block_is_computed(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("estimator", [LogisticRegressionCommDir(), MLPClassifierASVRG(8)])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_predictions_are_lazy_and_equal_the_local_ones(estimator, n_classes, container):
    rows, labels = make_rows(n_classes)
    rows, labels = container(rows), np.array(["a", "bb", "ccc"])[labels]
    estimator.set_params(random_state=0).fit(rows, labels)
    for name in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        method = getattr(estimator, name)
        assert method(UNTOUCHABLE).shape == method(rows).shape
        answer = method(da.from_array(rows, chunks=((250, 0, 350), 8), asarray=False))
        assert answer.dtype == method(rows).dtype
        if name == "predict":
            np.testing.assert_array_equal(answer.compute(), method(rows))
        else:
            np.testing.assert_allclose(answer.compute(), method(rows), atol=1e-12)
    weights = np.arange(600.0) * (np.arange(600) >= 250)
    score = estimator.score(lazy(rows, 250), lazy(labels, 70), weights)
    assert score == pytest.approx(estimator.score(rows, labels, weights))


def test_a_lazy_prediction_is_of_the_model_as_it_was():
    estimator = LogisticRegressionCommDir().fit(X, y)
    expected, answer = estimator.predict(X), estimator.predict(lazy(X, 200))
    flipped = estimator.fit(X, 1 - y).predict(lazy(X, 200))
    np.testing.assert_array_equal(dask.compute(answer, flipped), [expected, 1 - expected])


@pytest.mark.parametrize("targets", [X[:, 0] + 1e6, X[:, :2] ** 2])
def test_a_regressors_score(targets):
    estimator, weights = MLPRegressorASVRG(4, tol=0.1, random_state=0).fit(X, targets), 1.0 + y
    score = estimator.score(lazy(X, 250), lazy(targets, 70), lazy(weights, 600))
    assert score == pytest.approx(estimator.score(X, targets, weights))
