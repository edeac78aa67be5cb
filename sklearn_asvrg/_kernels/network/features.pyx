"""A first layer's inputs: rows of X, standardised as they are read.

Frequent columns are those that most minibatches hold, which is all of a dense X. They are gathered
into a dense block, with a constant after them. Those that have ramps also get their places among
the knots. Rare columns stay sparse.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from .ramps cimport locate
from ..simd.machine cimport prefetch_bytes
from ..matrix.rows cimport CSR32, DENSE, Rows, column_at, row_start, value_at
from ..simd cimport prefetch, vectorised

import numpy as np

cdef enum:
    # A minibatch's rows are scattered, so the processor cannot guess the next. A sparse row is
    # fetched in three stages: where it starts, its values, and its columns' slots.
    STARTS_AHEAD = 16
    ROWS_AHEAD = 8
    SLOTS_AHEAD = 2
    CACHED_SLOTS = 1 << 17  # So many stay in the second-level cache by themselves.
    ROWS_PER_TASK = 64
    # Stored values are sorted into frequent and rare by counting: a branch would be a coin toss.
    RUN = 256

ENTRY = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float64)])


cdef bint in_order(const int32_t[::1] slots, int64_t n_frequent):
    """Tell whether the frequent inputs are all of X's columns, each in its own place."""
    cdef int64_t j
    for j in range(slots.shape[0]):
        if slots[j] != j:
            return False
    return slots.shape[0] == n_frequent


cdef class Features:
    """X, and the way from its columns to inputs. `rare` has a factor and a rarity in each row."""

    def __init__(
        self,
        Rows X,
        const int32_t[::1] slots,
        const double[::1] centres,
        const double[::1] factors,
        const float[:, ::1] rare,
        double constant,
        double limit=np.inf,
    ):
        self.arrays = [X, slots, centres, factors, rare]
        self.inputs.X, self.inputs.slots = X.matrix, &slots[0]
        self.inputs.n_frequent = centres.shape[0]
        self.inputs.constant, self.inputs.limit = constant, limit
        if X.matrix.layout == DENSE and not in_order(slots, centres.shape[0]):
            self._list_columns(np.asarray(slots))
        if limit < INFINITY:
            self.set_bounds(np.float32([[-limit], [limit]]).repeat(centres.shape[0], axis=1))
        if centres.shape[0]:
            self.inputs.centres, self.inputs.factors = &centres[0], &factors[0]
        if rare.shape[0]:
            self.inputs.rare = <const RareColumn*> &rare[0, 0]

    def _list_columns(self, slots):
        used = np.flatnonzero(slots >= 0)
        cdef const int32_t[::1] columns = used[slots[used].argsort()].astype(np.int32)
        self.arrays.append(columns)
        if columns.shape[0]:
            self.inputs.columns = &columns[0]

    def set_bounds(self, const float[:, ::1] bounds):
        """`bounds` has two rows: each frequent column's lowest input, and its highest."""
        self.arrays.append(bounds)
        if bounds.shape[1]:
            self.inputs.lowest, self.inputs.highest = &bounds[0, 0], &bounds[1, 0]

    def add_ramps(
        self, const int32_t[::1] columns, const int32_t[::1] starts, const float[:, ::1] ramps
    ):
        """See `Ramps`. `ramps` has four rows: the lows, the highs, the slopes and the shifts."""
        self.arrays += columns, starts, ramps
        if ramps.shape[1]:
            self.inputs.ramps = Ramps(
                ramps.shape[1], columns.shape[0], &columns[0], &starts[0],
                &ramps[0, 0], &ramps[1, 0], &ramps[2, 0], &ramps[3, 0],
            )

    def read(self, const int64_t[::1] rows, floating[:, ::1] dense, int n_threads):
        """Fill `dense` with these rows' ramps, their frequent inputs and the constant."""
        cdef int64_t i
        for i in prange(
            rows.shape[0], nogil=True, num_threads=n_threads, schedule="static",
            chunksize=ROWS_PER_TASK,
        ):
            read_row(&self.inputs, rows[i], &dense[i, 0])

    def read_rare(self, const int64_t[::1] rows):
        """Return these rows' non-zero rare inputs, with fields row, column and value."""
        cdef int64_t n = rows.shape[0]
        entries = np.empty(most_entries(&self.inputs, &rows[0], n, n), ENTRY)
        cdef unsigned char[::1] space = entries.view(np.uint8)
        return entries[:gather(&self.inputs, &rows[0], n, <float*> NULL, <Entry*> &space[0])]


