# The parts of a batch's rows that lie in a task's range of the columns.
#
# A task fetches its parts ahead of their turn. For one output the parts of short rows are copied
# into quads. A long row is read where it lies, so its part only says where that is.

from libc.stdint cimport int32_t, int64_t, uint32_t

from ..matrix.sparse_rows cimport (
    OVERREAD,
    Row,
    Surveyed,
    prefetch_values,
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
    # A row is short if its parts have up to so many values on average. Quads save a third of the
    # time at 17, and nothing at 180.
    SHORT_PART = 128
    LONGEST_SHORT_ROW = 1024
    PREFETCHED_VALUES = 256  # The processor finds the rest of a longer part by itself.
    PACE = 16  # quads between two bursts of prefetches
    # Quads are padded with spare columns. Rows take turns among them, or else each addition to the
    # padding would wait for the last.
    N_SPARE = 16
    IN_FLIGHT = 4  # batches: one each is being listed, fetched, multiplied and added


cdef enum:  # The kinds of rows. The first two are short.
    PLAIN, VALUED, LONG, N_KINDS


cdef struct Listed:
    const int64_t* cuts  # where the row's part starts, and ends
    uint32_t place  # in the slice


cdef struct LongPart:
    Row row
    int64_t place


cdef struct Parts:  # of one slice of a batch, in one task's columns
    Quads quads[2]  # of the plain rows, which have one common value, and of the valued ones
    LongPart* longs
    int64_t n_long
    double* factors  # that quads leave out, by place


cdef struct Share:  # one task's columns
    int64_t low, high
    bint cut  # whether the rows are ordered, or else each must be sifted for its part
    int64_t part  # which of a row's cuts it starts at
    double* weights
    const int32_t* slots  # each column's place among the weights, if there are several outputs
    int64_t width  # of a column's weights
    uint32_t spare  # the first of N_SPARE columns that X does not have
    bint distant  # whether the weights are beyond the caches
    char* scratch


cdef struct Cutter:  # of one slice of each batch, for one task
    Surveyed X
    Share share
    int64_t size  # of a slice
    const int64_t* cuts
    int64_t cuts_per_row  # one for each task, or 1 if the rows are not ordered
    int64_t longest_short
    int64_t packable  # A row that ends before this may be copied, and read past its end.
    Listed* listed[N_KINDS]
    int64_t n_listed[N_KINDS]
    Parts parts[IN_FLIGHT]


cdef inline void* carve(size_t* at, int64_t n_bytes) noexcept:
    """Return `at`, and move it on by whole cache lines, an odd number so that sets differ."""
    cdef size_t start = at[0]
    at[0] += 64 * ((n_bytes // 64 + 1) | 1)
    return <void*> start


cdef inline size_t make_room(Cutter* cutter, size_t at) noexcept:
    """Place the arrays from an address on, and return where they end."""
    cdef int64_t i, kind, n = cutter.size
    cdef int64_t n_values = n * (min(cutter.X.longest, cutter.longest_short) + 3) + 2 * OVERREAD
    cdef Parts* parts
    for kind in range(N_KINDS):
        cutter.listed[kind] = <Listed*> carve(&at, n * sizeof(Listed))
    for i in range(IN_FLIGHT):
        parts = cutter.parts + i
        parts.factors = <double*> carve(&at, 8 * n)
        parts.longs = <LongPart*> carve(&at, n * sizeof(LongPart))
        for kind in range(LONG):
            parts.quads[kind].columns = <uint32_t*> carve(&at, 4 * n_values)
            parts.quads[kind].rows = <uint32_t*> carve(&at, n_values)
        parts.quads[PLAIN].values = NULL
        parts.quads[VALUED].values = <double*> carve(&at, 8 * n_values)
    return at


cdef inline void prefetch_short(Row row) noexcept nogil:
    """A copy reads OVERREAD columns at a time, and half as many values."""
    cdef int64_t last = row.length - 1
    prefetch_values(row, (last | (OVERREAD - 1)) + 1, (last | (OVERREAD // 2 - 1)) + 1)


cdef inline void list_rows(Cutter* cutter, const uint32_t* order, double* factors) noexcept nogil:
    """Sort a slice's rows by kind. Ask memory for them, and for where the next slice's lie."""
    cdef int64_t i, n = cutter.size, stride = cutter.cuts_per_row, packable = cutter.packable
    cdef int64_t longest_short = cutter.longest_short, n_plain = 0, n_valued = 0, n_long = 0
    cdef Surveyed X = cutter.X
    cdef const int64_t* cuts
    cdef int64_t part = cutter.share.part
    cdef double common
    cdef bint is_long
    cdef Row row
    for i in range(n):
        cuts, common, factors[i] = cutter.cuts + order[i] * stride, X.common[order[i]], 1
        is_long = cuts[stride] - cuts[0] > longest_short or cuts[stride] >= packable
        row = row_from(&X.matrix, cuts[part], cuts[part + 1] - cuts[part], common)
        if is_long:
            cutter.listed[<int> LONG][n_long] = Listed(cuts + part, i)
            n_long += 1
        elif common:
            prefetch_short(row)
            cutter.listed[<int> PLAIN][n_plain], factors[i] = Listed(cuts + part, i), common
            n_plain += 1
        else:
            prefetch_short(row)
            cutter.listed[<int> VALUED][n_valued] = Listed(cuts + part, i)
            n_valued += 1
        cuts = cutter.cuts + order[n + i] * stride
        prefetch_bytes(cuts, 8 * stride)
        prefetch(cuts + stride)
        prefetch(X.common + order[n + i])
    cutter.n_listed[<int> PLAIN], cutter.n_listed[<int> VALUED] = n_plain, n_valued
    cutter.n_listed[<int> LONG] = n_long


cdef inline void copy_short(const Cutter* cutter, Parts* parts, int kind) noexcept nogil:
    cdef int64_t[2 * LONGEST_SHORT_ROW + OVERREAD] room
    cdef Surveyed X = cutter.X
    cdef Quads quads = parts.quads[kind]
    cdef Share share = cutter.share
    cdef const Listed* listed = cutter.listed[kind]
    cdef const int64_t* cuts
    cdef int64_t i, q = 0
    cdef char* scratch
    cdef Row row
    for i in range(cutter.n_listed[kind]):
        cuts = listed[i].cuts
        row = row_from(&X.matrix, cuts[0], cuts[1] - cuts[0], kind == PLAIN)
        if not share.cut:
            scratch = <char*> room
            row = row_within(row, share.low, share.high, &scratch)
        row_copy_quads(
            row, listed[i].place, share.spare + (4 * i & (N_SPARE - 1)), quads.columns + 4 * q,
            quads.values + 4 * q if kind == VALUED else NULL, quads.rows + q,
        )
        q += (row.length + 3) >> 2
    parts.quads[kind].n = q


cdef inline void locate_long(
    const Cutter* cutter, Parts* parts, const uint32_t* order
) noexcept nogil:
    cdef const Listed* listed = cutter.listed[<int> LONG]
    cdef const int64_t* cuts
    cdef int64_t i
    cdef double common
    parts.n_long = cutter.n_listed[<int> LONG]
    for i in range(parts.n_long):
        cuts, common = listed[i].cuts, cutter.X.common[order[listed[i].place]]
        parts.longs[i].row = row_from(&cutter.X.matrix, cuts[0], cuts[1] - cuts[0], common)
        parts.longs[i].place = listed[i].place


cdef inline void add_changes(
    const Share* share, const Parts* parts, const double* changes, const Parts* following,
    const Parts* coming,
) noexcept nogil:
    """Add a slice's rows. Their weights are in the cache, so memory fetches for the next two."""
    cdef int64_t i, kind, length, width = share.width
    cdef double* weights = share.weights
    cdef const LongPart* part
    for kind in range(LONG):
        if not share.distant:
            quads_add(parts.quads[kind], 0, parts.quads[kind].n, changes, weights)
            continue
        for i from 0 <= i < max(parts.quads[kind].n, following.quads[kind].n) by PACE:
            quads_prefetch(following.quads[kind], i, i + PACE, weights)
            quads_add(parts.quads[kind], i, i + PACE, changes, weights)
    for i in range(max(parts.n_long, coming.n_long)):
        if i < coming.n_long:
            length = min(coming.longs[i].row.length, <int64_t> PREFETCHED_VALUES)
            prefetch_values(coming.longs[i].row, length, length)
        if share.distant and share.cut and i < following.n_long:
            row_prefetch(following.longs[i].row, weights)
        if i >= parts.n_long:
            continue
        part = parts.longs + i
        if width == 1:
            row_add(part.row, changes[part.place], weights)
        else:
            row_add_lanes(part.row, changes + part.place * width, weights, share.slots, width)


cdef inline void form_margins(
    const Share* share, const Parts* parts, double* margins, char** scratch
) noexcept nogil:
    """Write a slice's margins, but for those of short rows that have no part here."""
    cdef int64_t i, width = share.width
    cdef double* weights = share.weights
    cdef LongPart* part
    for i in range(LONG):
        quads_dot(parts.quads[i], weights, margins)
    for i in range(parts.n_long):
        part = parts.longs + i
        if not share.cut:
            part.row = row_within(part.row, share.low, share.high, scratch)
        if width == 1:
            margins[part.place] = row_dot(part.row, weights)
        else:
            row_dot_lanes(part.row, weights, share.slots, width, margins + part.place * width)
