"""SDCA on all threads: a batch of rows is solved at once, against the same weights.

Each copy of the weights has its own group of tasks and batches. No group waits for another.

Each task owns a range of the columns, whose weights never leave its core's cache, and a slice of
each batch. So two phases take turns. By columns, the tasks add the last batch's changes to their
weights and form their parts of this batch's margins. By rows, they add up those parts and solve.
While it waits for the others, a task cuts its `parts` from the rows of a later batch.

Every column moves by `step` times its part of the changes, but a capped one by less. The intercept
is a capped column that comes after all the others.
"""

import numpy as np

from cython.parallel cimport parallel
from libc.float cimport FLT_MIN
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from ..loss.scalar cimport ScalarLoss
from ..loss.scalar_step cimport GROUP, Group, solve_scalar
from ..loss.softmax_step cimport Lanes, Softmaxes, solve_softmax
from ..matrix.sparse_rows cimport LANES, OVERREAD, SparseRows, prefetch_array
from ..simd cimport prefetch, sum_doubles, vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.openmp cimport omp_get_num_threads, omp_get_thread_num
from ..simd.phases cimport Task, end_task, is_simulated, next_task, publish, report_phase
from .dual cimport BATCHES_AHEAD, Record
from .parts cimport (
    IN_FLIGHT,
    LONGEST_SHORT_ROW,
    N_SPARE,
    PLAIN,
    SHORT_PART,
    VALUED,
    Cutter,
    Parts,
    Share,
    add_changes,
    copy_short,
    form_margins,
    list_rows,
    locate_long,
    make_room,
)

cdef enum:
    # Asking ahead for weights costs a sixth while they are cached, and else saves as much. It pays
    # from this many times the root of a part's length, as a long one overlaps its own misses.
    CACHED_WEIGHTS = 150_000
    APART = 512  # Doubles between two tasks' memory, as a processor reads past an array.
    LEAD = 3  # A task starts to fetch a slice's rows so many batches before it solves them.

SPARE_COLUMNS = APART  # that the weights of one output have beyond X's, for each task


cdef struct Ascent:  # of one copy of the weights
    void* loss  # a `ScalarLoss`, or NULL for softmax
    const double* targets  # for each record
    int64_t n_rows, n_tasks, n_outputs
    int64_t n_lanes  # a row's records: one for each output of a scalar loss, and up to GROUP
    int64_t width  # of a column's weights: the outputs, in whole lanes if there are several
    int64_t size  # of a task's slice of a batch
    int64_t n_batches
    const uint32_t* order  # by task, batch and place in the slice; n_rows stands for no row
    const double* offsets  # fixed parts of the margins, row by row, or NULL
    Record* records
    double* state  # each row's logits and q, under softmax
    double* weights
    double* intercepts
    double step
    # The capped columns, task by task.
    const int64_t* capped_bounds
    const int64_t* capped
    const double* scales
    double* capped_sums
    # What tasks send each other. A letter has an entry for each row of a slice, and then one
    # for the intercept.
    double* mail
    int64_t letter_size
    Task* tasks
    # What each keeps to itself.
    Cutter* cutters  # for each task and slice
    double* work
    int64_t work_size