cdef inline void prefetch_row(const Matrix* X, int64_t row) noexcept nogil:
    cdef int64_t start = row_start(X, row), end = row_start(X, row + 1)
    cdef int64_t size = 4 if X.single else 8
    prefetch_bytes(<const char*> X.values + start * size, (end - start) * size)
    if X.layout != DENSE:
        size = 4 if X.layout == CSR32 else 8
        prefetch_bytes(<const char*> X.columns + start * size, (end - start) * size)


cdef inline void prefetch_ahead(
    const Inputs* inputs, const int64_t* rows, int64_t n_left
) noexcept nogil:
    """Fetch early for the rows that follow rows[0]. Long dense rows are left to the products."""
    cdef Matrix X = inputs.X
    cdef int64_t at
    if ROWS_AHEAD < n_left and (X.layout != DENSE or inputs.n_frequent < RUN):
        prefetch_row(&X, rows[ROWS_AHEAD])
    if X.layout == DENSE:
        return
    if STARTS_AHEAD < n_left:
        prefetch(<const char*> X.starts + rows[STARTS_AHEAD] * (4 if X.layout == CSR32 else 8))
    if SLOTS_AHEAD < n_left and X.n_columns > CACHED_SLOTS:
        for at in range(row_start(&X, rows[SLOTS_AHEAD]), row_start(&X, rows[SLOTS_AHEAD] + 1)):
            prefetch(inputs.slots + column_at(&X, at))


cdef inline void dense_row(const Inputs* inputs, int64_t row, floating* frequent) noexcept nogil:
    cdef int64_t j, n = inputs.n_frequent
    cdef const double* centres = inputs.centres
    cdef const double* factors = inputs.factors
    cdef const float* singles = <const float*> inputs.X.values
    cdef const double* doubles = <const double*> inputs.X.values
    cdef double value
    if inputs.columns != NULL:
        for j in range(n):
            value = value_at(&inputs.X, row * inputs.X.n_columns + inputs.columns[j])
            frequent[j] = <floating> ((value - centres[j]) * factors[j])
    elif inputs.X.single:
        for j in range(n):
            frequent[j] = <floating> ((singles[row * n + j] - centres[j]) * factors[j])
    else:
        for j in range(n):
            frequent[j] = <floating> ((doubles[row * n + j] - centres[j]) * factors[j])


cdef inline void sparse_frequent(
    const Inputs* inputs, int64_t row, floating* frequent
) noexcept nogil:
    cdef Matrix X = inputs.X
    cdef int64_t i, j, at, n, start = row_start(&X, row), end = row_start(&X, row + 1)
    cdef const double* centres = inputs.centres
    cdef const double* factors = inputs.factors
    cdef int64_t[RUN] found
    for j in range(inputs.n_frequent):
        frequent[j] = <floating> (-centres[j] * factors[j])
    while start < end:
        n = 0
        for at in range(start, min(start + RUN, end)):
            found[n] = at
            n += <uint32_t> inputs.slots[column_at(&X, at)] < inputs.n_frequent
        for i in range(n):
            at, j = found[i], inputs.slots[column_at(&X, found[i])]
            # Only a repeated index adds. The first is centred in float64, as a timestamp needs.
            if frequent[j] == <floating> (-centres[j] * factors[j]):
                frequent[j] = <floating> ((value_at(&X, at) - centres[j]) * factors[j])
            else:
                frequent[j] += <floating> (value_at(&X, at) * factors[j])
        start += RUN


cdef inline void own_inputs(const Inputs* inputs, int64_t row, floating* frequent) noexcept nogil:
    """Write a row's frequent inputs before their cut, and the constant."""
    if inputs.X.layout == DENSE:
        dense_row(inputs, row, frequent)
    elif inputs.n_frequent:
        sparse_frequent(inputs, row, frequent)
    frequent[inputs.n_frequent] = <floating> inputs.constant


