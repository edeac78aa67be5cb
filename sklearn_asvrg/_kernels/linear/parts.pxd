# The parts of a batch's rows that lie in one task's columns.
#
# They are found, and fetched from memory, ahead of their turn. For one output the short ones are
# then copied into quads. The others are read where they lie.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..matrix.sparse_rows cimport (
    OVERREAD,
    Row,
    Surveyed,
    row_add,
    row_add_lanes,
    row_copy_quads,
    row_dot,
    row_dot_lanes,
    row_from,
    row_prefetch,
    row_within,
)
from ..simd cimport prefetch
from ..simd.machine cimport prefetch_bytes
from .quads cimport Quads, quads_add, quads_dot, quads_prefetch

cdef enum:
    SHORT = 128  # values. Quads save a third of the time at 17, and nothing at 180.
    PREFETCHED_VALUES = 256  # The processor finds the rest of a longer row by itself.
    PACE = 16  # quads between two bursts of prefetches


cdef struct ShortPart:
    int64_t start
    int32_t length
    uint32_t place  # in the batch


cdef struct LongPart:
    Row row
    int64_t place


cdef struct Parts:  # of one batch. Pairs are for the rows with one common value, and for the rest.
    ShortPart* shorts[2]
    int64_t n_short[2]
    Quads quads[2]
    double* factors  # that quads leave out, by place
    LongPart* longs
    int64_t n_long


cdef struct Share:  # one task's columns
    Surveyed X
    int64_t n  # rows in a batch
    int64_t low, high
    bint cut  # whether the rows are ordered, or else each must be sifted for its part
    const int64_t* cuts  # where the part of each row starts, `stride` apart
    int64_t stride
    int64_t packable  # A part that starts before this may be copied, and read past its end.
    double* weights
    const int32_t* slots  # each column's place among the weights, if there are several outputs
    int64_t width  # of a column's weights
    uint32_t spare  # the first of four columns that X does not have
    bint distant  # whether the weights are beyond the caches
    char* scratch
    Parts parts[3]  # of three batches, in turn
    char padding[128]


