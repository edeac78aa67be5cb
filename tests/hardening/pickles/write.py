"""Keep a tiny fit of every estimator as this release pickles it, with the answers that it gives.

Run it once for each release. Earlier releases' folders are never written again.
"""

import json
import pickle
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from every_estimator import ESTIMATORS, answers, fit, make
from logistic_reference import table

X, y = table(24, 2, 3)
X = np.round(X, 2)
folder = Path(__file__).with_name(version("sklearn_asvrg"))
folder.mkdir()
expected = {"X": X.tolist(), "y": y.tolist()}
for kind in ESTIMATORS:
    model = fit(make(kind, hidden_layer_sizes=(3,), max_iter=4), X, y)
    (folder / f"{kind.__name__}.pickle").write_bytes(pickle.dumps(model, protocol=5))
    expected[kind.__name__] = answers(model, X[:3]).tolist()
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
