from stock_tests import stock_tests

SKIPPED = {"It reads the private state of L-BFGS.": ["gradient"]}
globals().update(stock_tests("neural_network", "test_mlp", SKIPPED))
