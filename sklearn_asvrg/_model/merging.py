"""A table's networks and linear models as one plain ReLU network.

Its last hidden layer holds the members' units side by side. Their sums have two parts. The encoded
columns' part comes from a layer with a unit for each knot. The other columns' part is a matrix
product, which a first layer takes and hands on, so that a wide X meets only a narrow layer.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag

from .._data.table import Table, usual_bounds

Layer = tuple[np.ndarray, np.ndarray]  # a matrix of weights, and biases


def hidden_layers(
    table: Table, n_columns: int, networks: list[Layer], linear: list[Layer]
) -> list[Layer]:
    """Return the layers from X to these units, which are given on their `TableInputs`."""
    intercept = np.concatenate([biases for _, biases in networks + linear])
    of_columns = [coef[:n_columns] for coef, _ in networks + linear]
    if not len(table.encoded):
        return [(np.hstack(of_columns), intercept)]

    # The inputs are the networks' own ones, their ramps, and the linear models' own ones.
    n_own = len(table.encoded)
    ones, zeros = np.ones(n_own), np.zeros(n_own)
    ramps = np.hstack(
        [[*usual_bounds(n_own), ones, zeros], table.ramps, [*table.reach, ones, zeros]]
    )
    places = np.r_[:n_own, table.columns, :n_own]
    own_rows = np.r_[table.encoded, n_columns + np.arange(len(table.columns))]
    weights = block_diag(
        np.hstack([coef[own_rows] for coef, _ in networks], dtype=float),
        np.hstack([np.empty((n_own, 0)), *(coef[table.encoded] for coef, _ in linear)]),
    )
    (knots, knot_biases), mixing, offsets = knot_layer(n_own, places, ramps)
    units, unit_biases = mixing @ weights, offsets @ weights
    shifts = table.centres * table.factors
    if n_own == n_columns:
        first = table.factors[:, None] * knots, knot_biases - shifts @ knots
        return [first, (units, unit_biases + intercept)]

    # A ReLU hands on u as relu(u) - relu(-u). It hands on the other columns' sum s as
    # relu(s + top), where top is the most that the encoded columns can add: below that, the unit
    # is off anyway.
    ends = ramps[:2] * ramps[2] - ramps[3]
    tops = np.maximum(ends[0, :, None] * weights, ends[1, :, None] * weights).sum(axis=0)
    narrow = np.zeros((n_columns, 2 * n_own + len(intercept)), of_columns[0].dtype)
    np.concatenate(of_columns, axis=1, out=narrow[:, 2 * n_own :])
    narrow[table.encoded] = 0
    narrow[table.encoded, np.arange(n_own)] = table.factors
    narrow[table.encoded, n_own + np.arange(n_own)] = -table.factors
    handed_on = np.eye(len(intercept))
    return [
        (narrow, np.r_[-shifts, shifts, intercept + tops]),
        (block_diag(np.vstack([knots, -knots]), handed_on), np.r_[knot_biases, 0 * tops]),
        (np.vstack([units, handed_on]), unit_biases - tops),
    ]


def knot_layer(
    n_columns: int, places: np.ndarray, ramps: np.ndarray
) -> tuple[Layer, sp.csr_array, np.ndarray]:
    """Return (W, b), T and c such that these ramps of u are relu(u W + b) T + c.

    clip(u, low, high) is low + relu(u - low) - relu(u - high). Below the centre it is written
    from the other side, so that an outlier passes through half of the units, whose sum cancels.
    """
    lows, highs, slopes, shifts = ramps
    sides = np.where(highs > 0, 1.0, -1.0)
    near, far = np.where(sides > 0, [lows, highs], [highs, lows])
    # Ramps that end at one knot share its unit. Complex numbers sort as pairs, and quickly.
    ends = np.tile(2 * places + (sides > 0), 2) + 1j * np.r_[near, far]
    units, numbers = np.unique(ends, return_inverse=True)
    positions = numbers, np.tile(np.arange(len(places)), 2)
    mixing = sp.csr_array((np.r_[sides * slopes, -sides * slopes], positions))
    column, above = np.divmod(units.real.astype(int), 2)
    side, knot = np.where(above, 1.0, -1.0), units.imag
    coef = np.zeros((n_columns, len(units)))
    coef[column, np.arange(len(units))] = side
    return (coef, -side * knot), mixing, near * slopes - shifts