cdef inline void* carve(size_t* at, int64_t n_bytes) noexcept:
    """Return `at`, and move it on by whole cache lines, an odd number so that sets differ."""
    cdef size_t start = at[0]
    at[0] += 64 * ((n_bytes // 64 + 1) | 1)
    return <void*> start


cdef inline size_t make_room(Share* share, size_t at) noexcept:
    """Place the task's arrays from an address on, and return where they end."""
    cdef int64_t i, valued, n = share.n, longest = share.X.longest
    cdef int64_t n_values = n * (min(longest, <int64_t> SHORT) + 3) + OVERREAD
    cdef Parts* parts
    for i in range(3):
        parts = share.parts + i
        parts.longs = <LongPart*> carve(&at, n * sizeof(LongPart))
        parts.factors = <double*> carve(&at, 8 * n)
        for valued in range(2):
            parts.shorts[valued] = <ShortPart*> carve(&at, n * sizeof(ShortPart))
            parts.quads[valued].columns = <uint32_t*> carve(&at, 4 * n_values)
            parts.quads[valued].rows = <uint32_t*> carve(&at, n_values)
            parts.quads[valued].values = <double*> carve(&at, 8 * n_values) if valued else NULL
    share.scratch = <char*> carve(&at, 0 if share.cut else n * 16 * (longest + 1))
    return at


cdef inline void prefetch_array(const void* start, int64_t size) noexcept nogil:
    """Up to 128 bytes cost no branch."""
    cdef const char* first = <const char*> start
    prefetch(first)
    prefetch(first + min(size - 1, <int64_t> 64))
    prefetch_bytes(first + 128, size - 128)
    prefetch(first + size - 1)


cdef inline void prefetch_part(Row row, int64_t step) noexcept nogil:
    """Its values will be read `step` at a time, and its columns twice as many."""
    cdef int64_t last = min(row.length, <int64_t> PREFETCHED_VALUES) - 1
    prefetch_array(row.columns, ((last | (2 * step - 1)) + 1) * (8 if row.wide else 4))
    if row.values:
        prefetch_array(row.values, ((last | (step - 1)) + 1) * (4 if row.single else 8))


cdef inline void find_parts(
    const Share* share, const uint32_t* order, int64_t first, int64_t n, Parts* parts
) noexcept nogil:
    """Note the parts of n rows, from place `first` on, and ask memory where the next n lie."""
    cdef int64_t i, start, length, stride = share.stride, packable = share.packable
    cdef const int64_t* cuts = share.cuts
    cdef Surveyed X = share.X
    if not first:
        parts.n_short[0] = parts.n_short[1] = parts.n_long = 0
    cdef ShortPart* plain = parts.shorts[0] + parts.n_short[0]
    cdef ShortPart* valued = parts.shorts[1] + parts.n_short[1]
    cdef double* factors = parts.factors + first
    cdef double common
    cdef Row row
    for i in range(n):
        start, common = cuts[order[i] * stride], X.common[order[i]]
        length, factors[i] = cuts[order[i] * stride + 1] - start, 1
        row = row_from(&X.matrix, start, length, common)
        if length > SHORT or start >= packable:
            parts.longs[parts.n_long] = LongPart(row, first + i)
            parts.n_long += 1
        elif common:
            prefetch_part(row, OVERREAD // 2)
            plain[0], factors[i] = ShortPart(start, length, first + i), common
            plain += 1
        else:
            prefetch_part(row, OVERREAD // 2)
            valued[0] = ShortPart(start, length, first + i)
            valued += 1
        prefetch(cuts + order[n + i] * stride)
        prefetch(cuts + order[n + i] * stride + 1)
        prefetch(X.common + order[n + i])
    parts.n_short[0], parts.n_short[1] = plain - parts.shorts[0], valued - parts.shorts[1]


cdef inline void pack_parts(const Share* share, Parts* parts, bint valued) noexcept nogil:
    cdef int64_t[2 * SHORT + OVERREAD] room
    cdef Surveyed X = share.X
    cdef Quads quads = parts.quads[valued]
    cdef const ShortPart* shorts = parts.shorts[valued]
    cdef int64_t i, q = 0, n = parts.n_short[valued], spare = share.spare
    cdef bint cut = share.cut
    cdef char* scratch
    cdef Row row
    for i in range(n):
        row = row_from(&X.matrix, shorts[i].start, shorts[i].length, not valued)
        if not cut:
            scratch = <char*> room
            row = row_within(row, share.low, share.high, &scratch)
        row_copy_quads(
            row, shorts[i].place, spare, quads.columns + 4 * q,
            quads.values + 4 * q if valued else NULL, quads.rows + q,
        )
        q += (row.length + 3) >> 2
    parts.quads[valued].n = q


cdef inline void add_changes(const Share* share, int64_t batch, double* changes) noexcept nogil:
    """Add a batch's rows. Their weights are in the cache, so memory fetches for the next two."""
    cdef Parts parts = share.parts[batch % 3], following = share.parts[(batch + 1) % 3]
    cdef Parts coming = share.parts[(batch + 2) % 3]
    cdef int64_t i, k, width = share.width
    cdef double* weights = share.weights
    cdef const LongPart* part
    if width == 1:
        for i in range(share.n):
            changes[i] *= parts.factors[i]
    for k in range(2):
        if not share.distant:
            quads_add(parts.quads[k], 0, parts.quads[k].n, changes, weights)
            continue
        for i from 0 <= i < max(parts.quads[k].n, following.quads[k].n) by PACE:
            quads_prefetch(following.quads[k], i, i + PACE, weights)
            quads_add(parts.quads[k], i, i + PACE, changes, weights)
    for i in range(max(parts.n_long, coming.n_long)):
        if i < coming.n_long:
            prefetch_part(coming.longs[i].row, 1)
        if share.distant and share.cut and i < following.n_long:
            row_prefetch(following.longs[i].row, weights)
        if i >= parts.n_long:
            continue
        part = parts.longs + i
        if width == 1:
            row_add(part.row, changes[part.place], weights)
        else:
            row_add_lanes(part.row, changes + part.place * width, weights, share.slots, width)


cdef inline void form_margins(const Share* share, Parts* parts, double* margins) noexcept nogil:
    cdef int64_t i, width = share.width
    cdef char* scratch = share.scratch
    cdef double* weights = share.weights
    cdef LongPart* part
    if width == 1:
        memset(weights + share.spare, 0, 8 * 4)
        memset(margins, 0, 8 * share.n)
        for i in range(2):
            quads_dot(parts.quads[i], weights, margins)
        for i in range(share.n):
            margins[i] *= parts.factors[i]
    for i in range(parts.n_long):
        part = parts.longs + i
        if not share.cut:
            part.row = row_within(part.row, share.low, share.high, &scratch)
        if width == 1:
            margins[part.place] = row_dot(part.row, weights)
        else:
            row_dot_lanes(part.row, weights, share.slots, width, margins + part.place * width)