cdef inline const uint32_t* slice_of(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    return a.order + (task * (a.n_batches + BATCHES_AHEAD) + batch) * a.size


cdef inline double* margins_from(const Ascent* a, int64_t writer, int64_t reader) noexcept nogil:
    return a.mail + (writer * (a.n_tasks + 1) + reader) * (a.letter_size + APART)


cdef inline double* changes_from(const Ascent* a, int64_t writer) noexcept nogil:
    return margins_from(a, writer, a.n_tasks)


cdef inline Cutter* cutter_of(const Ascent* a, int64_t slice, int64_t task) noexcept nogil:
    return a.cutters + task * a.n_tasks + slice


cdef inline Parts* parts_of(
    const Ascent* a, int64_t batch, int64_t slice, int64_t task
) noexcept nogil:
    """Return the parts of a slice's rows that lie in the task's columns."""
    return cutter_of(a, slice, task).parts + batch % IN_FLIGHT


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
            kept[i] += scales[i] * moved
            weights[places[i]] = kept[i]
    else:
        for i in range(n):
            weights = a.weights + places[i] * width - i * width
            for k in range(i * width, (i + 1) * width):
                moved = weights[k] - kept[k]
                sums[k] += moved
                kept[k] += scales[i] * moved
                weights[k] = kept[k]
    if batch == a.n_batches:
        for k in range(n * width):
            a.capped_sums[first * width + k] += sums[k]


cdef vectorised look_ahead(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const uint32_t* order
    cdef int64_t i
    for i in range(a.n_tasks):
        order = slice_of(a, batch, i)
        list_rows(cutter_of(a, i, task), order, parts_of(a, batch, i, task).factors)
        prefetch_bytes(order + 2 * a.size, 4 * a.size)


cdef vectorised prepare(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const Cutter* cutter
    cdef Parts* parts
    cdef int64_t i
    for i in range(a.n_tasks):
        cutter, parts = cutter_of(a, i, task), parts_of(a, batch, i, task)
        copy_short(cutter, parts, PLAIN)
        copy_short(cutter, parts, VALUED)
        locate_long(cutter, parts, slice_of(a, batch, i))


cdef inline void add_slice(
    const Ascent* a, int64_t batch, int64_t slice, int64_t task
) noexcept nogil:
    """Add a slice's changes to the task's weights, and fetch for the next two batches."""
    add_changes(
        &cutter_of(a, slice, task).share, parts_of(a, batch, slice, task), changes_from(a, slice),
        parts_of(a, batch + 1, slice, task), parts_of(a, batch + 2, slice, task),
    )


cdef inline void multiply_batch(
    const Ascent* a, int64_t batch, int64_t task, double* margins
) noexcept nogil:
    """Write a letter for each slice, with the task's parts of its margins."""
    cdef const Share* share = &cutter_of(a, 0, task).share
    cdef char* scratch = share.scratch
    cdef int64_t i
    if a.width == 1:
        memset(margins, 0, 8 * a.n_tasks * a.letter_size)
        memset(share.weights + share.spare, 0, 8 * N_SPARE)
    for i in range(a.n_tasks):
        form_margins(share, parts_of(a, batch, i, task), margins + i * a.letter_size, &scratch)


cdef vectorised by_columns(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, writer, k, width = a.width, of_intercept = a.size * width
    cdef double* margins = a.work + task * a.work_size
    cdef bint has_intercept = task == a.n_tasks - 1
    for writer in range(a.n_tasks):
        if writer != task:
            prefetch_bytes(changes_from(a, writer), 8 * a.letter_size)
    if batch > 0:
        for i in range(a.n_tasks):
            writer = (task + i) % a.n_tasks  # Its own come first, while the others' travel.
            add_slice(a, batch - 1, writer, task)
            if has_intercept:
                for k in range(width):
                    a.intercepts[k] += changes_from(a, writer)[of_intercept + k]
    move_capped(a, batch, task)
    multiply_batch(a, batch, task, margins)
    # A store to a line that another core has read waits for that core. In one burst they overlap.
    for i in range(a.n_tasks):
        if has_intercept:
            memcpy(margins + i * a.letter_size + of_intercept, a.intercepts, 8 * width)
        memcpy(margins_from(a, task, i), margins + i * a.letter_size, 8 * a.letter_size)


cdef inline const double* intercepts_for(const Ascent* a, int64_t reader) noexcept nogil:
    return margins_from(a, a.n_tasks - 1, reader) + a.size * a.width


cdef inline float marked(double gap) noexcept nogil:
    """A row that comes twice in a batch is solved once. A negative gap marks it until the end."""
    return -fabs(gap) - FLT_MIN


cdef inline void solve_group(
    const Ascent* a, const uint32_t* order, const double* factors, int64_t own, int64_t at,
    int64_t n, int64_t n_lanes, int64_t width, double* changes,
) noexcept nogil:
    """Solve each lane of n rows of a scalar loss, from place `at` of the task's slice on."""
    cdef Group rows
    cdef double costs[GROUP]
    cdef Record* record
    cdef const double* margins
    cdef const double* intercepts = intercepts_for(a, own)
    cdef int64_t i, k, e, task  # The group's entry e is lane k of row i.
    for i in range(n):
        for k in range(n_lanes):
            e, record = i * n_lanes + k, a.records + order[i] * n_lanes + k
            costs[e] = record.cost if record.gap >= 0 else 0
            rows.targets[e] = a.targets[min(<int64_t> order[i], a.n_rows - 1) * n_lanes + k]
            rows.own[e], rows.slopes[e], rows.margins[e] = record.margin, record.slope, 0
            rows.curvatures[e], rows.conditions[e] = record.curvature, record.norm
            record.gap = marked(record.gap)
    for task in range(a.n_tasks):
        margins = margins_from(a, task, own) + at * width
        for i in range(n):
            for k in range(n_lanes):
                rows.margins[i * n_lanes + k] += margins[i * width + k]
    for i in range(n):
        for k in range(n_lanes):
            e = i * n_lanes + k
            rows.margins[e] = factors[i] * rows.margins[e] + intercepts[k]
            rows.conditions[e] *= costs[e] * a.step
    for i in range(n if a.offsets else 0):
        for k in range(n_lanes):
            e = i * n_lanes + k
            rows.margins[e] += a.offsets[order[i] * n_lanes + k] if costs[e] else 0
    solve_scalar(<ScalarLoss> a.loss, &rows, n * n_lanes)
    for i in range(n):
        for k in range(n_lanes):
            e = i * n_lanes + k
            changes[i * width + k] = -a.step * costs[e] * rows.changes[e]
    for i in range(n):
        for k in range(n_lanes):
            e, record = i * n_lanes + k, a.records + order[i] * n_lanes + k
            if costs[e]:
                record.margin, record.slope = rows.own[e], rows.slopes[e]
                record.curvature, record.gap = rows.curvatures[e], marked(rows.gaps[e])


cdef inline void solve_softmaxes(
    const Ascent* a, const uint32_t* order, int64_t own, int64_t at, int64_t n_rows,
    double* changes, Lanes* work,
) noexcept nogil:
    """The same for softmax, with a row in each lane of a vector. Spare lanes repeat the first."""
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
    for i in range(n_rows):
        if not costs[i]:
            continue
        record, state = a.records + order[i], a.state + 2 * n * order[i]
        record.curvature, record.gap = rows.curvatures.of[i], marked(rows.gaps.of[i])
        for k in range(n):
            state[k], state[n + k] = rows.logits[k].of[i], rows.q[k].of[i]
            changes[i * width + k] = costs[i] * (rows.before[k].of[i] - rows.q[k].of[i])


cdef inline void solve_slice(
    const Ascent* a, const uint32_t* order, const double* factors, int64_t task, double* changes
) noexcept nogil:
    """Write the letter of a slice's changes, which ends with their totals."""
    cdef int64_t i, k, width = a.width, n_together, n = a.size
    cdef double* totals = changes + n * width
    if width == 1:  # The call is inlined, so that no loop over the lanes is left.
        for i from 0 <= i < n by GROUP:
            solve_group(
                a, order + i, factors + i, task, i, min(<int64_t> GROUP, n - i), 1, 1, changes + i
            )
        totals[0] = sum_doubles(changes, n)
        for i in range(n):
            changes[i] *= factors[i]
        return
    memset(changes, 0, 8 * (n + 1) * width)
    if a.loss:
        n_together = GROUP // a.n_lanes
        for i from 0 <= i < n by n_together:
            solve_group(
                a, order + i, factors + i, task, i, min(n_together, n - i), a.n_lanes, width,
                changes + i * width,
            )
    else:
        for i from 0 <= i < n by LANES:
            solve_softmaxes(
                a, order + i, task, i, min(<int64_t> LANES, n - i), changes + i * width,
                <Lanes*> (changes + a.n_tasks * a.letter_size),
            )
    for i in range(n):
        for k in range(width):
            totals[k] += changes[i * width + k]


cdef inline void release_records(
    const Ascent* a, const uint32_t* order, int64_t n_lanes
) noexcept nogil:
    """Clear a slice's marks, and ask memory for what the next one needs."""
    cdef int64_t i, k, coming
    cdef Record* records
    for i in range(a.size):
        records, coming = a.records + order[i] * n_lanes, order[a.size + i]
        for k in range(n_lanes):
            records[k].gap = fabs(records[k].gap)
            prefetch(a.records + coming * n_lanes + k)
        # A record may lie across two cache lines.
        prefetch(&a.records[(coming + 1) * n_lanes - 1].extra_visits)
        if a.loss:
            prefetch_bytes(a.targets + coming * n_lanes, 8 * n_lanes)
        else:
            prefetch_array(a.state + 2 * a.n_outputs * coming, 16 * a.n_outputs)


cdef vectorised by_rows(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const uint32_t* order = slice_of(a, batch, task)
    cdef double* changes = a.work + task * a.work_size
    cdef int64_t writer
    for writer in range(a.n_tasks):
        if writer != task:
            prefetch_bytes(margins_from(a, writer, task), 8 * a.letter_size)
    solve_slice(a, order, parts_of(a, batch, task, task).factors, task, changes)
    memcpy(changes_from(a, task), changes, 8 * a.letter_size)
    if a.n_lanes == 1:
        release_records(a, order, 1)
    else:
        release_records(a, order, a.n_lanes)


cdef void take_part(const Ascent* a, int64_t own) noexcept nogil:
    """While its result travels, and the others catch up, a task prepares a later batch."""
    cdef int64_t phase, batch, task, patience = 0
    for phase in range(2 * (LEAD + a.n_batches)):
        batch = (phase + 1) // 2 - LEAD
        while (task := next_task(a.tasks, a.n_tasks, phase, own, &patience)) >= 0:
            if phase % 2 == 0:
                if batch >= 0:
                    by_rows(a, batch, task)
                publish(a.tasks + task, phase)
                look_ahead(a, batch + LEAD, task)
            else:
                if batch >= 0:
                    by_columns(a, batch, task)
                publish(a.tasks + task, phase)
                prepare(a, batch + LEAD - 1, task)
            end_task(a.tasks + task, phase)
            if is_simulated():
                report_phase(8 * (a.n_tasks - 1) * a.letter_size, a.n_tasks)


cdef void join_groups(const Ascent* ascents, int64_t n_copies) noexcept nogil:
    """If OpenMP has granted too few threads, a group of them takes several copies in turn."""
    cdef int64_t thread = omp_get_thread_num(), n_tasks = ascents[0].n_tasks
    cdef int64_t copy = thread // n_tasks, n_groups = (omp_get_num_threads() - 1) // n_tasks + 1
    while copy < n_copies:
        take_part(ascents + copy, thread % n_tasks)
        copy += n_groups


cdef void* allot(list held, int64_t n_bytes) except NULL:
    """Return memory that starts a cache line, and lasts as long as `held`."""
    cdef char[::1] memory = np.empty(n_bytes + 8 * APART, np.int8)
    held.append(memory)
    return &memory[0] + (-<size_t> &memory[0]) % 64


cdef Cutter* make_cutters(
    list held, SparseRows X, const int64_t[::1] cuts, const int64_t[::1] bounds,
    const int32_t[::1] slots, double[:, ::1] weights, int64_t size,
) except NULL:
    cdef int64_t task, i, n_tasks = bounds.shape[0] - 1
    cdef Cutter* cutters = <Cutter*> allot(held, n_tasks * n_tasks * sizeof(Cutter))
    cdef bint packs = weights.shape[1] == 1 and weights.shape[0] < 2**32
    cdef Share share
    cached = CACHED_WEIGHTS * (X.n_stored / X.shape[0] / n_tasks) ** 0.5
    for task in range(n_tasks):
        share.low, share.high = bounds[task], bounds[task + 1]
        share.cut = X.surveyed.ordered or n_tasks == 1
        share.part = task if share.cut else 0
        share.weights, share.slots, share.width = &weights[0, 0], &slots[0], weights.shape[1]
        share.spare = bounds[n_tasks] + SPARE_COLUMNS * task + (SPARE_COLUMNS - N_SPARE) // 2
        share.distant = share.width == 1 and share.high - share.low > cached
        share.scratch = NULL
        if not share.cut:
            share.scratch = <char*> allot(held, n_tasks * size * 16 * (X.surveyed.longest + 1))
        for i in range(n_tasks):
            cutter = cutters + task * n_tasks + i
            cutter.X, cutter.share, cutter.size = X.surveyed, share, size
            cutter.cuts, cutter.cuts_per_row = &cuts[0], n_tasks if share.cut else 1
            cutter.longest_short = min(n_tasks * SHORT_PART, <int64_t> LONGEST_SHORT_ROW)
            cutter.packable = X.n_stored - OVERREAD if packs else 0
            make_room(cutter, <size_t> allot(held, make_room(cutter, 0)))
    return cutters


def visit(
    loss, const double[:, ::1] targets, SparseRows X, const int64_t[::1] cuts,
    const int64_t[::1] bounds, const int32_t[::1] slots, const uint32_t[:, :, ::1] order,
    Record[:, ::1] records, double[:, :, ::1] state, double[:, :, ::1] copies, double step, capped,
    const double[:, ::1] offsets,
):
    """Maximise over the rows of a `visits.plan` in batches, and keep the `copies` up to date.

    The plan has each copy's tasks in turn. They own the columns between `bounds`.
    """
    cdef const int64_t[::1] capped_bounds = capped.bounds, places = capped.places
    cdef const double[::1] scales = capped.scales
    cdef double[:, :, ::1] capped_sums = capped.sums
    cdef int64_t copy, n_copies = copies.shape[0], n_tasks = bounds.shape[0] - 1
    cdef int64_t size = order.shape[2], width = copies.shape[2]
    cdef list held = []
    cdef Ascent a
    a.loss = <void*> loss if isinstance(loss, ScalarLoss) else NULL
    a.targets, a.n_rows, a.n_lanes = &targets[0, 0], targets.shape[0], targets.shape[1]
    a.n_tasks, a.n_outputs, a.width, a.size = n_tasks, a.n_lanes * state.shape[2], width, size
    a.n_batches, a.step = order.shape[1] - BATCHES_AHEAD, step
    a.offsets = NULL if offsets is None else <double*> &offsets[0, 0]
    a.records, a.state = &records[0, 0], &state[0, 0, 0]
    a.capped_bounds, a.capped = &capped_bounds[0], &places[0]
    a.scales = &scales[0]
    a.letter_size = ((size + 1) * width + LANES - 1) // LANES * LANES
    a.work_size = n_tasks * a.letter_size + (6 * LANES + 2 * len(places)) * width + APART
    cdef Ascent* ascents = <Ascent*> allot(held, n_copies * sizeof(Ascent))
    for copy in range(n_copies):
        a.order, a.capped_sums = &order[copy * n_tasks, 0, 0], &capped_sums[copy, 0, 0]
        a.weights, a.intercepts = &copies[copy, 0, 0], &copies[copy, copies.shape[1] - 1, 0]
        a.cutters = make_cutters(held, X, cuts, bounds, slots, copies[copy], size)
        a.mail = <double*> allot(held, 8 * n_tasks * (n_tasks + 1) * (a.letter_size + APART))
        a.work = <double*> allot(held, 8 * n_tasks * a.work_size)
        a.tasks = <Task*> memset(allot(held, n_tasks * sizeof(Task)), 0, n_tasks * sizeof(Task))
        ascents[copy] = a
    with nogil, parallel(num_threads=n_copies * n_tasks):
        join_groups(ascents, n_copies)