cdef inline void cut(const Inputs* inputs, floating* frequent) noexcept nogil:
    cdef const float* lowest = inputs.lowest
    cdef const float* highest = inputs.highest
    cdef int64_t j
    if lowest != NULL:
        for j in range(inputs.n_frequent):
            frequent[j] = max(min(frequent[j], highest[j]), lowest[j])


cdef vectorised read_row(const Inputs* inputs, int64_t row, floating* dense) noexcept nogil:
    cdef Ramps ramps = inputs.ramps
    cdef int64_t column, k
    cdef floating u, clipped
    own_inputs(inputs, row, dense + ramps.n)
    for column in range(ramps.n_columns):
        u = dense[ramps.n + ramps.columns[column]]
        for k in range(ramps.starts[column], ramps.starts[column + 1]):
            clipped = min(max(u, ramps.lows[k]), ramps.highs[k])
            dense[k] = clipped * ramps.slopes[k] - ramps.shifts[k]
    cut(inputs, dense + ramps.n)


cdef inline int64_t sparse_rare(
    const Inputs* inputs, int64_t row, int32_t place, Entry* entries
) noexcept nogil:
    cdef Matrix X = inputs.X
    cdef int64_t at, column, n = 0, n_frequent = inputs.n_frequent
    cdef const int32_t* slots = inputs.slots
    cdef double value
    for at in range(row_start(&X, row), row_start(&X, row + 1)):
        column = slots[column_at(&X, at)] - n_frequent
        value = value_at(&X, at)
        entries[n].row, entries[n].column, entries[n].value = place, <int32_t> column, value
        n += (column >= 0) & (value != 0)
    return n


cdef inline void scale_rare(const Inputs* inputs, Entry* entries, int64_t n) noexcept nogil:
    """Turn stored values into inputs. One long loop keeps many factors on their way."""
    cdef const RareColumn* rare = inputs.rare
    cdef double value, limit = inputs.limit
    cdef int64_t e
    for e in range(n):
        if e + MOST_AHEAD < n:
            prefetch(rare + entries[e + MOST_AHEAD].column)
        value = entries[e].value * rare[entries[e].column].factor
        entries[e].value = max(min(value, limit), -limit)


cdef vectorised gather_rows(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows, floating* frequent, Entry* entries,
    int64_t* n_entries,
) noexcept nogil:
    cdef int64_t i, column
    cdef floating* own
    cdef floating* places
    for i in range(n_rows):
        prefetch_ahead(inputs, rows + i, n_rows - i)
        if frequent != NULL:
            own = frequent + i * (inputs.n_frequent + 1)
            places = places_in(inputs, n_rows, frequent)
            own_inputs(inputs, rows[i], own)
            for column in range(inputs.ramps.n_columns):
                places[column * n_rows + i] = own[inputs.ramps.columns[column]]
            cut(inputs, own)
        if entries != NULL and inputs.rare != NULL:
            n_entries[0] += sparse_rare(inputs, rows[i], <int32_t> i, entries + n_entries[0])
    scale_rare(inputs, entries, n_entries[0])


cdef int64_t gather(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows, floating* frequent, Entry* entries
) noexcept nogil:
    """Fill `frequent` and `entries`, either of which may be NULL, and return how many entries."""
    cdef int64_t n_entries = 0
    gather_rows(inputs, rows, n_rows, frequent, entries, &n_entries)
    if frequent != NULL:
        locate(&inputs.ramps, n_rows, places_in(inputs, n_rows, frequent))
    return n_entries


cdef int64_t most_entries(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows, int64_t block
) noexcept nogil:
    """Return the entries that `gather` needs room for, if it takes the rows a block at a time."""
    cdef int64_t i, held, most = 1, start = 0
    if inputs.rare == NULL:
        return most
    while start < n_rows:
        held = 0
        for i in range(start, min(start + block, n_rows)):
            held += row_start(&inputs.X, rows[i] + 1) - row_start(&inputs.X, rows[i])
        most = max(most, held)
        start += block
    return most
