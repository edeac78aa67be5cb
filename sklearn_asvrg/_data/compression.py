"""A dense X that is mostly zeros, such as one-hot columns, is quicker to fit as a CSR matrix."""

import numpy as np
import scipy.sparse as sp

from .._kernels.matrix import compression
from .._runtime.memory import memory_limit
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE, count_chunks


def compressed(X: np.ndarray, most: float, n_jobs: int | None) -> sp.csr_array | None:
    """Return a copy if X has at `most` so many nonzeros, and they fit a tenth of the memory."""
    entry = X.itemsize + 4
    if most <= 0 or not (X.flags.forc and X.flags.aligned):
        return None
    sample = X[tuple(np.random.default_rng(0).integers(X.shape, size=(512, 2)).T)]
    if np.count_nonzero(sample) / len(sample) > 1.5 * most / X.size:
        return None
    n_threads = thread_count(n_jobs, X.size)
    threads = count_chunks(DENSE_VALUE * X.size, n_threads), n_threads
    starts = compression.count_nonzeros(X, *threads).cumsum()
    size = starts[-1]
    if not 0 < size <= min(most, 2**31 - 1) or size * entry > memory_limit() / 10:
        return None
    arrays = starts.astype(np.int32), np.empty(size, np.int32), np.empty(size, X.dtype)
    compression.copy_nonzeros(X, *arrays, *threads)
    return sp.csr_array(arrays[::-1], X.shape)
