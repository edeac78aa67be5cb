"""From a table with categories and missing values to a matrix of finite floats."""
