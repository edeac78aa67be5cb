"""The stronger L1 terms through which a cold fit on few rows reaches its own.

Under a weak L1 term the first steps make more weights nonzero than there are rows. Their Hessian is
then singular, and the surplus leaves the block one weight at a time. A falling L1 term keeps the
weights sparse all the way (Hale, Yin and Zhang, 2008).
"""

import numpy as np

from ..curvature.costs import MAX_BLOCK_SIZE
from ..problem import LinearProblem

# The first stage pulls about this many columns from 0 for each row.
COLUMNS_PER_ROW = 0.5
# Each stage divides the L1 term by this.
FALL = 2.0


def l1_factors(problem: LinearProblem, products: np.ndarray) -> np.ndarray:
    """Return each stage's multiple of the L1 term, from the loss's gradient at zero weights.

    Stages pay where one block can hold all the nonzero weights, of which a lasso has at most one
    for each row. A quadratic loss needs none, as one block then solves the whole problem.
    """
    penalty, n_rows = problem.penalty, problem.columns.counts[-1]
    n_entering = int(COLUMNS_PER_ROW * n_rows)
    fits_in_block = problem.n_outputs == 1 and n_rows <= MAX_BLOCK_SIZE
    if problem.is_quadratic or not fits_in_block or n_entering >= len(products) - 1:
        return np.empty(0)
    entry_factors = 1 + penalty.shrinkage.pulls_from_zero(products) / np.ravel(penalty.l1)
    first = np.sort(entry_factors)[-1 - n_entering]
    if not 1 < first < np.inf:
        return np.empty(0)
    return FALL ** np.arange(int(np.log(first) / np.log(FALL)), 0, -1)
