"""SDCA on all threads: a batch of rows is solved at once, against the same weights.

Each task owns a range of the columns, whose weights never leave its core's cache, and a slice of
each batch. So two phases take turns. By columns, the tasks add the last batch's changes to their
weights and form their parts of this batch's margins. By rows, they add up those parts and solve.
While it waits for the others, a task deals out the rows of a later batch: see `parts`.

Every column moves by `step` times its part of the changes, but a capped one by less. The intercept
is a capped column that comes after all the others.
"""

import numpy as np

from cython.parallel cimport parallel
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from ..loss.scalar cimport ScalarLoss
from ..loss.scalar_step cimport GROUP, Group, solve_scalar
from ..loss.softmax_step cimport Lanes, Softmaxes, solve_softmax
from ..matrix.sparse_rows cimport LANES, OVERREAD, SparseRows
from ..simd cimport prefetch, sum_doubles, vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.openmp cimport omp_get_thread_num
from ..simd.phases cimport Task, end_task, is_simulated, next_task, publish, report_phase
from .dual cimport BATCHES_AHEAD, Record
from .parts cimport (
    IN_FLIGHT,
    LONGEST_SHORT_ROW,
    N_SPARE,
    PLAIN,
    SHORT_PART,
    SHORT_SENT_PART,
    VALUED,
    Dealer,
    LongPart,
    Outbox,
    Parts,
    Share,
    add_changes,
    deal_long,
    deal_short,
    fetch_parts,
    form_margins,
    list_rows,
    make_room,
    prefetch_array,
    reclaim,
)

cdef enum:
    # Asking ahead for weights costs a sixth while they are cached, and else saves as much. It pays
    # from this many times the root of a part's length, as a long one overlaps its own misses.
    CACHED_WEIGHTS = 150_000
    APART = 512  # Doubles between two tasks' memory, as a processor reads past an array.
    LEAD = 3  # A task starts to fetch a slice's rows so many batches before it solves them.

SPARE_COLUMNS = APART  # that the weights of one output have beyond X's, for each task
LEAST_DEALING_TASKS = 4  # Fewer do not deal to each other.


cdef struct Ascent:
    void* loss  # a `ScalarLoss`, if there is one output
    const double* targets
    int64_t n_rows, n_tasks, n_outputs
    int64_t width  # of a column's weights: the outputs, in whole lanes if there are several
    int64_t size  # of a task's slice of a batch
    int64_t n_batches
    const uint32_t* order  # by task, batch and place in the slice; n_rows stands for no row
    const double* offsets  # fixed parts of the margins, row by row, or NULL
    Record* records
    double* state  # each row's logits and q, for several outputs
    double* weights
    double* intercepts
    double step
    # The capped columns, task by task.
    const int64_t* capped_bounds
    const int64_t* capped
    const double* scales
    double* capped_sums
    # What tasks send each other. A letter has an entry for each row of a slice, and then one for
    # the intercept.
    double* mail
    int64_t letter_size
    Dealer* dealers  # for each slice, or else for each task and slice
    bint deals_out
    # What each keeps to itself.
    Share* shares
    double* work
    int64_t work_size


