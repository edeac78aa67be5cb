from stock_tests import stock_tests

SKIPPED = {
    "It wants the old solver to need more iterations.": [
        "sparse_enet_coordinate_descent",
        "enet_coordinate_descent_sparse",
    ],
}
globals().update(
    stock_tests(
        "linear_model", "test_sparse_coordinate_descent", SKIPPED, r"\b(Lasso|ElasticNet)\b"
    )
)
