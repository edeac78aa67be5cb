from stock_tests import stock_tests

SKIPPED = {
    "It wants the old solver to need more iterations.": [
        "enet_coordinate_descent_raises_convergence",
        "warm_start_convergence",
        "warm_start_convergence_with_regularizer_decrement",
    ],
    "It wants the point where coordinate descent stops, short of the optimum.": [
        "elasticnet_precompute_gram_weighted_samples",
        "enet_float_precision",
        "lasso_dual_gap",
    ],
    "It wants X to be overwritten, or refused for its order.": [
        "enet_copy_X_False_check_input_False",
        "check_input_false",
    ],
    "It wants an error to name coordinate descent.": ["enet_nonfinite_params"],
}
globals().update(
    stock_tests("linear_model", "test_coordinate_descent", SKIPPED, r"\b(Lasso|ElasticNet)\b")
)
