from typing import Any, final

import numpy as np

@final
class Shrinkage:
    def __init__(
        self,
        l1: Any,
        l2: Any,
        centre: Any,
        lower: Any,
        upper: Any,
        least_l2: float,
        is_bare: bool,
        n_threads: int,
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
    def pulls_from_zero(self, products: np.ndarray) -> np.ndarray: ...
    def is_pulled(self, products: np.ndarray, fraction: float) -> np.ndarray: ...
    def forgive(self, products: np.ndarray, point: np.ndarray, noise: np.ndarray) -> float: ...
    def largest_scale(self, products: np.ndarray) -> float: ...
    def least_tilted(self, products: np.ndarray, scale: float) -> float: ...
