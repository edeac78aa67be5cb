"""`Sharded` values on Dask's workers."""

import numpy as np
import pytest
from split_problems import kill_a_host, lazy

from sklearn_asvrg._engines.dask.blocks import Table
from sklearn_asvrg._engines.dask.sharded import OnWorkers
from sklearn_asvrg._engines.dask.workers import dask_workers

X = np.arange(80.0).reshape(40, 2)


@pytest.fixture
def rows(client):
    def stack(blocks, number, cores):
        return np.vstack([block[0] for block in blocks])

    with dask_workers(stack, Table(lazy(X, 10), X[:, 0], None)) as workers:
        yield OnWorkers(workers)


def values_held(client):
    def count(dask_worker):
        return [len(actor.values) for actor in dask_worker.state.actors.values()]

    return {n for counts in client.run(count).values() for n in counts}


def test_a_dropped_value_is_freed_on_the_workers(client, rows):
    doubled = rows.map(np.multiply, 2)
    shifted = doubled.map(np.add, 1)
    del doubled  # A rebuilt shard would need it for `shifted`.
    assert sum(shifted.gather(np.sum)) == (2 * X + 1).sum()
    assert values_held(client) == {3}
    del shifted
    assert sum(rows.gather(np.sum)) == X.sum()
    assert values_held(client) == {1}


def test_a_rebuilt_shard_repeats_the_maps_that_are_in_use(client, rows):
    shifted, dropped = rows.map(np.multiply, 2).map(np.add, 1), rows.map(np.negative)
    before = shifted.gather(np.sum)
    del dropped
    kill_a_host(client)
    assert shifted.gather(np.sum) == before
    assert rows.workers.n_losses
    client.wait_for_workers(4, timeout=120)  # One that is still starting cannot be asked.
    assert values_held(client) == {3}
