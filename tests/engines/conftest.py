from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
from distributed import Client, LocalCluster
from mpi_ranks import Ranks


@pytest.fixture(scope="package")
def ranks(tmp_path_factory):
    """`ranks(n)` is a running MPI job of n ranks."""
    launched = {}

    def launch(size):
        if size not in launched or launched[size].process.poll() is not None:
            launched[size] = Ranks(size, tmp_path_factory.mktemp("ranks"))
        return launched[size]

    yield launch
    with ThreadPoolExecutor() as pool:
        list(pool.map(Ranks.close, launched.values()))


@pytest.fixture(scope="package")
def cluster():
    # Some time after a loss, Dask retires the worker of that name if it is absent then. It would
    # take one that a later test has just killed for one that never came back.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=4,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(4, timeout=120)
        yield client
