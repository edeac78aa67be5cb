from typing import Any

import numpy as np

class Shrinkage:
    def __init__(
        self, l1: Any, l2: Any, centre: Any, lower: Any, upper: Any, least_l2: float
    ) -> None: ...
    def l1_change(self, point: np.ndarray, step: np.ndarray) -> float: ...
    def diagonal_step(
        self,
        slopes: np.ndarray,
        point: np.ndarray,
        diagonal: np.ndarray,
        length: float,
        out: np.ndarray,
    ) -> None: ...
    def pulled_columns(self, products: np.ndarray) -> np.ndarray: ...
    def largest_scale(self, pulls: np.ndarray) -> float: ...
    def least_tilted(self, pulls: np.ndarray, scale: float, rests_at_zero: bool) -> float: ...
