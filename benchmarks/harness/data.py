"""The benchmarks' data: what needs no file, or else from the folder that SKLEARN_ASVRG_DATA names.

NAME.npz holds `y` and either `X` or the CSR arrays `data`, `indices`, `indptr` and `shape`.
Failing that, NAME or NAME.* is a LIBSVM file. Most of the originals are at
https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/. A table is tables/NAME.csv*, whose last
column is the target: a class if it holds strings.
"""

import os
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import train_test_split

from .generated import GENERATED

TRAINING_ROWS = {"mnist": 60_000, "cifar10_sample": 10_000}


def load(name: str, dtype: type = np.float64) -> tuple[Any, np.ndarray]:
    """Return X and y, with classes counted from 0 and 8-bit images scaled to [0, 1]."""
    if name in GENERATED:
        X, y = GENERATED[name]()
        return X.astype(dtype), y
    folder = _folder()
    paths = [*folder.glob(f"{name}.npz"), *folder.glob(name), *folder.glob(f"{name}.*")]
    if not paths:
        raise SystemExit(f"{folder} has no data set named {name}.")
    try:
        return _read(paths[0], dtype)
    except (EOFError, BadZipFile, zlib.error) as error:
        raise SystemExit(f"{paths[0]}: the archive is cut off or damaged: {error}") from None
    except (OSError, OverflowError, ValueError) as error:
        raise SystemExit(f"{paths[0]}: {error}") from None


def split(name: str) -> list[Any]:
    """Return X_train, X_test, y_train and y_test, in float32."""
    X, y = load(name, np.float32)
    if n := TRAINING_ROWS.get(name):
        return [X[:n], X[n:], y[:n], y[n:]]
    return train_test_split(X, y, random_state=0, stratify=y)


def is_table(name: str) -> bool:
    return name not in GENERATED and any((_folder() / "tables").glob(f"{name}.csv*"))


def table_paths(names: list[str]) -> dict[str, Path]:
    """No names are all the tables."""
    folder = _folder() / "tables"
    paths = sorted(path for name in names or "*" for path in folder.glob(f"{name}.csv*"))
    if not paths:
        raise SystemExit(f"{folder} has no such table.")
    return {path.name.split(".")[0]: path for path in paths}


def read_frame(path: Path) -> tuple[Any, np.ndarray]:
    """Return a pandas frame with categories and gaps, and y: floats for a regression."""
    import pandas as pd

    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X.columns = [f"x{position}" for position in range(X.shape[1])]  # LightGBM refuses some names.
    return X, y.to_numpy(float) if y.dtype.kind in "if" else pd.factorize(y)[0]


def read_table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Like `read_frame`, but X is an array of one-hot columns, with medians for missing numbers."""
    import pandas as pd

    X, y = read_frame(path)
    return pd.get_dummies(X.fillna(X.median(numeric_only=True))).to_numpy(float), y


def _folder() -> Path:
    if "SKLEARN_ASVRG_DATA" not in os.environ:
        raise SystemExit("Set SKLEARN_ASVRG_DATA to the folder that holds the data sets.")
    return Path(os.environ["SKLEARN_ASVRG_DATA"])


def _read(path: Path, dtype: type) -> tuple[Any, np.ndarray]:
    if path.suffix != ".npz":
        X, y = load_svmlight_file(path, dtype=dtype)
        # The reader's 64-bit indices are refused by some peers; the constructor narrows them.
        X = sp.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
        return X, np.unique(y, return_inverse=True)[1]
    stored = np.load(path)
    if "X" in stored:
        X = stored["X"]
        return X.astype(dtype) / (255 if X.dtype == np.uint8 else 1), stored["y"]
    arrays = stored["data"].astype(dtype), stored["indices"], stored["indptr"]
    return sp.csr_matrix(arrays, shape=tuple(stored["shape"])), stored["y"]
