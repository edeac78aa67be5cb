"""The drop-in classes multiply on our threads, and answer as their parents do."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import answers, fit
from logistic_reference import table

from sklearn_asvrg import dropin

X, y = table(200, 6, 3)
NETWORK = {"hidden_layer_sizes": (8, 5), "max_iter": 3, "random_state": 0}
CASES = {
    "logistic": (dropin.LogisticRegression(), y > 0),
    "softmax": (dropin.LogisticRegression(), y),
    "binary network": (dropin.MLPClassifier(**NETWORK), y > 0),
    "network": (dropin.MLPClassifier(**NETWORK), y),
    "multilabel": (dropin.MLPClassifier(**NETWORK), np.c_[y > 0, y == 1].astype(int)),
    "regressor": (dropin.MLPRegressor(**NETWORK), X[:, :2]),
    "poisson": (dropin.MLPRegressor(**NETWORK, loss="poisson"), y + 0.5),
}


@pytest.mark.parametrize("trained", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_parents(case, trained):
    model, target = CASES[case]
    parent = fit(model, X.astype(trained), target).to_sklearn()
    for rows in X, X.astype("f4"), X.astype(int), X.tolist(), pd.DataFrame(X), sp.csc_array(X):
        np.testing.assert_allclose(
            answers(model, rows), answers(parent, rows), atol=1e-5, strict=True
        )
