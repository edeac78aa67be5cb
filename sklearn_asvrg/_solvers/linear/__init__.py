"""A linear model: a matrix, a loss and a penalty. `solver.py` is the way in."""
