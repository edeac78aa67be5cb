from collections.abc import Sequence

import numpy as np

from .sparse_rows import SparseRows

def count(
    blocks: Sequence[SparseRows], all_bounds: Sequence[np.ndarray], n_groups: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
