from typing import Any

import numpy as np

from .rows import Rows

class SparseRows(Rows):
    @property
    def common(self) -> np.ndarray: ...
    @property
    def plain(self) -> bool: ...
    @property
    def ordered(self) -> bool: ...
    def __init__(
        self, X: Any, common_values: np.ndarray | None, n_chunks: int, n_threads: int
    ) -> None: ...
    def scratch(self, n_tasks: int) -> np.ndarray: ...
