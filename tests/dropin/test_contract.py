"""What the drop-in classes promise beyond scikit-learn's own tests."""

import inspect
import pickle
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from sklearn_asvrg import dropin
from sklearn_asvrg.dropin import (
    LogisticRegression,
    LogisticRegressionCV,
    MLPClassifier,
    MLPRegressor,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
KINDS = [getattr(dropin, name) for name in dropin.__all__]
every_kind = pytest.mark.parametrize("kind", KINDS)
HAS_ALPHA = "alpha" in LogisticRegression().get_params()


def quick(kind, **parameters):
    small = {"hidden_layer_sizes": (5,), "cv": 2, "random_state": 0}
    if kind.__name__.startswith("Ridge"):  # The direct solver would run.
        small["solver"] = "lsqr"
    small["alphas" if HAS_ALPHA else "Cs"] = 2
    return kind(**{name: small[name] for name in small.keys() & kind().get_params()} | parameters)


def stock(model):
    return model._parent(**model.get_params())


def ours(model, *arguments, **options):
    """Fit, and make sure that the parent did not."""
    assert hasattr(model.fit(*arguments, **options), "history_")
    return model


def rows(n_classes=3):
    """The labels begin at 1, so that they are amounts too."""
    X, y = make_classification(120, 5, n_informative=3, n_classes=n_classes, random_state=0)
    return X, y + 1


def form(value):
    if isinstance(value, dict):
        return {key: form(item) for key, item in value.items()}
    if isinstance(value, list):
        return {form(item) for item in value if isinstance(item, np.ndarray)}
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.kind
    return "number" if isinstance(value, float | int | np.number) else value


def assert_same_attributes(model, reference):
    for name in vars(reference):
        if name.endswith("_"):
            assert form(getattr(model, name)) == form(getattr(reference, name)), name


@every_kind
def test_it_is_the_installed_class_to_other_tools(kind):
    parent = kind._parent
    assert issubclass(kind, parent) and parent.__module__.startswith("sklearn.")
    assert repr(kind()) == repr(parent()) and kind().get_params() == parent().get_params()
    assert make_pipeline(kind()).steps[0][0] == parent.__name__.lower()
    assert list(inspect.signature(kind.fit).parameters) == list(
        inspect.signature(parent.fit).parameters
    )
    assert str(kind().get_metadata_routing()) == str(parent().get_metadata_routing())


@every_kind
def test_scikit_learns_estimator_checks(kind):
    model = quick(kind)
    if "max_fun" in model.get_params():  # Its held-out rows are drawn, so a weight is no repeat.
        model.set_params(hidden_layer_sizes=(20,), max_iter=3)
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    drawn = {f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")}
    assert failed <= (drawn if "max_fun" in model.get_params() else set())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *map(quick, KINDS),
        quick(MLPClassifier, early_stopping=True),
        quick(MLPClassifier, solver="lbfgs"),
        quick(MLPRegressor, solver="lbfgs"),
        quick(LogisticRegressionCV, refit=False, fit_intercept=False),
        *(
            quick(
                LogisticRegressionCV,
                use_legacy_attributes=legacy,
                l1_ratios=(0.0, 0.5),
                solver="saga",
            )
            for legacy in (True, False)
        ),
    ],
    ids=repr,
)
def test_attributes_have_the_parents_shapes(model, n_classes):
    X, y = rows(n_classes)
    assert_same_attributes(ours(clone(model), X, y + 1), stock(model).fit(X, y + 1))


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"])
@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_the_objective_is_no_higher(solver, load):
    X, y = load(return_X_y=True)
    weights = np.random.default_rng(0).random(len(y))

    def objective(model):
        loss = log_loss(y, model.predict_proba(X), sample_weight=weights, normalize=False)
        return 5 * loss + np.sum(model.coef_**2) / 2

    model = LogisticRegression(solver=solver, **{"alpha": 0.2} if HAS_ALPHA else {"C": 5})
    reference = stock(model).fit(X, y, weights)
    assert objective(ours(model, X, y, weights)) <= objective(reference) * (1 + 1e-9)


L1_SPELLINGS = [{"l1_ratio": 1}, {"l1_ratio": 0.4}]
if "penalty" in LogisticRegression().get_params():
    L1_SPELLINGS += [{"penalty": "l1"}, {"penalty": "elasticnet", "l1_ratio": 0.4}]


@pytest.mark.filterwarnings("ignore:Inconsistent values")
@pytest.mark.parametrize("penalty", L1_SPELLINGS, ids=str)
def test_l1_gives_the_parents_weights(penalty):
    strength = {"alpha": 10} if HAS_ALPHA else {"C": 0.1}
    model = LogisticRegression(solver="saga", tol=1e-8, max_iter=5000, **strength, **penalty)
    reference = stock(model).fit(*rows(2))
    assert_allclose(ours(model, *rows(2)).coef_, reference.coef_, atol=1e-5)
    assert_array_equal(model.coef_ == 0, reference.coef_ == 0)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("scoring", [None, "f1", "neg_log_loss"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3, 2: 1}], ids=str)
