import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_asvrg import ConvergenceDisplay, LogisticRegressionCommDir, PathDisplay


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("x", ["seconds", "passes"])
def test_the_line_is_the_history(estimator, task, x):
    pipeline = make_pipeline(StandardScaler(), estimator).fit(*task)
    display = ConvergenceDisplay.from_estimator(pipeline, x=x, color="red")
    [line], history = display.lines_, estimator.history_
    known = np.isfinite(history["objective"])
    assert known.any()
    assert_array_equal(line.get_xydata(), np.c_[history[x], history["objective"]][known])
    assert (line.get_color(), display.ax_.get_yscale()) == ("red", "log")
    assert line.get_label().startswith(type(estimator).__name__)


def test_several_fits_share_the_given_axes_and_the_least_objective(blobs):
    models = [LogisticRegressionCommDir(directions=d).fit(*blobs) for d in ("auto", "grad")]
    figure, ax = pyplot.subplots()
    display = ConvergenceDisplay.from_estimators(models, names=["a", "b"], ax=ax, y="excess")
    assert (display.figure_, display.ax_) == (figure, ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    least = min(model.history_["objective"].min() for model in models)
    for model, line in zip(models, display.lines_, strict=True):
        assert_allclose(line.get_ydata()[0], model.history_["objective"][0] / least - 1)
    figure.canvas.draw()


def test_unknown_values_leave_no_holes():
    history = {"gradient_norm": np.array([np.nan, 4, np.nan, 2, 0])}
    display = ConvergenceDisplay([history], ["fit"]).plot(x="iteration", y="gradient_norm")
    assert display.lines_[0].get_xydata().tolist() == [[2, 4], [4, 2]]
    assert display.ax_.get_ylabel() == "Gradient norm"


def test_bad_requests_are_named_and_open_no_figure(blobs):
    model = LogisticRegressionCommDir()
    with pytest.raises(NotFittedError):
        ConvergenceDisplay.from_estimator(model)
    model.fit(*blobs)
    for models, options, message in [
        ([model], {"x": "epochs"}, "x must be one of"),
        ([model], {"y": "stage"}, "y must be one of"),
        ([model], {"names": ["a", "b"]}, "1 fits and 2 names"),
        ([], {}, "at least one fit"),
        ([LogisticRegression().fit(*blobs)], {}, "no history_"),
    ]:
        with pytest.raises(ValueError, match=message):
            ConvergenceDisplay.from_estimators(models, **options)
    assert not pyplot.get_fignums()


def test_without_the_extras_the_package_fits_and_names_the_one_to_install(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "dask", "distributed", "mpi4py", "pandas"]))
from sklearn_asvrg import *
ConvergenceDisplay.from_estimator(LogisticRegressionCommDir().fit([[0], [1]], [0, 1]))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert b"sklearn_asvrg[plot]" in ended.stderr.splitlines()[-1]


def test_a_path_shows_every_weight_of_one_output():
    X, y = load_wine(return_X_y=True, as_frame=True)
    path = LogisticRegressionCommDir(l1_ratio=1).path((X - X.mean()) / X.std(), y, Cs=12)
    weights = path.coefs.toarray().reshape(12, 3, 13)[:, 1]
    display = PathDisplay.from_path(path, output=1, n_named=3)
    for line, column in zip(display.lines_, np.argsort(-abs(weights).max(axis=0))[:3], strict=True):
        assert line.get_label() == X.columns[column]
        assert_array_equal(line.get_xydata().T, [path.Cs, weights[:, column]])
    assert len(display.others_.get_segments()) == weights.any(axis=0).sum() - 3
    display.figure_.canvas.draw()
    with pytest.raises(ValueError, match="output must be from 0 to 2"):
        display.plot(output=3)
    with pytest.raises(ValueError, match="13 columns"):
        PathDisplay(path, ["a"])
