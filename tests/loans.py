"""A table with categories and gaps, and the matrix that a user would encode by hand."""

import numpy as np
import pandas as pd
from scipy.special import expit

HOMES = ["other", "own", "rent"]
AREAS = [11, 12, 13, 14]


def loans(n_rows=240, seed=0):
    """Return a frame and its labels. Only `home` has missing values."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "home": rng.choice([*HOMES, None], n_rows),
            "debt": rng.normal(size=n_rows),
            "area": pd.Categorical(rng.choice(AREAS, n_rows), AREAS),
            "insured": rng.random(n_rows) < 0.3,
        }
    )
    odd_area = frame.area.astype(int) % 2
    margins = 2 * (frame.home == "rent") - 2 * frame.home.isna() + 2 * odd_area + frame.debt - 1
    return frame, (rng.random(n_rows) < expit(margins)).to_numpy(int)


def declared(frame):
    return frame.astype({"home": pd.CategoricalDtype(HOMES)})


def by_hand(frame):
    """The numbers, and then a column for each level of `home` and of `area`."""
    homes = [frame.home == home for home in HOMES] + [frame.home.isna()]
    areas = [frame.area.astype(float) == area for area in AREAS]
    return np.column_stack([frame.debt, frame.insured, *homes, *areas]).astype(float)
