"""The classifier that ASVRG trains."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._estimator.asvrg import ASVRG_RULES
from .._estimator.estimator import fitting
from .._estimator.inputs import check_targets
from .._estimator.labels import ClassWeight
from .._estimator.parameters import CLASS_WEIGHT
from .._estimator.shards import Shards
from .._model.outputs import Output
from ._asvrg import NetworkASVRG
from ._base import NETWORK_RULES, NetworkClassifier


class MLPClassifierASVRG(NetworkClassifier, NetworkASVRG):
    """A multilayer perceptron classifier, trained by asynchronous variance-reduced gradients.

    It replaces `sklearn.neural_network.MLPClassifier`, and needs no scaling or learning rate.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The units in each hidden layer. On a table, "auto" is a fixed layer of piecewise-linear
        inputs, and then a few networks and a linear model side by side. It is `(100,)` on images
        and text, without early stopping, and for activations other than "relu".
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The hidden layers' activation.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows.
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
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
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
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_asvrg import MLPClassifierASVRG
    >>> X, y = load_digits(return_X_y=True)
    >>> MLPClassifierASVRG(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    _rules = NETWORK_RULES | ASVRG_RULES | {"class_weight": CLASS_WEIGHT}

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | str = "auto",
        activation: str = "relu",
        *,
        class_weight: ClassWeight = None,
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
        self.class_weight = class_weight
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
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train on one pass over these rows, without variance reduction.

        The network follows the latest chunks, so shuffle a stream that is sorted by y. After the
        first call, a chunk whose weights are all 0 changes nothing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
        sample_weight : array-like of shape (n_samples,), default=None
        classes : array-like of shape (n_classes,), default=None
            Every class that any call will bring. The first call needs it.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight, partial(self._chunk_output, classes), params)

    def _chunk_output(self, classes: Any, shards: Shards, warm: bool) -> Output:
        if shards.y_shape:
            return self._label_output(shards.y_shape[0], warm)
        if self.class_weight == "balanced":
            raise ValueError('class_weight="balanced" needs all of y. Give partial_fit a dict.')
        if classes is None and not (warm and hasattr(self, "classes_")):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = check_targets(self.classes_ if classes is None else classes, "classes")
        self._set_classes(np.unique(classes), False, warm)
        return self._class_output(np.ones(len(self.classes_)))
