import numpy as np

from ..matrix.rows import Rows

ENTRY: np.dtype

class Features:
    def __init__(
        self,
        X: Rows,
        slots: np.ndarray,
        centres: np.ndarray,
        factors: np.ndarray,
        rare: np.ndarray,
        constant: float,
        limit: float = ...,
    ) -> None: ...
    def set_bounds(self, bounds: np.ndarray) -> None: ...
    def add_ramps(self, columns: np.ndarray, starts: np.ndarray, ramps: np.ndarray) -> None: ...
    def read(self, rows: np.ndarray, dense: np.ndarray, n_threads: int) -> None: ...
    def read_rare(self, rows: np.ndarray) -> np.ndarray: ...
