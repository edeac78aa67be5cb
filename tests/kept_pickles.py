"""The rows on which each of a release's kept pickles was fitted."""

import numpy as np
import pandas as pd


def kept_rows(name, expected):
    """`expected` is the release's expected.json."""
    X, y = np.array(expected["X"]), np.array(expected["y"])
    if name.startswith("frame"):
        sides = pd.Categorical(np.where(X[:, 1] > np.median(X[:, 1]), "high", "low"))
        sides[1] = None
        X = pd.DataFrame({"side": sides, "amount": X[:, 0], "is_large": X[:, 0] > 0})
    return X, y + 1 if name == "dropin_GammaRegressor" else y
