from collections.abc import Sequence

import numpy as np

from .sparse_rows import SparseRows

class ColumnMajor:
    order: np.ndarray
    n_rows: int
    n_threads: int
    def __init__(
        self,
        blocks: Sequence[SparseRows],
        numbers: np.ndarray,
        n_columns: int,
        value_bytes: int,
        n_threads: int,
    ) -> None: ...
