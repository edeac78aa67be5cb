import numpy as np

class Lasso:
    def __init__(self, hessian: np.ndarray) -> None: ...
    def copy(self) -> Lasso: ...
    def improve(
        self,
        step: np.ndarray,
        slopes: np.ndarray,
        thresholds: np.ndarray,
        point: np.ndarray,
        least: np.ndarray,
        most: np.ndarray,
    ) -> None: ...
