"""Plots of `history_` and of paths. matplotlib is imported only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

X_LABELS = {"seconds": "Seconds", "passes": "Passes over the data", "iteration": "Iteration"}
Y_LABELS = {"excess": "Objective, relative to the least shown, less 1"}
# At so many values of C, a path's plot gives the number of nonzero weights.
N_COUNTS = 6

History = Mapping[str, np.ndarray]


class ConvergenceDisplay:
    """The progress of one or more fits, on a logarithmic scale.

    Make one with `from_estimator` or `from_estimators`. It needs the extra ``sklearn_asvrg[plot]``.

    Parameters
    ----------
    histories : sequence of dict
        Each fit's `history_`.
    names : sequence of str
        Each fit's label in the legend.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        A line for each fit.
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_asvrg import ConvergenceDisplay, LogisticRegressionCommDir
    >>> model = LogisticRegressionCommDir().fit(*load_breast_cancer(return_X_y=True))
    >>> ConvergenceDisplay.from_estimator(model, x="passes").ax_.get_xlabel()
    'Passes over the data'
    """

    def __init__(self, histories: Sequence[History], names: Sequence[str]) -> None:
        if not histories or len(histories) != len(names):
            raise ValueError(
                f"ConvergenceDisplay needs at least one fit and a name for each, but got "
                f"{len(histories)} fits and {len(names)} names."
            )
        self.histories, self.names = histories, names

    def plot(
        self, ax: Any = None, *, x: str = "seconds", y: str = "objective", **kwargs: Any
    ) -> Self:
        """Draw a line for each fit, through the iterations at which `y` is known and above 0.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        x : {"seconds", "passes", "iteration"}, default="seconds"
        y : str, default="objective"
            A key of `history_`, such as "gradient_norm", or "excess": the objective's relative
            distance from the least that any of the fits reached. That suits fits of one problem.
        **kwargs
            Passed to `matplotlib.axes.Axes.plot`.

        Returns
        -------
        self
        """
        if x not in X_LABELS:
            raise ValueError(f"x must be one of {list(X_LABELS)}, got {x!r}.")
        curves = self._curves(y)
        self.ax_ = _new_axes() if ax is None else ax
        self.figure_, self.lines_ = self.ax_.figure, []
        for history, name, values in zip(self.histories, self.names, curves, strict=True):
            places = np.arange(1, len(values) + 1) if x == "iteration" else np.asarray(history[x])
            shown = np.isfinite(values) & (values > 0)
            style = {"label": name} | ({"marker": "."} if shown.sum() == 1 else {}) | kwargs
            self.lines_ += self.ax_.plot(places[shown], values[shown], **style)
        label = Y_LABELS.get(y, y.replace("_", " ").capitalize())
        self.ax_.set(xlabel=X_LABELS[x], ylabel=label, yscale="log")
        self.ax_.legend()
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, *, name: str | None = None, **options: Any) -> Self:
        """Plot one fit.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator of this package, or a pipeline that ends in one.
        name : str, default=None
            Its label. None is its `repr`.
        **options
            Passed to `plot`.

        Returns
        -------
        ConvergenceDisplay
        """
        return cls.from_estimators([estimator], names=None if name is None else [name], **options)

    @classmethod
    def from_estimators(
        cls, estimators: Sequence[Any], *, names: Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Plot several fits together.

        Parameters
        ----------
        estimators : sequence of estimators
            Fitted estimators of this package, or pipelines that end in one.
        names : sequence of str, default=None
            Their labels. None is each one's `repr`.
        **options
            Passed to `plot`.

        Returns
        -------
        ConvergenceDisplay
        """
        fitted = [_last_step(estimator) for estimator in estimators]
        if names is None:
            names = [" ".join(repr(estimator).split()) for estimator in fitted]
        return cls([estimator.history_ for estimator in fitted], names).plot(**options)

    def _curves(self, y: str) -> list[np.ndarray]:
        if y == "excess":
            objectives = self._curves("objective")
            least = np.nanmin(np.concatenate(objectives))
            return [values / least - 1 for values in objectives]
        for history, name in zip(self.histories, self.names, strict=True):
            numeric = [
                key for key, values in history.items() if np.asarray(values).dtype.kind in "fi"
            ]
            if y not in numeric:
                raise ValueError(f"For {name}, y must be one of {[*numeric, 'excess']}, got {y!r}.")
        return [np.asarray(history[y], float) for history in self.histories]


