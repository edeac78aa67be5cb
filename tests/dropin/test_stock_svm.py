from stock_tests import stock_tests

SKIPPED = {
    "It wants the old solver to need more iterations.": ["linear_svm_convergence_warnings"],
}
globals().update(stock_tests("svm", "test_svm", SKIPPED, "LinearSVC"))
