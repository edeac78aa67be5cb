"""The classifier that L-CommDir trains."""

from collections.abc import Sequence
from typing import Any

from .._estimator.labels import ClassWeight
from .._estimator.parameters import CLASS_WEIGHT, integer, one_of
from ._base import NETWORK_RULES, NetworkClassifier
from ._docstrings import with_shared_text
from ._training.estimator import TrainedNetwork
from ._training.methods import CommDirMethod


@with_shared_text
class MLPClassifierCommDir(NetworkClassifier, TrainedNetwork):
    """A multilayer perceptron classifier, trained by the common-directions method.

    It replaces `sklearn.neural_network.MLPClassifier(solver="lbfgs")`. Every iteration uses all the
    rows and lowers the objective. It needs no scaling or learning rate.

    Parameters
    ----------
    $layers
    $class_weight
    alpha : float or "auto", default="auto"
        The L2 penalty. A number means what it does to scikit-learn's L-BFGS, so a tuned value
        carries over. "auto" is on the standardised inputs, and falls until early stopping ends it.
    directions : {"auto", "gauss-newton"}, default="auto"
        Each iteration's new direction. "auto" is the gradient under K-FAC's preconditioner.
        "gauss-newton" is the published one, and slower.
    memory : int, default=1
        How many such directions, and how many past steps, span each Newton step.
    tol : float, default=1e-3
        Training ends after `n_iter_no_change` iterations in a row that lower the objective by
        under this fraction of it. Unlike scikit-learn's, it is relative.
    max_iter : int, default=1000
        The most iterations.
    early_stopping : bool or "auto", default="auto"
        Apply `tol` to a validation loss instead, and keep the iteration where that was least.
        "auto" holds out 8 sqrt(n) of n rows, or cross-validates if they are few. It calibrates
        the outputs, or adds a numeric `alpha`'s penalty to that loss. False trains on every row.
    $validation_fraction
    n_iter_no_change : int, default=10
        See `tol`.
    $warm_start
    random_state : int, RandomState or None, default=None
        Seeds the weights and the samples. At a fixed number of threads a fit then repeats exactly.
    verbose : int, default=0
        1 prints progress twice a second, and 2 after every iteration.
    n_jobs : int or None, default=None
        The most threads of a fit or a prediction. None or -1 is every core that may be used.
    engine : {"auto", "mpi"}, default="auto"
        Where the rows live. With "auto" they are in this process, or on the workers of the current
        Dask client if X is a Dask array or frame. With "mpi" every rank calls `fit` with its own
        rows, and gets the model of them all.

    Attributes
    ----------
    $classes_
    $weights_and_losses
    loss_curve_ : list of float
        The objective, penalty included, after each iteration.
    validation_scores_, best_validation_score_ : list of float and float, or None
        With early stopping, the validation rows' score after each iteration, and the final model's.
    history_ : dict of ndarray
        For each iteration of the last call: objective, gradient_norm, passes, seconds and any
        validation_loss.
    n_iter_, t_ : int
        The iterations of the last call, and the rows times the iterations of all.
    $shapes_and_names

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_asvrg import MLPClassifierCommDir
    >>> X, y = load_digits(return_X_y=True)
    >>> MLPClassifierCommDir(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    _rules = NETWORK_RULES | {
        "class_weight": CLASS_WEIGHT,
        "directions": one_of("auto", "gauss-newton"),
        "memory": integer(1),
        "engine": one_of("auto", "mpi"),
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | str = "auto",
        activation: str = "relu",
        *,
        class_weight: ClassWeight = None,
        alpha: float | str = "auto",
        directions: str = "auto",
        memory: int = 1,
        tol: float = 1e-3,
        max_iter: int = 1000,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.class_weight = class_weight
        self.alpha = alpha
        self.directions = directions
        self.memory = memory
        self.tol = tol
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.engine = engine

    def _method(self) -> CommDirMethod:
        return CommDirMethod(self)
