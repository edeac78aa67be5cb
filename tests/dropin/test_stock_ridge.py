from stock_tests import stock_tests

SKIPPED = {
    "It wants the old solver to need more iterations.": [
        "lbfgs_solver_error",
        "n_iter",
        "ridge_fit_intercept_sparse_sag",
    ],
}
globals().update(stock_tests("linear_model", "test_ridge", SKIPPED, r"\bRidge(Classifier)?\b"))
