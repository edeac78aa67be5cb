from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "doc" / "migrating.md"


def test_every_parameter_that_we_lack_is_in_the_table(estimator, task):
    stock = estimator.fit(*task).to_sklearn()
    lacking = stock.get_params().keys() - estimator.get_params().keys()
    assert lacking & {"solver", "dual"}
    page = PAGE.read_text("utf-8")
    searched = {"C"} if "Cs" in estimator.get_params() else set()
    assert not [name for name in lacking - searched if f"`{name}=" not in page]


def test_scikit_learns_names_point_to_the_drop_in_classes():
    with pytest.raises(ImportError, match=r"from sklearn_asvrg\.dropin import LogisticRegression"):
        from sklearn_asvrg import LogisticRegression  # noqa: F401
    with pytest.raises(ImportError, match="cannot import name 'Forest'"):
        from sklearn_asvrg import Forest  # noqa: F401
