# The stored values of a batch's rows, dealt out one by one to the tasks that own their columns.
#
# Among many tasks a short row has only a value or two for each, which is too little to handle as a
# part of a row. So a task fetches the rows of its own slice, and sorts their values by owner. The
# weights' cache lines go to the tasks at random. Each thus gets its share of the rare columns, and
# has frequent ones to work on while it waits for those.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..matrix.rows cimport CSR64, row_start
from ..matrix.sparse_rows cimport Row, Surveyed, prefetch_values, row_from
from ..simd cimport prefetch, prefetch_far
from ..simd.machine cimport claim_bytes, prefetch_bytes
from ..simd.tasks cimport task_of
from .parts cimport IN_FLIGHT, carve

cdef enum:
    # An entry has a value's column in its low bits, then its row's place, and then its owner.
    PLACE_SHIFT = 32
    PLACE_MASK = 0xFFFFFF
    OWNER_SHIFT = 56
    MAX_OWNERS = 256
    # A load that follows a scattered store may have to wait for its address. So the loops read so
    # many entries before they write any.
    AT_ONCE = 4


cdef struct Entries:
    uint64_t* entries
    double* values  # or NULL if each row has one common value
    int64_t n


cdef struct Pile:  # one slice of a batch
    Entries sorted
    uint32_t* starts  # of each owner's entries; then their end, and whether they have values
    double* factors  # that the entries leave out, by place


cdef struct Sorter:  # of one slice of each batch
    Surveyed X
    int64_t n_tasks
    int64_t size  # of a slice
    Entries unsorted
    uint32_t* ranks  # of each unsorted entry, among its owner's
    Pile piles[IN_FLIGHT]


cdef inline uint32_t owner_of(uint32_t column, uint32_t n_tasks) noexcept nogil:
    """One task owns the whole cache line that holds the column's weight."""
    return task_of(column >> 3, n_tasks)


cdef inline Entries carve_entries(size_t* at, int64_t n, bint valued) noexcept:
    cdef uint64_t* entries = <uint64_t*> carve(at, 8 * n)
    cdef double* values = <double*> carve(at, 8 * n) if valued else NULL
    return Entries(entries, values, n)


cdef inline size_t make_piles(Sorter* sorter, int64_t n_values, bint valued, size_t at) noexcept:
    """Place the task's arrays from an address on, and return where they end."""
    cdef int64_t i
    sorter.unsorted = carve_entries(&at, n_values, valued)
    sorter.ranks = <uint32_t*> carve(&at, 4 * n_values)
    for i in range(IN_FLIGHT):
        sorter.piles[i].sorted = carve_entries(&at, n_values, valued)
        sorter.piles[i].starts = <uint32_t*> carve(&at, 4 * (sorter.n_tasks + 2))
        sorter.piles[i].factors = <double*> carve(&at, 8 * sorter.size)
    return at


cdef inline Row row_or_none(const Surveyed* X, int64_t i) noexcept nogil:
    """A row beyond the last is empty."""
    cdef int64_t start = row_start(&X.matrix, i)
    cdef int64_t end = row_start(&X.matrix, min(i + 1, X.matrix.n_rows))
    return row_from(&X.matrix, start, end - start, X.common[i])


cdef inline void fetch_rows(const Sorter* sorter, const uint32_t* order) noexcept nogil:
    """Ask memory for a slice's rows, and for where the next slice's lie."""
    cdef Surveyed X = sorter.X
    cdef int64_t i, coming, start_size = 8 if X.matrix.layout == CSR64 else 4
    cdef Row row
    for i in range(sorter.size):
        row = row_or_none(&X, order[i])
        prefetch_values(row, row.length, row.length)
        coming = order[sorter.size + i]
        prefetch(<const char*> X.matrix.starts + coming * start_size)
        prefetch(X.common + coming)


cdef inline void list_entries(Row row, uint64_t place, uint32_t n_tasks, Entries to) noexcept nogil:
    """Write a row's entries after the first `to.n`."""
    cdef const int64_t* wide = <const int64_t*> row.columns
    cdef const uint32_t* narrow = <const uint32_t*> row.columns
    cdef int64_t k
    cdef uint32_t column
    for k in range(row.length):
        column = <uint32_t> wide[k] if row.wide else narrow[k]
        to.entries[to.n + k] = (
            column | place << PLACE_SHIFT | <uint64_t> owner_of(column, n_tasks) << OWNER_SHIFT
        )
    if row.values and row.single:
        for k in range(row.length):
            to.values[to.n + k] = (<const float*> row.values)[k]
    elif row.values:
        memcpy(to.values + to.n, row.values, 8 * row.length)
    elif to.values:
        for k in range(row.length):
            to.values[to.n + k] = 1