cdef inline const uint32_t* slice_of(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    return a.order + (task * (a.n_batches + BATCHES_AHEAD) + batch) * a.size


cdef inline double* margins_from(const Ascent* a, int64_t writer, int64_t reader) noexcept nogil:
    return a.mail + (writer * (a.n_tasks + 1) + reader) * (a.letter_size + APART)


cdef inline double* changes_from(const Ascent* a, int64_t writer) noexcept nogil:
    return margins_from(a, writer, a.n_tasks)


cdef inline const Dealer* dealer_of(const Ascent* a, int64_t owner, int64_t reader) noexcept nogil:
    return a.dealers + (owner if a.deals_out else reader * a.n_tasks + owner)


cdef inline const Outbox* outbox_of(const Dealer* dealer, int64_t batch) noexcept nogil:
    return dealer.outboxes + batch % IN_FLIGHT


cdef inline Parts* parts_from(
    const Ascent* a, int64_t batch, int64_t owner, int64_t reader
) noexcept nogil:
    """Return the parts of the owner's slice that lie in the reader's columns."""
    cdef const Dealer* dealer = dealer_of(a, owner, reader)
    return outbox_of(dealer, batch).parts + reader - dealer.first_task


cdef inline void move_capped(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    """Take back the part of their moves that the capped columns do not make."""
    cdef int64_t i, k, width = a.width, first = a.capped_bounds[task]
    cdef int64_t n = a.capped_bounds[task + 1] - first
    cdef double* sums = a.work + (task + 1) * a.work_size - APART - 2 * n * width
    cdef double* kept = sums + n * width
    cdef const int64_t* places = a.capped + first
    cdef const double* scales = a.scales + first
    cdef double* weights = a.weights
    cdef double moved
    if batch == 0:
        for i in range(n):
            memcpy(kept + i * width, weights + places[i] * width, 8 * width)
            memset(sums + i * width, 0, 8 * width)
    if width == 1:
        for i in range(n):
            moved = weights[places[i]] - kept[i]
            sums[i] += moved
            weights[places[i]] = kept[i] = kept[i] + scales[i] * moved
    else:
        for i in range(n):
            weights = a.weights + places[i] * width - i * width
            for k in range(i * width, (i + 1) * width):
                moved = weights[k] - kept[k]
                sums[k] += moved
                weights[k] = kept[k] = kept[k] + scales[i] * moved
    if batch == a.n_batches:
        for k in range(n * width):
            a.capped_sums[first * width + k] += sums[k]


cdef vectorised look_ahead(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const Dealer* dealer
    cdef const uint32_t* order
    cdef int64_t owner
    if a.deals_out and batch >= IN_FLIGHT:
        reclaim(a.dealers + task, outbox_of(a.dealers + task, batch))
    for owner in range(a.n_tasks):
        if owner == task or not a.deals_out:
            dealer, order = dealer_of(a, owner, task), slice_of(a, batch, owner)
            list_rows(dealer, order, outbox_of(dealer, batch).factors)
            prefetch_bytes(order + 2 * a.size, 4 * a.size)


cdef vectorised deal(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const Dealer* dealer
    cdef int64_t owner
    for owner in range(a.n_tasks):
        if owner == task or not a.deals_out:
            dealer = dealer_of(a, owner, task)
            deal_short(dealer, outbox_of(dealer, batch), PLAIN)
            deal_short(dealer, outbox_of(dealer, batch), VALUED)
            deal_long(dealer, outbox_of(dealer, batch), slice_of(a, batch, owner))


cdef vectorised by_columns(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, writer, k, width = a.width, of_intercept = a.size * width
    cdef Share* share = a.shares + task
    cdef double* margins = a.work + task * a.work_size
    cdef char* scratch = share.scratch
    cdef const double* changes
    cdef const Parts* coming
    cdef bint has_intercept = task == a.n_tasks - 1
    for writer in range(a.n_tasks):
        if writer != task:
            prefetch_bytes(changes_from(a, writer), 8 * a.letter_size)
            prefetch_array(parts_from(a, batch + 1, writer, task), sizeof(Parts))
    if batch:
        for i in range(a.n_tasks):
            writer = (task + i) % a.n_tasks  # Its own come first, while the others' travel.
            changes, coming = changes_from(a, writer), parts_from(a, batch + 1, writer, task)
            if writer != task and a.deals_out:
                fetch_parts(coming)
            add_changes(
                share, parts_from(a, batch - 1, writer, task), changes,
                parts_from(a, batch, writer, task), coming,
            )
            if has_intercept:
                for k in range(width):
                    a.intercepts[k] += changes[of_intercept + k]
    move_capped(a, batch, task)
    if width == 1:
        memset(share.weights + share.spare, 0, 8 * N_SPARE)
        memset(margins, 0, 8 * a.n_tasks * a.letter_size)
    for i in range(a.n_tasks):
        form_margins(share, parts_from(a, batch, i, task), margins + i * a.letter_size, &scratch)
        if has_intercept:
            for k in range(width):
                margins[i * a.letter_size + of_intercept + k] = a.intercepts[k]
    # A store to a line that another core has read waits for that core. In one burst they overlap.
    for i in range(a.n_tasks):
        memcpy(margins_from(a, task, i), margins + i * a.letter_size, 8 * a.letter_size)


cdef inline const double* intercepts_for(const Ascent* a, int64_t reader) noexcept nogil:
    return margins_from(a, a.n_tasks - 1, reader) + a.size * a.width


cdef inline float marked(double gap) noexcept nogil:
    """A row that comes twice in a batch is solved once. A negative gap marks it until the end."""
    return -fabs(gap) - 1e-30


cdef inline void solve_group(
    const Ascent* a, const uint32_t* order, const double* factors, int64_t own, int64_t at,
    int64_t n, double* changes,
) noexcept nogil:
    """Solve n rows of a scalar loss, from place `at` of the task's slice on."""
    cdef Group rows
    cdef double costs[GROUP]
    cdef Record* record
    cdef int64_t i, task
    for i in range(n):
        record = a.records + order[i]
        costs[i] = record.cost if record.gap >= 0 else 0
        rows.targets[i] = a.targets[min(<int64_t> order[i], a.n_rows - 1)]
        rows.own[i], rows.slopes[i] = record.margin, record.slope
        rows.curvatures[i], rows.conditions[i], rows.margins[i] = record.curvature, record.norm, 0
        record.gap = marked(record.gap)
    for task in range(a.n_tasks):
        for i in range(n):
            rows.margins[i] += margins_from(a, task, own)[at + i]
    cdef double intercept = intercepts_for(a, own)[0]
    for i in range(n):
        rows.margins[i] = factors[i] * rows.margins[i] + intercept
        rows.conditions[i] *= costs[i] * a.step
    if a.offsets:
        for i in range(n):
            rows.margins[i] += a.offsets[order[i]] if costs[i] else 0
    solve_scalar(<ScalarLoss> a.loss, &rows, n)
    for i in range(n):
        changes[i] = -a.step * costs[i] * rows.changes[i]
    for i in range(n):
        if costs[i]:
            record = a.records + order[i]
            record.margin, record.slope = rows.own[i], rows.slopes[i]
            record.curvature, record.gap = rows.curvatures[i], marked(rows.gaps[i])


cdef inline void solve_lanes(
    const Ascent* a, const uint32_t* order, int64_t own, int64_t at, int64_t n_rows,
    double* changes, Lanes* work,
) noexcept nogil:
    """The same for several outputs. A lane without a row repeats the first."""
    cdef int64_t i, k, task, lane, row, place, n = a.n_outputs, width = a.width
    cdef Softmaxes rows
    cdef double costs[LANES]
    cdef Record* record
    cdef double* state
    cdef const double* margins
    rows.margins, rows.logits, rows.q = work, work + n, work + 2 * n
    rows.before, rows.steps, rows.ease = work + 3 * n, work + 4 * n, work + 5 * n
    for i in range(LANES):
        lane = i if i < n_rows else 0
        row, place = order[lane], at + lane
        record, state = a.records + row, a.state + 2 * n * row
        costs[i] = a.step * record.cost if record.gap >= 0 else 0
        rows.conditions.of[i] = a.step * record.cost * record.norm
        record.gap = marked(record.gap)
        for k in range(n):
            rows.logits[k].of[i], rows.q[k].of[i] = state[k], state[n + k]
            rows.margins[k].of[i] = a.offsets[row * n + k] if a.offsets and costs[i] else 0
            rows.margins[k].of[i] += intercepts_for(a, own)[k]
        for task in range(a.n_tasks):
            margins = margins_from(a, task, own) + place * width
            for k in range(n):
                rows.margins[k].of[i] += margins[k]
    solve_softmax(&rows, n)
    memset(changes, 0, 8 * n_rows * width)
    for i in range(n_rows):
        if not costs[i]:
            continue
        record, state = a.records + order[i], a.state + 2 * n * order[i]
        record.curvature, record.gap = rows.curvatures.of[i], marked(rows.gaps.of[i])
        for k in range(n):
            state[k], state[n + k] = rows.logits[k].of[i], rows.q[k].of[i]
            changes[i * width + k] = costs[i] * (rows.before[k].of[i] - rows.q[k].of[i])


cdef vectorised by_rows(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, k, coming, width = a.width, n = a.size
    cdef const uint32_t* order = slice_of(a, batch, task)
    cdef const double* factors = outbox_of(dealer_of(a, task, task), batch).factors
    cdef double* changes = a.work + task * a.work_size
    cdef double* totals = changes + n * width
    for i in range(a.n_tasks):
        if i != task:
            prefetch_bytes(margins_from(a, i, task), 8 * a.letter_size)
    if width == 1:
        for i from 0 <= i < n by GROUP:
            solve_group(
                a, order + i, factors + i, task, i, min(<int64_t> GROUP, n - i), changes + i
            )
        totals[0] = sum_doubles(changes, n)
        for i in range(n):
            changes[i] *= factors[i]
    else:
        for i from 0 <= i < n by LANES:
            solve_lanes(
                a, order + i, task, i, min(<int64_t> LANES, n - i), changes + i * width,
                <Lanes*> (changes + a.n_tasks * a.letter_size),
            )
        memset(totals, 0, 8 * width)
        for i in range(n):
            for k in range(width):
                totals[k] += changes[i * width + k]
    memcpy(changes_from(a, task), changes, 8 * a.letter_size)
    for i in range(n):
        a.records[order[i]].gap = fabs(a.records[order[i]].gap)
        coming = order[n + i]
        prefetch(a.records + coming)
        prefetch(&a.records[coming].extra_visits)  # A record may lie across two cache lines.
        if width == 1:
            prefetch(a.targets + coming)
        else:
            prefetch_array(a.state + 2 * a.n_outputs * coming, 16 * a.n_outputs)


cdef int64_t bytes_received(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    """Return the size of the parts that other tasks have dealt to this one."""
    cdef int64_t writer, total = 0
    cdef const Parts* parts
    for writer in range(a.n_tasks):
        if writer != task and a.deals_out:
            parts = parts_from(a, batch, writer, task)
            total += 20 * parts.quads[<int> PLAIN].n + 52 * parts.quads[<int> VALUED].n
            total += sizeof(Parts) + parts.n_long * sizeof(LongPart)
    return total


cdef void take_part(const Ascent* a, Task* tasks, int64_t own) noexcept nogil:
    """While its result travels, and the others catch up, a task prepares a later batch.

    The others may read what it has prepared once it has published again.
    """
    cdef int64_t phase, batch, task, patience = 0, letters = 8 * (a.n_tasks - 1) * a.letter_size
    for phase in range(2 * (LEAD + a.n_batches)):
        batch = (phase + 1) // 2 - LEAD
        while (task := next_task(tasks, a.n_tasks, phase, own, &patience)) >= 0:
            if phase % 2 == 0:
                if batch >= 0:
                    by_rows(a, batch, task)
                publish(tasks + task, phase)
                look_ahead(a, batch + LEAD, task)
            else:
                if batch >= 0:
                    by_columns(a, batch, task)
                publish(tasks + task, phase)
                deal(a, batch + LEAD - 1, task)
            end_task(tasks + task, phase)
            if is_simulated() and phase % 2 and batch >= 0:
                report_phase(letters + bytes_received(a, batch, task))
            elif is_simulated():
                report_phase(letters)


cdef void* allot(list held, int64_t n_bytes) except NULL:
    """Return memory that starts a cache line, and lasts as long as `held`."""
    cdef char[::1] memory = np.empty(n_bytes + 8 * APART, np.int8)
    held.append(memory)
    return &memory[0] + (-<size_t> &memory[0]) % 64


cdef Share* share_columns(
    list held, SparseRows X, const int64_t[::1] bounds, const int32_t[::1] slots,
    double[:, ::1] weights, int64_t batch_size,
) except NULL:
    cdef int64_t task, n_tasks = bounds.shape[0] - 1
    cdef Share* shares = <Share*> allot(held, n_tasks * sizeof(Share))
    cached = CACHED_WEIGHTS * (X.n_stored / X.shape[0] / n_tasks) ** 0.5
    for task in range(n_tasks):
        share = shares + task
        share.low, share.high = bounds[task], bounds[task + 1]
        share.cut = X.surveyed.ordered or n_tasks == 1
        share.part = task if share.cut else 0
        share.weights, share.slots, share.width = &weights[0, 0], &slots[0], weights.shape[1]
        share.spare = bounds[n_tasks] + SPARE_COLUMNS * task + (SPARE_COLUMNS - N_SPARE) // 2
        share.distant = share.width == 1 and share.high - share.low > cached
        share.scratch = NULL
        if not share.cut:
            share.scratch = <char*> allot(held, batch_size * 16 * (X.surveyed.longest + 1))
    return shares


cdef Dealer* share_rows(
    list held, SparseRows X, const int64_t[::1] cuts, const Share* shares, int64_t n_tasks,
    int64_t size, bint packs, bint deals_out,
) except NULL:
    cdef int64_t i, n_dealers = n_tasks if deals_out else n_tasks * n_tasks
    cdef Dealer* dealers = <Dealer*> allot(held, n_dealers * sizeof(Dealer))
    cdef int64_t longest_short = n_tasks * (SHORT_SENT_PART if deals_out else SHORT_PART)
    for i in range(n_dealers):
        dealer = dealers + i
        dealer.X, dealer.shares, dealer.size = X.surveyed, shares, size
        dealer.first_task = 0 if deals_out else i // n_tasks
        dealer.n_tasks = n_tasks if deals_out else 1
        dealer.cuts, dealer.cuts_per_row = &cuts[0], n_tasks if shares.cut else 1
        dealer.longest_short = min(longest_short, <int64_t> LONGEST_SHORT_ROW)
        dealer.packable = X.n_stored - OVERREAD if packs else 0
        make_room(dealer, <size_t> allot(held, make_room(dealer, 0)))
    return dealers


def visit(
    rows, SparseRows X, const int64_t[::1] cuts, const int64_t[::1] bounds,
    const int32_t[::1] slots, const uint32_t[:, :, ::1] order, Record[::1] records,
    double[:, :, ::1] state, double[:, ::1] weights, double step, capped,
    const double[:, ::1] offsets,
):
    """Maximise over the rows of a `visits.plan` in batches, and keep the weights up to date."""
    cdef const int64_t[::1] capped_bounds = capped.bounds, places = capped.places
    cdef const double[::1] scales = capped.scales, targets = rows.targets
    cdef ScalarLoss loss = rows.loss if state.shape[2] == 1 else None
    cdef double[:, ::1] capped_sums = capped.sums
    cdef int64_t n_tasks = order.shape[0], size = order.shape[2], width = weights.shape[1]
    cdef list held = []
    cdef Share* shares = share_columns(held, X, bounds, slots, weights, size * n_tasks)
    cdef bint packs = width == 1 and weights.shape[0] < 2**32
    cdef bint deals_out = n_tasks >= LEAST_DEALING_TASKS
    cdef Dealer* dealers = share_rows(held, X, cuts, shares, n_tasks, size, packs, deals_out)
    cdef char[::1] tasks = np.zeros(n_tasks * sizeof(Task), np.int8)
    cdef int64_t letter_size = ((size + 1) * width + LANES - 1) // LANES * LANES
    cdef double* mail = <double*> allot(held, 8 * n_tasks * (n_tasks + 1) * (letter_size + APART))
    cdef int64_t work_size = n_tasks * letter_size + (6 * LANES + 2 * len(places)) * width + APART
    cdef double[:, ::1] work = np.empty((n_tasks, work_size))
    cdef Ascent a = Ascent(
        <void*> loss, &targets[0], targets.shape[0],
        n_tasks, state.shape[2], width, size, order.shape[1] - BATCHES_AHEAD, &order[0, 0, 0], NULL,
        &records[0], &state[0, 0, 0], &weights[0, 0], &weights[weights.shape[0] - 1, 0], step,
        &capped_bounds[0], &places[0], &scales[0], &capped_sums[0, 0], mail, letter_size,
        dealers, deals_out, shares, &work[0, 0], work.shape[1],
    )
    if offsets is not None:
        a.offsets = &offsets[0, 0]
    with nogil, parallel(num_threads=n_tasks):
        take_part(&a, <Task*> &tasks[0], omp_get_thread_num())
