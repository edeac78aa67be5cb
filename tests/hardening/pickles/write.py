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
from kept_pickles import kept_rows
from logistic_reference import table

from sklearn_asvrg import (
    LinearRegressorCommDir,
    LogisticRegressionCommDir,
    MLPClassifierASVRG,
    dropin,
)

SMALL = {"hidden_layer_sizes": (3,), "max_iter": 4}

X, y = table(24, 2, 3)
expected = {"X": np.round(X, 2).tolist(), "y": y.tolist()}
models = {kind.__name__: make(kind, **SMALL) for kind in ESTIMATORS}
for name in dropin.__all__:
    solver = {"solver": "lsqr"} if name.startswith("Ridge") else {}  # The direct one is not ours.
    models[f"dropin_{name}"] = make(getattr(dropin, name), **solver, hidden_layer_sizes=(3,))
models |= {
    "l1": LogisticRegressionCommDir(C=0.3, l1_ratio=1),
    "poisson": LinearRegressorCommDir(loss="poisson", penalty_factor=[0, 2], bounds=(-1, None)),
    "frame_linear": LogisticRegressionCommDir(),
    "frame_network": make(MLPClassifierASVRG, **SMALL),
}
for name, model in models.items():
    fit(model, *kept_rows(name, expected))
X, y = kept_rows("stream", expected)
models["stream"] = LogisticRegressionCommDir().partial_fit(X, y, classes=np.unique(y))

folder = Path(__file__).with_name(version("sklearn_asvrg"))
folder.mkdir()
for name, model in models.items():
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
    expected[name] = answers(model, kept_rows(name, expected)[0][:3]).tolist()
expected["stream, continued"] = answers(models["stream"].partial_fit(-X, y), X[:3]).tolist()
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
