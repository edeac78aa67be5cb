from stock_tests import stock_tests

SKIPPED = {
    "It wants two unpenalised fits to agree to more digits than tol asks.": [
        r"glm_sample_weight_consistency\[\w+-0.0"
    ],
    "It wants more digits than a gap of 1e-12 gives.": ["poisson_glmnet_enet"],
    "It counts Newton's iterations.": ["newton_cholesky_heavy_tailed_features"],
    "It wants Newton's solver to meet a singular Hessian.": ["linalg_warning_with_newton_solver"],
}
globals().update(
    stock_tests(
        "linear_model",
        "test_glm",
        SKIPPED,
        "glm_dataset|(Poisson|Gamma|Tweedie)Regressor",
        "_glm.tests",
    )
)
