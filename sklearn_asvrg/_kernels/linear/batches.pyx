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

from ..matrix.sparse_rows cimport (
    LANES,
    Row,
    SparseRows,
    Surveyed,
    row_add,
    row_add_lanes,
    row_dot,
    row_dot_lanes,
    row_from,
    row_prefetch,
    row_within,
)
from ..simd cimport prefetch, sum_doubles, vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.openmp cimport omp_get_thread_num
from ..simd.phases cimport Task, end_task, next_task
from .dual cimport (
    BATCHES_AHEAD,
    GROUP,
    Group,
    Lanes,
    Record,
    Softmaxes,
    solve_binary,
    solve_softmax,
)

cdef enum:
    # Asking ahead for weights costs a sixth while they are cached, and else saves as much. It pays
    # from this many times the root of a row's length, as a long row overlaps its own misses.
    CACHED_WEIGHTS = 180_000
    PREFETCHED_VALUES = 256  # The processor finds the rest of a longer row by itself.
    APART = 512  # Doubles between two tasks' memory, as a processor reads past an array.


cdef struct Ascent:
    Surveyed X
    int64_t n_tasks, n_outputs
    int64_t width  # of a column's weights: the outputs, in whole lanes if there are several
    int64_t size  # of a task's slice of a batch
    int64_t n_batches
    const uint32_t* order  # by task, batch and place in the slice; n_rows stands for no row
    const int64_t* bounds  # of the tasks' columns
    const int64_t* cuts  # where each task's part of each row starts, if the rows are ordered
    int64_t cuts_per_row
    const int32_t* slots  # each column's place among the weights, if there are several outputs
    const double* offsets  # fixed parts of the margins, row by row, or NULL
    Record* records
    double* state  # each row's logits and q, for several outputs
    double* weights
    double* intercepts
    bint distant  # whether the weights are beyond the caches
    double step
    # The capped columns, task by task.
    const int64_t* capped_bounds
    const int64_t* capped
    const double* scales
    double* capped_sums
    # What tasks send each other, and what each keeps to itself.
    double* mail
    int64_t mail_size
    Row* parts
    double* work
    int64_t work_size
    char* scratch
    int64_t scratch_bytes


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
    for i in range(0 if batch else n):
        memcpy(kept + i * width, weights + places[i] * width, 8 * width)
        memset(sums + i * width, 0, 8 * width)
    for i in range(n if width == 1 else 0):
        moved = weights[places[i]] - kept[i]
        sums[i] += moved
        weights[places[i]] = kept[i] = kept[i] + scales[i] * moved
    for i in range(n if width > 1 else 0):
        weights = a.weights + places[i] * width - i * width
        for k in range(i * width, (i + 1) * width):
            moved = weights[k] - kept[k]
            sums[k] += moved
            weights[k] = kept[k] = kept[k] + scales[i] * moved
    for k in range(n * width if batch == a.n_batches else 0):
        a.capped_sums[first * width + k] += sums[k]


cdef inline void find_parts(
    const Ascent* a, int64_t batch, int64_t task, Row* parts
) noexcept nogil:
    """Note where the task's part of each row lies, and ask memory where the next batch's do."""
    cdef int64_t owner, i, row, size = a.size, stride = a.cuts_per_row
    cdef const int64_t* cuts = a.cuts + (task if stride > 1 else 0)
    cdef const uint32_t* order
    cdef Surveyed X = a.X
    for owner in range(a.n_tasks):
        order = slice_of(a, batch, owner)
        for i in range(size):
            row = order[i]
            parts[owner * size + i] = row_from(
                &X.matrix, cuts[row * stride], cuts[row * stride + 1] - cuts[row * stride],
                X.common[row],
            )
            prefetch(cuts + order[size + i] * stride)
            prefetch(X.common + order[size + i])
        prefetch_bytes(order + 2 * size, 4 * size)


cdef inline void prefetch_array(const void* start, int64_t size) noexcept nogil:
    prefetch_bytes(start, size)
    prefetch(<const char*> start + size - 1)


cdef inline void prefetch_part(const Row* part) noexcept nogil:
    cdef int64_t n = min(part.length, <int64_t> PREFETCHED_VALUES)
    prefetch_array(part.columns, n * (8 if part.wide else 4))
    if part.values:
        prefetch_array(part.values, n * (4 if part.single else 8))


