from stock_tests import stock_tests

globals().update(stock_tests("svm", "test_sparse", {}, "LinearSVC"))
