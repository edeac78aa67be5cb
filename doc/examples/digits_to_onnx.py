"""Read handwritten digits with a network, and serve it where only onnxruntime is installed.

The data is the optical digits of Alpaydin and Kaynak, from scikit-learn.
It needs `pip install skl2onnx onnxruntime`.
"""

from pathlib import Path

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_asvrg import MLPClassifierASVRG

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X.astype(np.float32), y, random_state=0)
model = MLPClassifierASVRG(random_state=0).fit(X_train, y_train)

graph = to_onnx(model.to_sklearn(), X_train[:1], options={"zipmap": False})
Path("digits.onnx").write_bytes(graph.SerializeToString())

labels, probabilities = onnxruntime.InferenceSession("digits.onnx").run(None, {"X": X_test})
score = np.mean(labels == y_test)
difference = np.abs(probabilities - model.predict_proba(X_test)).max()
print(f"Held-out accuracy {score:.3f}, with probabilities within {difference:.0e} of the model's")
