"""Pickles without the rows of zeros that a wide X's unused columns leave in fitted arrays."""

from typing import Any

import numpy as np

# A smaller array is stored as it is.
MIN_BYTES = 2**20
# The key that marks a packed array. A pickle holds plain values, and no private class.
HELD_ROWS = "_held_rows"


def packed(value: Any) -> Any:
    """Return `value` with its arrays packed, in dicts and lists of any depth, where that pays."""
    if type(value) is dict:
        return {name: packed(item) for name, item in value.items()}
    if type(value) is list:
        return list(map(packed, value))
    if not isinstance(value, np.ndarray) or value.nbytes < MIN_BYTES:
        return value
    if value.dtype not in (np.float32, np.float64):
        return value
    bits = value.view(f"u{value.itemsize}")  # so that a negative zero comes back as it was
    held = bits.reshape(len(value), -1).any(axis=1)
    # A full array stays whole, so that joblib can still map it into memory.
    if held.mean() > 1 / 2:
        return value
    return {HELD_ROWS: np.packbits(held), "values": np.asarray(value[held]), "shape": value.shape}


def unpacked(value: Any) -> Any:
    """Undo `packed`."""
    if type(value) is list:
        return list(map(unpacked, value))
    if type(value) is not dict:
        return value
    if HELD_ROWS not in value:
        return {name: unpacked(item) for name, item in value.items()}
    array = np.zeros(value["shape"], value["values"].dtype)
    array[np.unpackbits(value[HELD_ROWS], count=len(array)).view(bool)] = value["values"]
    return array
