"""The regressor that ASVRG trains."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from .._estimator.asvrg import ASVRG_RULES
from .._estimator.estimator import fitting
from .._estimator.parameters import one_of
from .._estimator.shards import Shards
from .._model.outputs import Output, Values
from ._asvrg import NetworkASVRG
from ._base import NETWORK_RULES, NetworkRegressor
from ._docstrings import with_shared_text
from ._training.rows import target_moments


@with_shared_text
class MLPRegressorASVRG(NetworkRegressor, NetworkASVRG):
    """A multilayer perceptron regressor, trained by asynchronous variance-reduced gradients.

    It replaces `sklearn.neural_network.MLPRegressor`, and needs no scaling of X or y and no
    learning rate. With `alpha="auto"` several outputs count equally, whatever their units.

    Parameters
    ----------
    $layers
    loss : {"squared_error", "poisson"}, default="squared_error"
        "poisson" is for a y that is never negative, and predicts through an exponential.
    $asvrg_parameters

    Attributes
    ----------
    $weights_and_losses
    $asvrg_progress
    $shapes_and_names

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_asvrg import MLPRegressorASVRG
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> MLPRegressorASVRG(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    _rules = NETWORK_RULES | ASVRG_RULES | {"loss": one_of("squared_error", "poisson")}

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | str = "auto",
        activation: str = "relu",
        *,
        loss: str = "squared_error",
        alpha: float | str = "auto",
        update: str = "auto",
        batch_size: int | str = "auto",
        step_size: float | str = "auto",
        step_decay: float = 0.0,
        epoch_size: int | str = "auto",
        preconditioner: str | None = "auto",
        variance_reduction: bool = True,
        tol: float = 1e-2,
        max_iter: int = 100,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.loss = loss
        self.alpha = alpha
        self.update = update
        self.batch_size = batch_size
        self.step_size = step_size
        self.step_decay = step_decay
        self.epoch_size = epoch_size
        self.preconditioner = preconditioner
        self.variance_reduction = variance_reduction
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

    @fitting
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Train on one pass over these rows, without variance reduction.

        The network follows the latest chunks, so shuffle a stream that is sorted by y. After the
        first call, a chunk whose weights are all 0 changes nothing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight, self._find_output, params)

    def _find_output(self, shards: Shards, warm: bool) -> Output:
        """Scale the targets by these rows, and by those that earlier chunks brought."""
        moments = target_moments(shards)
        if warm and (n_outputs := len(moments.mean)) != self.n_outputs_:
            raise ValueError(f"y has {n_outputs} outputs, but the model has {self.n_outputs_}.")
        if "targets" in self._seen:
            moments = moments.pooled(self._seen["weight"], *self._seen["targets"])
        self._seen["targets"] = mean, variance = moments.mean, moments.variance
        scaling = "separate" if self.alpha == "auto" else "shared"
        return Values(self.loss, mean, variance, self.preconditioner and scaling)
