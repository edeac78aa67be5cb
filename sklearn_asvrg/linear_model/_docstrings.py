"""Entries that the linear estimators' docstrings share."""

from .._estimator.docstrings import SharedText

SHARED_TEXT = {
    "loss": """
loss : {"squared_error", "poisson", "gamma", "tweedie"}, default="squared_error"
    Least squares, or a loss whose mean is the exponential of the margin: "poisson" for counts,
    "gamma" for amounts above 0, and "tweedie" for amounts that are often exactly 0.
power : float, default=1.5
    For "tweedie", the power of the mean with which the variance goes, from 1 to 2.
""",
    "C": """
C : float, default=1.0
    The inverse of the penalty's strength. ``numpy.inf`` means no penalty.
l1_ratio : float, default=0.0
    From 0 for the L2 penalty to 1 for L1. Above 0 some weights are exactly zero, and
    `directions` and `memory` have no effect.
""",
    "terms": """
penalty_factor : array-like of shape (n_features,) or dict, default=None
    A factor on each column's penalty, where 0 leaves it unpenalised. With a frame it may be a
    mapping from the names of columns, or of `encoded_feature_names_`. The others get 1.
bounds : tuple of (lower, upper), default=None
    The limits of the weights. Each side is None, a number, or one for each column in either form
    of `penalty_factor`. The intercept has none.
fit_intercept : bool, default=True
    Whether the model has an intercept.
""",
    "class_weight": """
class_weight : dict or "balanced", default=None
    A factor on the weight of each class's rows. "balanced" gives all classes the same total.
""",
    "solver": """
tol : float, default=1e-6
    The relative gap ``(f - f*) / f`` of the objective at which a fit stops. A duality gap
    proves it.
max_iter : int, default=5000
    The most iterations of a fit, those of a first stage included.
directions : {"auto", "bfgs", "step", "grad"}, default="auto"
    What spans each Newton step. "auto" is preconditioned, and the fastest by far. The others
    are as published: past steps and gradient differences, past steps, or past gradients.
memory : int, default=None
    How many past directions of each kind are kept. None is 1 to 5 for "auto", by the shape of
    X, 5 for "bfgs", and 10 otherwise.
""",
    "one_fit": """
warm_start : bool, default=False
    Whether to start from the last fit, which must have had the same columns and outputs.
half_life : float, default=None
    In `partial_fit`, a row counts half as much once so many later rows, or so much later
    weight, have come. None lets no row fade.
random_state : int or RandomState, default=None
    Has no effect: a fit repeats bit for bit at any fixed number of threads.
verbose : int, default=0
    1 prints the progress twice a second, and 2 at every iteration.
$engine
""",
    "engine": """
n_jobs : int, default=None
    The most threads of a fit or a prediction. None or -1 is every core that may be used.
engine : {"auto", "mpi"}, default="auto"
    Where the rows live. With "auto" they are in this process, or on the workers of the current
    Dask client if X is a Dask array or frame. With "mpi" every rank calls `fit` with its own
    rows, and gets the model of them all.
""",
    "candidates": """
Cs : int or list of float, default=10
    The values of C, or how many to spread evenly in the logarithm from 1e-4 to 1e4.
cv : int, splitter or iterable of (train, test), default=None
    The folds, or their number. None is five. A classifier's are stratified. On MPI and Dask each
    worker splits its own rows, so Dask takes no lists of rows.
scoring : str or callable, default=None
    A scikit-learn scorer. None is the weighted mean of the loss, negated. A callable gets the
    model and a copy of the held-out rows. With offsets, and on MPI and Dask, it gets their
    margins, and a model that turns those into the same predictions.
refit : bool, default=True
    Whether to fit all rows at the C of the best mean score. If not, the model and `C_` are the
    means of each fold's best.
l1_ratio : float, default=0.0
    From 0 for the L2 penalty to 1 for L1, unless `l1_ratios` is given.
l1_ratios : list of float, default=None
    The ratios to choose among.
""",
    "search": """
warm_start : bool, default=False
    Whether the final fit starts from the last model. The folds never do, as it saw their
    held-out rows.
random_state : int or RandomState, default=None
    Has no effect. A splitter that shuffles has its own.
verbose : int, default=0
    1 prints each fold's scores, and the progress twice a second. 2 prints every C, and every
    iteration of the final fit.
$engine
""",
    "classifier_attributes": """
classes_ : ndarray of shape (n_classes,)
    The sorted classes. With many labels, the numbers of y's columns.
coef_ : ndarray of shape (1, n_encoded) or (n_classes, n_encoded)
    The weights, in float32 if X was, unless that rounding would undo the fit.
intercept_ : ndarray of shape (1,) or (n_classes,)
    The intercepts, which are 0 unless `fit_intercept`.
""",
    "regressor_attributes": """
coef_ : ndarray of shape (n_encoded,) or (n_targets, n_encoded)
    The weights, in float32 if X was, unless that rounding would undo the fit.
intercept_ : float or ndarray of shape (n_targets,)
    It is 0 unless `fit_intercept`.
""",
    "fit_attributes": """
dual_gap_ : float
    A proven bound on ``(f - f*) / f``. With unpenalised weights, f* is the least objective of
    the models in which their squares sum to at most twice as much.
n_iter_ : ndarray of int
    The iterations of each problem that was solved. A start that is already optimal counts as one.
history_ : dict of ndarray of shape (n_iter,)
    For each iteration its "stage" ("dual", "rows", "block", "commdir" or "proximal"), "objective",
    "gradient_norm", an estimate of the relative "gap", and the "passes" over X and "seconds" so
    far. NaN stands for what the fit had no need to compute. If each class, label or target is a
    problem of its own, "output" says which, and "seconds" may be those at which it ended.
$columns
""",
    "search_attributes": """
C_ : float
    The chosen C.
Cs_ : ndarray of shape (n_Cs,)
    The values that were tried.
scores_ : ndarray of shape (n_folds, n_ratios, n_Cs)
    The held-out scores. A fold has NaN, and no say in the choice, if its training rows have no
    optimum, as with one class, or its held-out rows cannot be scored.
coefs_paths_ : ndarray of shape (n_folds, n_ratios, n_Cs, n_outputs, n_weights)
    Every fold's models, with any intercept last.
n_iter_ : ndarray of shape (n_folds, n_ratios, n_Cs)
    Their iterations.
l1_ratio_, l1_ratios_ : float, ndarray of shape (n_ratios,)
    The chosen ratio, and those that were tried.
dual_gap_ : float
    That of the final fit. It is NaN unless `refit`.
history_ : dict of ndarray
    That of the final fit. It is empty unless `refit`.
$columns
""",
    "columns": """
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X had names that were all strings.
encoded_feature_names_ : ndarray of shape (n_encoded,)
    A name for each column of `coef_`. A frame's numbers come first, and then each level of
    its string and categorical columns. Without those, these are X's own columns.
""",
}

with_shared_text = SharedText(SHARED_TEXT)
