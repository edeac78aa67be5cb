"""Entries that the networks' docstrings share."""

from .._estimator.docstrings import SharedText

SHARED_TEXT = {
    "layers": """
hidden_layer_sizes : sequence of int or "auto", default="auto"
    The units in each hidden layer. On a table, "auto" is a fixed layer of piecewise-linear
    inputs, and then a few networks and a linear model side by side. Wide sparse rows get
    narrower networks. It is `(100,)` on images, without early stopping, and for activations other
    than "relu".
activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
    The hidden layers' activation.
""",
    "class_weight": """
class_weight : dict, "balanced" or None, default=None
    A factor on the weights of each class's rows.
""",
    "asvrg_parameters": """
alpha : float or "auto", default="auto"
    The L2 penalty. A number means what it does to scikit-learn's Adam, so a tuned value
    carries over. "auto" is on the standardised inputs, and falls until early stopping ends it.
update : {"auto", "ordered", "wild", "atom"}, default="auto"
    Threads write their updates in a fixed order, with no lock, or under one. "auto" is
    "atom" on MPI, "wild" for the published algorithm or without a `random_state`, and otherwise
    "ordered".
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
$validation_fraction
n_iter_no_change : int, default=3
    See `tol`.
$warm_start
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
""",
    "validation_fraction": """
validation_fraction : float, default=0.1
    The fraction of the rows that `early_stopping=True` holds out, unless `fit` gets `X_val`.
""",
    "warm_start": """
warm_start : bool, default=False
    Continue from the previous fit's weights.
""",
    "classes_": """
classes_ : ndarray of shape (n_classes,)
    The sorted labels.
""",
    "weights_and_losses": """
coefs_, intercepts_ : list of ndarray
    Each layer's weights, of shape (n_inputs, n_units), and biases. They apply to X as given.
loss_ : float
    The returned model's objective on the rows of the last call. With early stopping it leaves
    out the falling penalty of `alpha="auto"`.
best_loss_ : float or None
    The least of `loss_curve_`, or None with early stopping.
""",
    "asvrg_progress": """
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
""",
    "shapes_and_names": """
n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_
    As in scikit-learn.
encoded_feature_names_ : ndarray of shape (n_encoded,)
    A name for each row of ``coefs_[0]``: X's numbers, a flag for each of those columns that had
    missing values, and each level of a frame's string and categorical columns.
""",
}

with_shared_text = SharedText(SHARED_TEXT)