def test_the_search_scores_and_chooses_as_the_parent_does(scoring, class_weight, refit):
    X, y = make_classification(200, 6, weights=[0.8], flip_y=0.2, random_state=0)
    weights = np.random.default_rng(0).random(len(y))
    options = {"alphas" if HAS_ALPHA else "Cs": [0.02, 30, 1], "use_legacy_attributes": False}
    model = LogisticRegressionCV(
        scoring=scoring, class_weight=class_weight, refit=refit, tol=1e-8, cv=3, **options
    )
    reference = stock(model).fit(X, y + 1, weights)
    assert_allclose(ours(model, X, y + 1, weights).scores_, reference.scores_, rtol=1e-5)
    assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    for name in ("C_", "Cs_", *(("alpha_", "alphas_") if HAS_ALPHA else ())):
        assert_allclose(getattr(model, name), getattr(reference, name))


def test_groups_are_routed_to_the_splitter():
    (X, y), model = rows(), quick(LogisticRegressionCV, cv=GroupKFold(3), tol=1e-8)
    groups = np.arange(len(y)) % 7
    with config_context(enable_metadata_routing=True):
        reference = stock(model).fit(X, y, groups=groups)
        assert_allclose(ours(model, X, y, groups=groups).coef_, reference.coef_, atol=1e-4)


def test_the_parent_fits_what_we_cannot():
    (X, y), model, weights = rows(2), LogisticRegression(), np.r_[-0.1, np.ones(119)]
    assert_array_equal(model.fit(X, y, weights).coef_, stock(model).fit(X, y, weights).coef_)


@every_kind
def test_it_warns_as_the_parent_does(kind):
    def caught(model):
        with warnings.catch_warnings(record=True, action="always") as record:
            model.fit(*rows())
        return [str(each.message) for each in record if each.category is FutureWarning]

    retiring = {"penalty": "l2", "dual": False}
    model = quick(kind, **{name: retiring[name] for name in retiring.keys() & kind().get_params()})
    assert caught(model) == caught(stock(model))


@every_kind
def test_bad_input_leaves_the_model_as_it_was(kind):
    X, y = rows()
    model = ours(quick(kind), X, y)
    before, malformed = dict(vars(model)), sp.csr_array(X[:, :3])
    malformed.indices[0] = 10**6
    for bad, message in ((np.full((120, 2), np.nan), "NaN"), (malformed, "malformed")):
        with pytest.raises(ValueError, match=message):
            model.fit(bad, y)
        assert vars(model).keys() == before.keys()
        assert all(getattr(model, name) is value for name, value in before.items())


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_a_network_has_the_layers_and_the_penalty_that_it_is_given(kind):
    X, y = rows(2)

    def size(**parameters):
        model = ours(quick(kind, hidden_layer_sizes=(7, 3), **parameters), X, y - 1)
        assert [coef.shape for coef in model.coefs_] == [(5, 7), (7, 3), (3, 1)]
        return sum(np.sum(coef**2) for coef in model.coefs_)

    assert size(alpha=2) < size(alpha=1e-4) / 2
    # So few units end in another minimum for some seeds.
    ratios = [
        size(alpha=0.1, batch_size=12, random_state=seed) / size(alpha=1, random_state=seed)
        for seed in range(5)
    ]
    assert np.median(ratios) == pytest.approx(1, rel=0.15)


def test_a_default_network_learns_four_rows():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(ours(MLPClassifier(random_state=0), X, y).predict(X), y)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_parent_trains_on_from_our_network(kind):
    X, y = rows()
    model = ours(quick(kind), X, y)
    parent = model.to_sklearn().partial_fit(X, y)
    assert type(parent) is kind._parent
    assert parent.score(X, y) == pytest.approx(model.score(X, y), abs=0.05)
    assert not np.array_equal(parent.coefs_[0], model.coefs_[0])


@every_kind
def test_a_pickle_predicts_and_names_scikit_learns_version(kind):
    X, y = rows()
    model = ours(quick(kind), X, y)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    opened = pickle.loads(pickle.dumps(model))
    assert_array_equal(getattr(opened, method)(X), getattr(model, method)(X))
    with mock.patch.object(sklearn, "__version__", "1.0"):
        old = pickle.dumps(model)
    with pytest.warns(InconsistentVersionWarning, match="1.0"):
        pickle.loads(old)


@every_kind
def test_the_manual_accounts_for_every_parameter(kind):
    page = (Path(__file__).parents[2] / "doc" / "migrating.md").read_text("utf-8")
    section = page.split("## Our own classes")[0]
    assert not [name for name in kind().get_params() if f"`{name}`" not in section]
