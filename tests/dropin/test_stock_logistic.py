from sklearn.linear_model import LogisticRegressionCV
from stock_tests import stock_tests

SKIPPED = {
    "It wants the point where L-BFGS stops, short of the optimum.": [
        r"logistic_cv_multinomial_score\[neg_log_loss",
    ],
    "It wants LIBLINEAR's own stopping point, seed or limit on values.": [
        "logistic_cv",
        "liblinear_dual_random_state",
        "liblinear_with_large_values",
    ],
    "It wants four iterations to fall short of a tol that ours reach.": [r"max_iter\[.*max_iter3"],
    "It counts the tasks of L-BFGS, which end with an empty one.": [
        "logistic_regression_callback_support",
        "logistic_regression_callback_fitted_estimator",
        r"logistic_regression_callback_metadata\[lbfgs",
    ],
    "It wants an old solver to refuse 64-bit indices.": [
        r"large_sparse_matrix\[\w+-(saga?|liblinear|newton-cd\]$)"
    ],
}
if "alphas" in LogisticRegressionCV().get_params():
    SKIPPED["It wants a path that begins at the weakest penalty."] = ["logistic_cv_mock_scorer"]
globals().update(stock_tests("linear_model", "test_logistic", SKIPPED))
