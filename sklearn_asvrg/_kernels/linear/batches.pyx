"""SDCA on all threads: a batch of rows is solved at once, against the same weights.

Each task owns a range of the columns, whose weights never leave its core's cache, and a slice of
each batch. So two phases take turns. By columns, the tasks add the last batch's changes to their
weights and form their parts of this batch's margins. By rows, they add up those parts and solve.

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
from ..simd.phases cimport Task, end_task, next_task, publish, report_phase
from .dual cimport BATCHES_AHEAD, Record
from .parts cimport (
    SHORT,
    Share,
    add_changes,
    find_parts,
    form_margins,
    make_room,
    pack_parts,
    prefetch_array,
)

cdef enum:
    # Asking ahead for weights costs a sixth while they are cached, and else saves as much. It pays
    # from this many times the root of a part's length, as a long one overlaps its own misses.
    CACHED_WEIGHTS = 150_000
    APART = 512  # Doubles between two tasks' memory, as a processor reads past an array.

SPARE_COLUMNS = 32  # that the weights of one output have beyond X's, for each task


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
    # What tasks send each other, and what each keeps to itself.
    double* mail
    int64_t mail_size
    Share* shares
    double* work
    int64_t work_size


cdef inline const uint32_t* slice_of(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    return a.order + (task * (a.n_batches + BATCHES_AHEAD) + batch) * a.size


cdef inline double* margins_from(const Ascent* a, int64_t writer, int64_t reader) noexcept nogil:
    return a.mail + (writer * (a.n_tasks + 1) + reader) * a.mail_size


cdef inline double* changes_from(const Ascent* a, int64_t writer) noexcept nogil:
    return margins_from(a, writer, a.n_tasks)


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
    cdef Share* share = a.shares + task
    cdef const uint32_t* order
    cdef int64_t i
    for i in range(a.n_tasks):
        order = slice_of(a, batch, i)
        find_parts(share, order, i * a.size, a.size, share.parts + batch % 3)
        prefetch_bytes(order + 2 * a.size, 4 * a.size)


cdef vectorised pack(Share* share, int64_t batch) noexcept nogil:
    pack_parts(share, share.parts + batch % 3, False)
    pack_parts(share, share.parts + batch % 3, True)


cdef vectorised by_columns(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, k, width = a.width, size = a.size * a.n_tasks, sent = a.size * width
    cdef Share* share = a.shares + task
    cdef double* changes = a.work + task * a.work_size
    cdef double* margins = changes
    cdef double* intercepts = a.intercepts
    cdef bint has_intercept = task == a.n_tasks - 1
    if not batch:
        look_ahead(a, 0, task)
        pack(share, 0)
        look_ahead(a, 1, task)
    else:
        for i in range(a.n_tasks):
            prefetch_bytes(changes_from(a, i), 8 * sent)
        for i in range(a.n_tasks):
            memcpy(changes + i * sent, changes_from(a, i), 8 * sent)
        if has_intercept and width == 1:
            intercepts[0] += sum_doubles(changes, size)
        elif has_intercept:
            for i in range(size):
                for k in range(width):
                    intercepts[k] += changes[i * width + k]
        add_changes(share, batch - 1, changes)
    move_capped(a, batch, task)
    form_margins(share, share.parts + batch % 3, margins)
    if has_intercept and width == 1:
        for i in range(size):
            margins[i] += intercepts[0]
    elif has_intercept:
        for i in range(size):
            for k in range(width):
                margins[i * width + k] += intercepts[k]
    # A store to a line that another core has read waits for that core. In one burst they overlap.
    for i in range(a.n_tasks):
        memcpy(margins_from(a, task, i), margins + i * sent, 8 * sent)


cdef inline float marked(double gap) noexcept nogil:
    """A row that comes twice in a batch is solved once. A negative gap marks it until the end."""
    return -fabs(gap) - 1e-30


cdef inline void solve_group(
    const Ascent* a, const uint32_t* order, int64_t own, int64_t at, int64_t n, double* changes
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
    if a.offsets:
        for i in range(n):
            rows.margins[i] = a.offsets[order[i]] if costs[i] else 0
    for task in range(a.n_tasks):
        for i in range(n):
            rows.margins[i] += margins_from(a, task, own)[at + i]
    for i in range(n):
        rows.conditions[i] *= costs[i] * a.step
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
    cdef int64_t i, coming, width = a.width, n = a.size
    cdef const uint32_t* order = slice_of(a, batch, task)
    cdef double* changes = a.work + task * a.work_size
    for i in range(a.n_tasks):
        prefetch_bytes(margins_from(a, i, task), 8 * n * width)
    if width == 1:
        for i from 0 <= i < n by GROUP:
            solve_group(a, order + i, task, i, min(<int64_t> GROUP, n - i), changes + i)
    else:
        for i from 0 <= i < n by LANES:
            solve_lanes(
                a, order + i, task, i, min(<int64_t> LANES, n - i), changes + i * width,
                <Lanes*> (changes + n * width),
            )
    memcpy(changes_from(a, task), changes, 8 * n * width)
    for i in range(n):
        a.records[order[i]].gap = fabs(a.records[order[i]].gap)
        coming = order[n + i]
        prefetch(a.records + coming)
        prefetch(&a.records[coming].extra_visits)  # A record may lie across two cache lines.
        if width == 1:
            prefetch(a.targets + coming)
        else:
            prefetch_array(a.state + 2 * a.n_outputs * coming, 16 * a.n_outputs)


cdef void take_part(const Ascent* a, Task* tasks, int64_t own) noexcept nogil:
    """While its result travels, and the others catch up, a task prepares a later batch."""
    cdef int64_t phase, task, patience = 0
    # For each row of another task, a phase reads its mail and about half a line of X.
    cdef int64_t received = (a.n_tasks - 1) * a.size * (8 * a.width + 32)
    for phase in range(2 * a.n_batches + 1):
        while (task := next_task(tasks, a.n_tasks, phase, own, &patience)) >= 0:
            if phase % 2:
                by_rows(a, phase // 2, task)
                publish(tasks + task, phase)
                look_ahead(a, phase // 2 + 2, task)
            else:
                by_columns(a, phase // 2, task)
                publish(tasks + task, phase)
                pack(a.shares + task, phase // 2 + 1)
            end_task(tasks + task, phase)
            report_phase(received)


cdef void* allot(list held, int64_t n_bytes) except NULL:
    """Return memory that lasts as long as `held`."""
    cdef char[::1] memory = np.empty(n_bytes + 8 * APART, np.int8)
    held.append(memory)
    return &memory[0]


cdef Share* share_out(
    list held, SparseRows X, const int64_t[::1] cuts, const int64_t[::1] bounds,
    const int32_t[::1] slots, double[:, ::1] weights, int64_t n_rows,
) except NULL:
    """Give each task its columns, and room for batches of `n_rows`."""
    cdef int64_t task, n_tasks = bounds.shape[0] - 1
    cdef Share* shares = <Share*> allot(held, n_tasks * sizeof(Share))
    cdef bint packs = weights.shape[1] == 1 and weights.shape[0] < 2**32
    cached = CACHED_WEIGHTS * (X.n_stored / X.shape[0] / n_tasks) ** 0.5
    for task in range(n_tasks):
        share = shares + task
        share.X, share.n, share.low, share.high = X.surveyed, n_rows, bounds[task], bounds[task + 1]
        share.stride = (cuts.shape[0] - 1) // (X.matrix.n_rows + 1)
        share.cut = share.stride == n_tasks
        share.cuts = &cuts[task] if share.cut else &cuts[0]
        share.packable = X.n_stored - SHORT - OVERREAD if packs else 0
        share.weights, share.slots, share.width = &weights[0, 0], &slots[0], weights.shape[1]
        share.spare = bounds[n_tasks] + SPARE_COLUMNS * task + SPARE_COLUMNS // 2
        share.distant = share.width == 1 and share.high - share.low > cached
        make_room(share, <size_t> allot(held, make_room(share, 0)))
    return shares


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
    cdef Share* shares = share_out(held, X, cuts, bounds, slots, weights, size * n_tasks)
    cdef char[::1] tasks = np.zeros(n_tasks * sizeof(Task), np.int8)
    cdef double[:, ::1] mail = np.empty((n_tasks * (n_tasks + 1), size * width + APART))
    cdef int64_t vectors = size * n_tasks + 6 * LANES + 2 * len(places)
    cdef double[:, ::1] work = np.empty((n_tasks, vectors * width + APART))
    cdef Ascent a = Ascent(
        <void*> loss, &targets[0], targets.shape[0],
        n_tasks, state.shape[2], width, size, order.shape[1] - BATCHES_AHEAD, &order[0, 0, 0], NULL,
        &records[0], &state[0, 0, 0], &weights[0, 0], &weights[weights.shape[0] - 1, 0], step,
        &capped_bounds[0], &places[0], &scales[0], &capped_sums[0, 0], &mail[0, 0], mail.shape[1],
        shares, &work[0, 0], work.shape[1],
    )
    if offsets is not None:
        a.offsets = &offsets[0, 0]
    with nogil, parallel(num_threads=n_tasks):
        take_part(&a, <Task*> &tasks[0], omp_get_thread_num())
