from collections.abc import Sequence

import numpy as np

from .sparse_rows import SparseRows

def count(
    blocks: Sequence[SparseRows],
    all_bounds: Sequence[np.ndarray],
    n_groups: int,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