class PathDisplay:
    """Each weight of a `RegularizationPath` against C, on a logarithmic scale.

    Make one with `from_path`. It needs the extra ``sklearn_asvrg[plot]``.

    Parameters
    ----------
    path : RegularizationPath
    feature_names : sequence of str, default=None
        A name for each encoded column. None takes the path's.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        A line for each named weight.
    others_ : matplotlib.collections.LineCollection
        The other weights that are ever nonzero, in grey.
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_asvrg import LinearRegressorCommDir, PathDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> path = LinearRegressorCommDir(l1_ratio=1).path(X, y, eps=0.01)
    >>> [line.get_label() for line in PathDisplay.from_path(path, n_named=2).lines_]
    ['s5', 'bmi']
    """

    def __init__(self, path: Any, feature_names: Sequence[str] | None = None) -> None:
        n_encoded = path.coefs.shape[1] // path.intercepts.shape[1]
        if feature_names is not None and len(feature_names) != n_encoded:
            raise ValueError(
                f"The path has {n_encoded} columns, but got {len(feature_names)} feature_names."
            )
        self.path, self.feature_names = path, feature_names

    def plot(self, ax: Any = None, *, output: int = 0, n_named: int = 10, **kwargs: Any) -> Self:
        """Draw the weights of one output. The upper axis counts those that are not 0.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        output : int, default=0
            The position of the class, label or target, if the model has several.
        n_named : int, default=10
            How many of the weights that grow largest get a colour and a name in the legend.
        **kwargs
            Passed to `matplotlib.axes.Axes.plot` for those.

        Returns
        -------
        self
        """
        path, n_outputs = self.path, self.path.intercepts.shape[1]
        if not 0 <= output < n_outputs:
            raise ValueError(f"output must be from 0 to {n_outputs - 1}, got {output!r}.")
        names = np.asarray(path.feature_names if self.feature_names is None else self.feature_names)
        order = np.argsort(path.Cs)[: np.isfinite(path.Cs).sum()]
        Cs, own = path.Cs[order], path.coefs[order][:, output * len(names) :][:, : len(names)]
        used = np.unique(own.indices)
        weights = own[:, used].toarray().T
        named, others = np.split(np.argsort(-abs(weights).max(axis=1, initial=0)), [n_named])

        self.ax_ = _new_axes() if ax is None else ax
        from matplotlib.collections import LineCollection

        curves = np.stack(np.broadcast_arrays(Cs, weights[others]), axis=-1)
        self.others_ = self.ax_.add_collection(LineCollection(list(curves), colors="lightgrey"))
        self.figure_, self.lines_ = self.ax_.figure, []
        for row in named:
            self.lines_ += self.ax_.plot(Cs, weights[row], **{"label": names[used[row]]} | kwargs)
        self.ax_.set(xlabel="C", ylabel="Coefficient", xscale="log")
        self.ax_.autoscale_view()
        marked = np.unique(np.linspace(0, len(Cs) - 1, N_COUNTS).astype(int))
        counts = self.ax_.secondary_xaxis("top", xlabel="Nonzero coefficients")
        counts.set_xticks(Cs[marked], np.diff(own.indptr)[marked])
        counts.minorticks_off()
        if self.lines_:
            self.ax_.legend()
        return self

    @classmethod
    def from_path(
        cls, path: Any, *, feature_names: Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Plot a path.

        Parameters
        ----------
        path : RegularizationPath
            From an estimator's `path` method.
        feature_names : sequence of str, default=None
            A name for each encoded column. None takes the path's.
        **options
            Passed to `plot`.

        Returns
        -------
        PathDisplay
        """
        return cls(path, feature_names).plot(**options)


def _last_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _last_step(estimator[-1])
    check_is_fitted(estimator)
    if not getattr(estimator, "history_", None):
        raise ValueError(f"{type(estimator).__name__} has no history_ to plot.")
    return estimator


def _new_axes() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('A plot needs matplotlib: pip install "sklearn_asvrg[plot]".') from error
    return pyplot.subplots()[1]
