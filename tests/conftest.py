import pytest
from hypothesis import HealthCheck, settings

# The same examples on every run. `--hypothesis-profile=search` looks for new ones, for minutes.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("search", max_examples=500, **common)
settings.register_profile("quick", max_examples=40, derandomize=True, **common)
settings.load_profile("quick")

# Long sweeps. `make test` leaves them to `make test-exhaustive`, and plain `pytest` runs both.
EXHAUSTIVE = (
    "dropin/test_stock_*.py",
    "dropin/test_logistic_stopping.py",
    "engines/test_certificate.py",
    "engines/test_columns.py",
    "engines/test_dask_*.py",
    "engines/test_examples.py",
    "engines/test_network_commdir.py",
    "engines/test_parameter_server.py",
    "engines/test_search.py",
    "benchmarks/test_papers.py",
    "benchmarks/test_races.py",
    "linear_model/test_scale.py",
    "neural_network/test_overfitting.py",
)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.match, EXHAUSTIVE)):
            item.add_marker(pytest.mark.exhaustive)
