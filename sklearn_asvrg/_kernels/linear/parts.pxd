# The parts of a batch's rows that lie in each task's columns.
#
# A task fetches the rows of its own slice ahead of their turn, and deals their parts out to all the
# tasks. For one output the parts of a short row are copied into quads. A long row is read where it
# lies, so its parts only say where that is.
#
# A copy costs more to send to another core than to make. So where the tasks are few, each deals
# every slice to itself alone.

from libc.stdint cimport int32_t, int64_t, uint32_t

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
from ..simd.machine cimport claim_bytes, prefetch_bytes
from .quads cimport Quads, quads_add, quads_dot, quads_fetch, quads_prefetch

cdef enum:
    # A row is short if its parts have up to so many values on average. Quads save a third of the
    # time at 17, and nothing at 180. They save less if they are sent to another core.
    SHORT_PART = 128
    SHORT_SENT_PART = 48
    LONGEST_SHORT_ROW = 1024
    PREFETCHED_VALUES = 256  # The processor finds the rest of a longer part by itself.
    PACE = 16  # quads between two bursts of prefetches
    # Quads are padded with spare columns. Rows take turns among them, or else each addition to the
    # padding would wait for the last.
    N_SPARE = 16
    IN_FLIGHT = 4  # batches: one each is being dealt, fetched, multiplied and added


cdef enum:  # The kinds of rows. The first two are short.
    PLAIN, VALUED, LONG, N_KINDS


cdef struct Listed:
    const int64_t* cuts  # where each part of the row starts
    uint32_t place  # in the slice


cdef struct LongPart:
    Row row
    int64_t place


cdef struct Parts:  # of one slice of a batch, in one task's columns
    Quads quads[2]  # of the plain rows, which have one common value, and of the valued ones
    LongPart* longs
    int64_t n_long


cdef struct Outbox:  # one slice of a batch
    Parts* parts  # for each task that is dealt to
    Parts room  # in which those lie end to end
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


cdef struct Dealer:  # of one slice of each batch
    Surveyed X
    const Share* shares
    int64_t first_task, n_tasks  # that it deals to
    int64_t size  # of a slice
    const int64_t* cuts
    int64_t cuts_per_row  # one for each task, or 1 if the rows are not ordered
    int64_t longest_short
    int64_t packable  # A row that ends before this may be copied, and read past its end.
    Listed* listed[N_KINDS]
    int64_t* n_listed  # of each kind
    Outbox outboxes[IN_FLIGHT]


