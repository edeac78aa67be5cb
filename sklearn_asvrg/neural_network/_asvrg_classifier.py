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
from ._docstrings import with_shared_text


@with_shared_text
class MLPClassifierASVRG(NetworkClassifier, NetworkASVRG):
    """A multilayer perceptron classifier, trained by asynchronous variance-reduced gradients.

    It replaces `sklearn.neural_network.MLPClassifier`, and needs no scaling or learning rate.

    Parameters
    ----------
    $layers
    $class_weight
    $asvrg_parameters

    Attributes
    ----------
    $classes_
    $weights_and_losses
    $asvrg_progress
    $shapes_and_names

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
