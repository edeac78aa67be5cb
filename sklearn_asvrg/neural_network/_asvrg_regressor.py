"""The regressor that ASVRG trains."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from .._estimator.asvrg import ASVRG_RULES
from .._estimator.estimator import fitting
from .._estimator.parameters import one_of
from .._estimator.shards import Shards
from .._model.outputs import Output, Values
from .._training.rows import target_moments
from ._asvrg import NetworkASVRG
from ._base import NETWORK_RULES, NetworkRegressor


class MLPRegressorASVRG(NetworkRegressor, NetworkASVRG):
    """A multilayer perceptron regressor, trained by asynchronous variance-reduced gradients.

    It replaces `sklearn.neural_network.MLPRegressor`, and needs no scaling of X or y and no
    learning rate. With `alpha="auto"` several outputs count equally, whatever their units.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The units in each hidden layer. On a table, "auto" is a fixed layer of piecewise-linear
        inputs, and then a few networks and a linear model side by side. It is `(100,)` on images
        and text, without early stopping, and for activations other than "relu".
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The hidden layers' activation.
    loss : {"squared_error", "poisson"}, default="squared_error"
        "poisson" is for a y that is never negative, and predicts through an exponential.
    alpha : float or "auto", default="auto"
        The L2 penalty. A number means what it does to scikit-learn's Adam, so a tuned value
        carries over. "auto" is on the standardised inputs, and falls until early stopping ends it.
    update : {"auto", "ordered", "wild", "atom"}, default="auto"
        Threads write their updates in a fixed order, with no lock, or under one. "auto" is
        "ordered" if there is a `random_state`, "wild" if not, and "atom" on MPI.
    batch_size : int or "auto", default="auto"
        The rows in a minibatch. "auto" is 144, and down to 24 on small data or many threads.
    step_size : float or "auto", default="auto"
        "auto" follows the curvature from epoch to epoch. Adam's rates are far too small here.
    step_decay : float, default=0.0
        The step is divided by `1 + step_decay * epoch`.
    epoch_size : int or "auto", default="auto"
        The rows drawn in an epoch. "auto" is `n_samples` in an SGD epoch and twice that in a
        variance-reduced one, and at least 50 minibatches.
    preconditioner : "auto" or None, default="auto"
        "auto" standardises inside, and evens out each layer's leading input directions.
        None with a numeric `step_size` is the published algorithm.
    variance_reduction : bool, default=True
        False gives asynchronous SGD.
    tol : float, default=1e-2
        Training ends after `n_iter_no_change` epochs in a row that change the objective by under
        this fraction of it. Unlike scikit-learn's, it is relative.
    max_iter : int, default=100
        The most epochs.
    early_stopping : bool or "auto", default="auto"
        Apply `tol` to a validation loss instead, and keep the epoch where that was least.
        "auto" holds out 8 sqrt(n) of n rows, or cross-validates if they are few. It calibrates
        the outputs, or adds a numeric `alpha`'s penalty to that loss. False trains on every row.
    validation_fraction : float, default=0.1
        The fraction of the rows that `early_stopping=True` holds out, unless `fit` gets `X_val`.
    n_iter_no_change : int, default=3
        See `tol`.
    warm_start : bool, default=False
        Continue from the previous fit's weights.
    random_state : int, RandomState or None, default=None
        Seeds the weights and the minibatches. A fit then repeats exactly at a fixed number of
        threads, unless several threads or ranks are "wild" or "atom".
    verbose : int, default=0
        1 prints progress twice a second, and 2 after every epoch.
    n_jobs : int or None, default=None
        The threads of a fit or a prediction. None is every core, or one for a small fit.
    engine : {"auto", "mpi"}, default="auto"
        Where the rows live: in this process, or on every MPI rank that calls `fit`. Rank 0 then
        serves the weights to the others.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (n_inputs, n_units), and biases. They apply to X as given.
    loss_ : float
        The returned model's objective on the rows of the last call. With early stopping it leaves
        out the falling penalty of `alpha="auto"`.
    best_loss_ : float or None
        The least of `loss_curve_`, or None with early stopping.
    loss_curve_ : list of float
        The objective, penalty included, after each epoch.
    validation_scores_, best_validation_score_ : list of float and float, or None
        With early stopping, the validation rows' score after each epoch, and the final model's.
    history_ : dict of ndarray
        For each epoch of the last call: objective, gradient_norm, passes, step_size, seconds and
        any validation_loss. The norm is NaN unless a variance-reduced epoch follows. On several
        ranks, mean_delay and max_delay count the updates between a rank's read and its write.
    n_iter_, t_ : int
        The epochs of the last call, and the rows drawn for minibatches in all.
    n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_
        As in scikit-learn.
    encoded_feature_names_ : ndarray of shape (n_encoded,)
        A name for each row of ``coefs_[0]``: X's numbers, a flag for each of those columns that had
        missing values, and each level of a frame's string and categorical columns.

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
