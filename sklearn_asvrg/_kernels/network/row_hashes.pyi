import numpy as np

from ..matrix.rows import Rows

def half_hashes(X: Rows, rows: np.ndarray) -> np.ndarray: ...
