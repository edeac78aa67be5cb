import numpy as np

class LogisticLoss:
    labels: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    probabilities: np.ndarray
    residuals: np.ndarray
    def __init__(
        self, labels: np.ndarray, weights: np.ndarray, n_outputs: int, n_threads: int
    ) -> None: ...
    def update(self) -> float: ...
    def second_derivatives(self) -> np.ndarray: ...
    def curvature(self, direction_margins: np.ndarray, slots: np.ndarray) -> np.ndarray: ...
    def change(
        self, direction_margins: np.ndarray, slots: np.ndarray, step: np.ndarray
    ) -> float: ...
