"""The installed scikit-learn's own tests, with the drop-in classes in place of its own."""

import re
import warnings
from importlib import import_module
from inspect import getsource
from unittest import mock

import pytest

from sklearn_asvrg import dropin

# scikit-learn's suite does not make errors of these, as ours does.
LENIENT = ["ignore::sklearn.exceptions.ConvergenceWarning", "ignore::RuntimeWarning"]
FIXTURES = "ols_ridge_dataset", "glm_dataset", "regression_data"


def stock_tests(package, module, skipped, about="", folder="tests"):
    """Return those of a module's tests whose source matches `about`, with its fixtures.

    `skipped` maps each reason to patterns of tests' names.
    """
    parent = import_module(f"sklearn.{package}")
    classes = {name: getattr(dropin, name) for name in dropin.__all__ if hasattr(parent, name)}
    unknown_marks = warnings.catch_warnings(action="ignore", category=pytest.PytestWarning)
    with mock.patch.multiple(parent, **classes), unknown_marks:
        names = vars(import_module(f"sklearn.{package}.{folder}.{module}"))
    assert all(names.get(name, kind) is kind for name, kind in classes.items())
    tests = {
        name: test
        for name, test in names.items()
        if name.startswith("test_") and callable(test) and re.search(about, getsource(test))
    }
    fixtures = {name: value for name, value in names.items() if name in FIXTURES}

    @pytest.fixture(autouse=True)
    def skip_internals(request):
        for reason, patterns in skipped.items():
            if any(re.match(rf"test_{each}(\b|$)", request.node.name) for each in patterns):
                pytest.skip(reason)
        with mock.patch.multiple(parent, **classes):  # Some tests look a class up as they run.
            yield

    @pytest.fixture
    def global_random_seed():
        return 42  # scikit-learn's default

    return (
        tests
        | fixtures
        | {
            "pytestmark": pytest.mark.filterwarnings(*LENIENT, "ignore::FutureWarning"),
            "skip_internals": skip_internals,
            "global_random_seed": global_random_seed,
        }
    )