cdef inline void* carve(size_t* at, int64_t n_bytes) noexcept:
    """Return `at`, and move it on by whole cache lines, an odd number so that sets differ."""
    cdef size_t start = at[0]
    at[0] += 64 * ((n_bytes // 64 + 1) | 1)
    return <void*> start


cdef inline size_t make_room(Dealer* dealer, size_t at) noexcept:
    """Place the task's arrays from an address on, and return where they end."""
    cdef int64_t i, kind, n = dealer.size, n_tasks = dealer.n_tasks
    cdef int64_t n_values = n * (min(dealer.X.longest, dealer.longest_short) + 3 * n_tasks)
    cdef Outbox* box
    n_values += 2 * OVERREAD
    dealer.n_listed = <int64_t*> carve(&at, 8 * N_KINDS)
    for kind in range(N_KINDS):
        dealer.listed[kind] = <Listed*> carve(&at, n * sizeof(Listed))
    for i in range(IN_FLIGHT):
        box = dealer.outboxes + i
        box.parts = <Parts*> carve(&at, n_tasks * sizeof(Parts))
        box.factors = <double*> carve(&at, 8 * n)
        box.room.longs = <LongPart*> carve(&at, n * n_tasks * sizeof(LongPart))
        for kind in range(LONG):
            box.room.quads[kind].columns = <uint32_t*> carve(&at, 4 * n_values)
            box.room.quads[kind].rows = <uint32_t*> carve(&at, n_values)
        box.room.quads[PLAIN].values = NULL
        box.room.quads[VALUED].values = <double*> carve(&at, 8 * n_values)
    return at


cdef inline void prefetch_array(const void* start, int64_t size) noexcept nogil:
    """Up to 128 bytes cost no branch."""
    cdef const char* first = <const char*> start
    prefetch(first)
    prefetch(first + min(size - 1, <int64_t> 64))
    prefetch_bytes(first + 128, size - 128)
    prefetch(first + size - 1)


cdef inline void prefetch_values(Row row, int64_t n_columns, int64_t n_values) noexcept nogil:
    prefetch_array(row.columns, n_columns * (8 if row.wide else 4))
    if row.values:
        prefetch_array(row.values, n_values * (4 if row.single else 8))


cdef inline void prefetch_short(Row row, bint is_one_part) noexcept nogil:
    """A copy reads OVERREAD columns at a time, and half as many values, from each part's start."""
    cdef int64_t last = row.length - 1
    if is_one_part:
        prefetch_values(row, (last | (OVERREAD - 1)) + 1, (last | (OVERREAD // 2 - 1)) + 1)
    else:
        prefetch_values(row, row.length + OVERREAD, row.length + OVERREAD // 2)


cdef inline void list_rows(
    const Dealer* dealer, const uint32_t* order, double* factors
) noexcept nogil:
    """Sort a slice's rows by kind. Ask memory for them, and for where the next slice's lie."""
    cdef int64_t i, n = dealer.size, stride = dealer.cuts_per_row, packable = dealer.packable
    cdef int64_t longest_short = dealer.longest_short, n_plain = 0, n_valued = 0, n_long = 0
    cdef Surveyed X = dealer.X
    cdef const int64_t* cuts
    cdef int64_t first = dealer.shares[dealer.first_task].part
    cdef int64_t last = dealer.shares[dealer.first_task + dealer.n_tasks - 1].part + 1
    cdef double common
    cdef bint is_long
    cdef Row row
    for i in range(n):
        cuts, common, factors[i] = dealer.cuts + order[i] * stride, X.common[order[i]], 1
        is_long = cuts[stride] - cuts[0] > longest_short or cuts[stride] >= packable
        row = row_from(&X.matrix, cuts[first], cuts[last] - cuts[first], common)
        if is_long:
            dealer.listed[<int> LONG][n_long] = Listed(cuts, i)
            n_long += 1
        elif common:
            prefetch_short(row, last - first == 1)
            dealer.listed[<int> PLAIN][n_plain], factors[i] = Listed(cuts, i), common
            n_plain += 1
        else:
            prefetch_short(row, last - first == 1)
            dealer.listed[<int> VALUED][n_valued] = Listed(cuts, i)
            n_valued += 1
        cuts = dealer.cuts + order[n + i] * stride
        prefetch_bytes(cuts, 8 * stride)
        prefetch(cuts + stride)
        prefetch(X.common + order[n + i])
    dealer.n_listed[<int> PLAIN], dealer.n_listed[<int> VALUED] = n_plain, n_valued
    dealer.n_listed[<int> LONG] = n_long


cdef inline void reclaim(const Dealer* dealer, const Outbox* box) noexcept nogil:
    """Take back the cache lines of a box that other cores have read, or each store would wait."""
    cdef const Parts* last = box.parts + dealer.n_tasks - 1
    cdef int64_t kind, n_quads
    cdef Quads room
    for kind in range(LONG):
        room = box.room.quads[kind]
        n_quads = last.quads[kind].rows + last.quads[kind].n - room.rows
        claim_bytes(room.columns, 16 * n_quads)
        claim_bytes(room.rows, 4 * n_quads)
        if room.values:
            claim_bytes(room.values, 32 * n_quads)
    claim_bytes(box.room.longs, dealer.n_tasks * last.n_long * sizeof(LongPart))
    claim_bytes(box.parts, dealer.n_tasks * sizeof(Parts))


cdef inline void deal_short(const Dealer* dealer, const Outbox* box, int kind) noexcept nogil:
    cdef int64_t[2 * LONGEST_SHORT_ROW + OVERREAD] room
    cdef Surveyed X = dealer.X
    cdef Quads quads = box.room.quads[kind]
    cdef const Listed* listed = dealer.listed[kind]
    cdef const int64_t* cuts
    cdef int64_t i, q, task, n = dealer.n_listed[kind]
    cdef char* scratch
    cdef Share share
    cdef Row row
    for task in range(dealer.n_tasks):
        share, q = dealer.shares[dealer.first_task + task], 0
        for i in range(n):
            cuts = listed[i].cuts + share.part
            row = row_from(&X.matrix, cuts[0], cuts[1] - cuts[0], kind == PLAIN)
            if not share.cut:
                scratch = <char*> room
                row = row_within(row, share.low, share.high, &scratch)
            row_copy_quads(
                row, listed[i].place, share.spare + (4 * i & (N_SPARE - 1)), quads.columns + 4 * q,
                quads.values + 4 * q if kind == VALUED else NULL, quads.rows + q,
            )
            q += (row.length + 3) >> 2
        box.parts[task].quads[kind] = Quads(quads.columns, quads.values, quads.rows, q)
        quads.columns += 4 * q
        quads.rows += q
        if kind == VALUED:
            quads.values += 4 * q


cdef inline void deal_long(
    const Dealer* dealer, const Outbox* box, const uint32_t* order
) noexcept nogil:
    cdef const Listed* listed = dealer.listed[<int> LONG]
    cdef const int64_t* cuts
    cdef LongPart* longs
    cdef int64_t i, task, n = dealer.n_listed[<int> LONG]
    cdef double common
    for task in range(dealer.n_tasks):
        longs = box.room.longs + task * n
        box.parts[task].longs, box.parts[task].n_long = longs, n
        for i in range(n):
            cuts = listed[i].cuts + dealer.shares[dealer.first_task + task].part
            common = dealer.X.common[order[listed[i].place]]
            longs[i].row = row_from(&dealer.X.matrix, cuts[0], cuts[1] - cuts[0], common)
            longs[i].place = listed[i].place


cdef inline void fetch_parts(const Parts* parts) noexcept nogil:
    """Ask the dealer's cache for what it has written."""
    quads_fetch(parts.quads[PLAIN])
    quads_fetch(parts.quads[VALUED])
    prefetch_bytes(parts.longs, parts.n_long * sizeof(LongPart))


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