cdef inline void move_some(
    Entries listed, const uint32_t* starts, const uint32_t* ranks, Entries to, int64_t first,
    int64_t n,
) noexcept nogil:
    cdef uint64_t[AT_ONCE] entries
    cdef uint32_t[AT_ONCE] at
    cdef int64_t k
    for k in range(n):
        entries[k] = listed.entries[first + k]
        at[k] = starts[entries[k] >> OWNER_SHIFT] + ranks[first + k]
    for k in range(n):
        to.entries[at[k]] = entries[k]
    if listed.values:
        for k in range(n):
            to.values[at[k]] = listed.values[first + k]


cdef inline void sort_slice(
    const Sorter* sorter, const uint32_t* order, const Pile* pile
) noexcept nogil:
    """A counting sort. The values go along only if some row of the slice has no common one."""
    cdef uint32_t[MAX_OWNERS] counts
    cdef Surveyed X = sorter.X
    cdef Entries listed = sorter.unsorted, to = pile.sorted
    cdef int64_t i, n_tasks = sorter.n_tasks
    cdef uint32_t* ranks = sorter.ranks
    cdef uint32_t* starts = pile.starts
    cdef uint32_t at, owner
    cdef bint valued = False
    cdef Row row
    for i in range(sorter.size):
        valued |= X.common[order[i]] == 0
    if not valued:
        listed.values = NULL
    listed.n = 0
    for i in range(sorter.size):
        row = row_or_none(&X, order[i])
        list_entries(row, i, n_tasks, listed)
        pile.factors[i] = row.factor
        listed.n += row.length
    # Other cores have read these lines. Unless they are taken back now, each store would wait.
    claim_bytes(to.entries, 8 * listed.n)
    claim_bytes(to.values, 8 * listed.n if valued else 0)
    memset(counts, 0, 4 * n_tasks)
    for i in range(listed.n):
        owner = listed.entries[i] >> OWNER_SHIFT
        ranks[i] = at = counts[owner]
        counts[owner] = at + 1
    starts[0], starts[n_tasks + 1] = 0, valued
    for i in range(n_tasks):
        starts[i + 1] = starts[i] + counts[i]
    for i in range(listed.n // AT_ONCE):
        move_some(listed, starts, ranks, to, AT_ONCE * i, AT_ONCE)
    for i in range(listed.n // AT_ONCE * AT_ONCE, listed.n):
        move_some(listed, starts, ranks, to, i, 1)


cdef inline Entries entries_for(const Pile* pile, int64_t owner, int64_t n_tasks) noexcept nogil:
    cdef int64_t first = pile.starts[owner]
    cdef double* values = pile.sorted.values + first if pile.starts[n_tasks + 1] else NULL
    return Entries(pile.sorted.entries + first, values, pile.starts[owner + 1] - first)


cdef inline void fetch_entries(Entries some) noexcept nogil:
    """Ask the sorter's cache for what it has written."""
    prefetch_bytes(some.entries, 8 * some.n)
    prefetch_bytes(some.values, 8 * some.n if some.values else 0)


cdef inline void add_some(
    Entries some, int64_t first, int64_t n, const double* source, double* target, bint to_rows
) noexcept nogil:
    """Add each value, times the source at its column, to the target at its row; or the reverse."""
    cdef double[AT_ONCE] terms
    cdef uint32_t[AT_ONCE] at
    cdef uint32_t column, place
    cdef int64_t k
    for k in range(n):
        column = <uint32_t> some.entries[first + k]
        place = some.entries[first + k] >> PLACE_SHIFT & PLACE_MASK
        terms[k], at[k] = source[column if to_rows else place], place if to_rows else column
    if some.values:
        for k in range(n):
            terms[k] *= some.values[first + k]
    for k in range(n):
        target[at[k]] += terms[k]


cdef inline void add_entries(
    Entries some, const double* changes, double* weights, Entries following
) noexcept nogil:
    """Their weights are in the cache, so meanwhile memory fetches those of the next batch."""
    cdef int64_t i, k
    for i in range(some.n // AT_ONCE):
        if i < following.n // AT_ONCE:
            for k in range(AT_ONCE):
                prefetch_far(weights + <uint32_t> following.entries[AT_ONCE * i + k])
        add_some(some, AT_ONCE * i, AT_ONCE, changes, weights, False)
    for i in range(some.n // AT_ONCE * AT_ONCE, some.n):
        add_some(some, i, 1, changes, weights, False)


cdef inline void multiply_entries(
    Entries some, const double* weights, double* margins
) noexcept nogil:
    cdef int64_t i
    for i in range(some.n // AT_ONCE):
        add_some(some, AT_ONCE * i, AT_ONCE, weights, margins, True)
    for i in range(some.n // AT_ONCE * AT_ONCE, some.n):
        add_some(some, i, 1, weights, margins, True)