cdef inline void add_changes(
    const Ascent* a, const Row* last, const double* changes, const Row* parts, const Row* coming
) noexcept nogil:
    """The last batch's weights are in the cache, so meanwhile memory fetches for the next two."""
    cdef int64_t i, width = a.width, size = a.size * a.n_tasks
    cdef double* weights = a.weights
    for i in range(size if width == 1 else 0):
        prefetch_part(coming + i)
        if a.distant:
            row_prefetch(parts[i], weights)
        row_add(last[i], changes[i], weights)
    for i in range(size if width > 1 else 0):
        prefetch_part(coming + i)
        row_add_lanes(last[i], changes + i * width, weights, a.slots, width)


cdef vectorised by_columns(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, k, width = a.width, size = a.size * a.n_tasks, sent = a.size * width
    cdef Row* own = a.parts + task * (3 * size + APART)
    cdef Row* last = own + (batch + 2) % 3 * size
    cdef Row* parts = own + batch % 3 * size
    cdef Row* coming = own + (batch + 1) % 3 * size
    cdef double* changes = a.work + task * a.work_size
    cdef double* margins = changes
    cdef double* intercepts = a.intercepts
    cdef const double* weights = a.weights
    cdef char* scratch = a.scratch + task * a.scratch_bytes
    cdef bint has_intercept = task == a.n_tasks - 1
    for i in range(a.n_tasks):
        prefetch_bytes(changes_from(a, i), 8 * sent)
    find_parts(a, batch + 1, task, coming)
    if not batch:
        find_parts(a, 0, task, parts)
    else:
        for i in range(a.n_tasks):
            memcpy(changes + i * sent, changes_from(a, i), 8 * sent)
        add_changes(a, last, changes, parts, coming)
        if has_intercept and width == 1:
            intercepts[0] += sum_doubles(changes, size)
        for i in range(size if has_intercept and width > 1 else 0):
            for k in range(width):
                intercepts[k] += changes[i * width + k]
    move_capped(a, batch, task)
    for i in range(size if a.cuts_per_row < a.n_tasks else 0):
        parts[i] = row_within(parts[i], a.bounds[task], a.bounds[task + 1], &scratch)
    for i in range(size if width == 1 else 0):
        margins[i] = row_dot(parts[i], weights) + (intercepts[0] if has_intercept else 0)
    for i in range(size if width > 1 else 0):
        row_dot_lanes(parts[i], weights, a.slots, width, margins + i * width)
        for k in range(width if has_intercept else 0):
            margins[i * width + k] += intercepts[k]
    # A store to a line that another core has read waits for that core. In one burst they overlap.
    for i in range(a.n_tasks):
        memcpy(margins_from(a, task, i), margins + i * sent, 8 * sent)


cdef inline void solve_group(
    const Ascent* a, const uint32_t* order, int64_t own, int64_t at, int64_t n, double* changes
) noexcept nogil:
    """A row that comes twice in a batch is solved once: `gap` marks it until the batch ends."""
    cdef Group rows
    cdef double costs[GROUP]
    cdef Record* record
    cdef int64_t i, task
    for i in range(n):
        record = a.records + order[i]
        costs[i] = record.cost if record.gap >= 0 else 0
        rows.logits[i], rows.conditions[i], rows.margins[i] = record.logit, record.norm, 0
        record.gap = -fabs(record.gap) - 1e-30
    for i in range(n if a.offsets else 0):
        rows.margins[i] = a.offsets[order[i]] if costs[i] else 0
    for task in range(a.n_tasks):
        for i in range(n):
            rows.margins[i] += margins_from(a, task, own)[at + i]
    for i in range(n):
        rows.margins[i] *= 1 if costs[i] > 0 else -1
        rows.conditions[i] *= fabs(costs[i]) * a.step
    solve_binary(&rows, n)
    for i in range(n):
        changes[i] = a.step * costs[i] * rows.changes[i]
    for i in range(n):
        if costs[i]:
            record = a.records + order[i]
            record.logit, record.curvature = rows.logits[i], rows.curvatures[i]
            record.gap = -rows.gaps[i] - 1e-30


cdef inline void solve_lanes(
    const Ascent* a, const uint32_t* order, int64_t own, int64_t at, int64_t n_rows,
    double* changes, Lanes* work,
) noexcept nogil:
    """The same for several outputs. A lane without a row repeats the first."""
    cdef int64_t i, k, task, row, place, n = a.n_outputs, width = a.width
    cdef Softmaxes rows
    cdef double costs[LANES]
    cdef Record* record
    cdef double* state
    cdef const double* margins
    rows.margins, rows.logits, rows.q = work, work + n, work + 2 * n
    rows.before, rows.steps, rows.ease = work + 3 * n, work + 4 * n, work + 5 * n
    for i in range(LANES):
        row, place = order[i * (i < n_rows)], at + i * (i < n_rows)
        record, state = a.records + row, a.state + 2 * n * row
        costs[i] = a.step * record.cost if record.gap >= 0 else 0
        rows.conditions.of[i] = a.step * record.cost * record.norm
        record.gap = -fabs(record.gap) - 1e-30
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
        record.curvature, record.gap = rows.curvatures.of[i], -rows.gaps.of[i] - 1e-30
        for k in range(n):
            state[k], state[n + k] = rows.logits[k].of[i], rows.q[k].of[i]
            changes[i * width + k] = costs[i] * (rows.before[k].of[i] - rows.q[k].of[i])


cdef vectorised by_rows(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, width = a.width, n = a.size
    cdef const uint32_t* order = slice_of(a, batch, task)
    cdef double* changes = a.work + task * a.work_size
    for i in range(a.n_tasks):
        prefetch_bytes(margins_from(a, i, task), 8 * n * width)
    for i from 0 <= i < (n if width == 1 else 0) by GROUP:
        solve_group(a, order + i, task, i, min(<int64_t> GROUP, n - i), changes + i)
    for i from 0 <= i < (n if width > 1 else 0) by LANES:
        solve_lanes(
            a, order + i, task, i, min(<int64_t> LANES, n - i), changes + i * width,
            <Lanes*> (changes + n * width),
        )
    memcpy(changes_from(a, task), changes, 8 * n * width)
    for i in range(n):
        a.records[order[i]].gap = fabs(a.records[order[i]].gap)
        prefetch(a.records + order[n + i])
    for i in range(n if width > 1 else 0):
        prefetch_array(a.state + 2 * a.n_outputs * order[n + i], 16 * a.n_outputs)


cdef void take_part(const Ascent* a, Task* tasks, int64_t own) noexcept nogil:
    cdef int64_t phase, task, patience = 0
    for phase in range(2 * a.n_batches + 1):
        while (task := next_task(tasks, a.n_tasks, phase, own, &patience)) >= 0:
            if phase % 2:
                by_rows(a, phase // 2, task)
            else:
                by_columns(a, phase // 2, task)
            end_task(tasks + task, phase)


def visit(
    SparseRows X, const int64_t[::1] cuts, const int64_t[::1] bounds, const int32_t[::1] slots,
    const uint32_t[:, :, ::1] order, Record[::1] records, double[:, :, ::1] state,
    double[:, ::1] weights, double step, capped, const double[:, ::1] offsets,
):
    """Maximise over the rows of a `visits.plan` in batches, and keep the weights up to date."""
    cdef const int64_t[::1] capped_bounds = capped.bounds, places = capped.places
    cdef const double[::1] scales = capped.scales
    cdef double[:, ::1] capped_sums = capped.sums
    cdef int64_t n_tasks = order.shape[0], size = order.shape[2], width = weights.shape[1]
    cdef int64_t cuts_per_row = (cuts.shape[0] - 1) // (X.matrix.n_rows + 1), rows = size * n_tasks
    cdef int64_t room = (cuts_per_row < n_tasks) * rows * 16 * (X.surveyed.longest + 1) + 8 * APART
    cdef char[:, ::1] scratch = np.empty((n_tasks, room), np.int8)
    cdef char[::1] parts = np.empty(n_tasks * (3 * rows + APART) * sizeof(Row), np.int8)
    cdef char[::1] tasks = np.zeros(n_tasks * sizeof(Task), np.int8)
    cdef double[:, ::1] mail = np.empty((n_tasks * (n_tasks + 1), size * width + APART))
    cdef int64_t vectors = rows + 6 * LANES + 2 * len(places)
    cdef double[:, ::1] work = np.empty((n_tasks, vectors * width + APART))
    cached = CACHED_WEIGHTS * (X.n_stored / X.shape[0]) ** 0.5
    cdef bint distant = cuts_per_row == n_tasks and weights.shape[0] > cached
    cdef Ascent a = Ascent(
        X.surveyed, n_tasks, state.shape[2], width, size, order.shape[1] - BATCHES_AHEAD,
        &order[0, 0, 0], &bounds[0], &cuts[0], cuts_per_row, &slots[0], NULL, &records[0],
        &state[0, 0, 0], &weights[0, 0], &weights[weights.shape[0] - 1, 0], distant, step,
        &capped_bounds[0], &places[0], &scales[0], &capped_sums[0, 0], &mail[0, 0], mail.shape[1],
        <Row*> &parts[0], &work[0, 0], work.shape[1], &scratch[0, 0], room,
    )
    if offsets is not None:
        a.offsets = &offsets[0, 0]
    with nogil, parallel(num_threads=n_tasks):
        take_part(&a, <Task*> &tasks[0], omp_get_thread_num())
