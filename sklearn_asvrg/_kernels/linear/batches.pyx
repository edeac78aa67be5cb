"""SDCA on all threads: a batch of rows is solved at once, against the same weights.

Each task owns some of the columns, whose weights never leave its core's cache, and a slice of each
batch. So two phases take turns. By columns, the tasks add the last batch's changes to their weights
and form their parts of this batch's margins. By rows, they add up those parts and solve.

While it waits for the others, a task prepares a later batch. Either it owns a range of the columns,
and cuts its `parts` from every row, or it deals out the values of its own slice as `entries`.

Every column moves by `step` times its part of the changes, but a capped one by less. The intercept
is a capped column that comes after all the others. Along one direction d the capped columns move
less again: of a change m they make scales * m - d (d'm). The rows' records tell d'm.
"""

import numpy as np

from cython.parallel cimport parallel, prange
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from ..loss.scalar cimport ScalarLoss
from ..loss.scalar_step cimport GROUP, Group, solve_scalar
from ..loss.softmax_step cimport Lanes, Softmaxes, solve_softmax
from ..matrix.sparse_rows cimport LANES, OVERREAD, SparseRows, prefetch_array
from ..simd cimport prefetch, sum_doubles, vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.openmp cimport omp_get_thread_num
from ..simd.phases cimport Task, end_task, is_simulated, next_task, publish, report_phase
from .dual cimport BATCHES_AHEAD, Record
from .entries cimport (
    Entries,
    Pile,
    Sorter,
    add_entries,
    entries_for,
    fetch_entries,
    fetch_rows,
    make_piles,
    multiply_entries,
    owner_of,
    row_or_none,
    sort_slice,
)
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
    CACHE_LINE = 64
    LEAD = 3  # A task starts to fetch a slice's rows so many batches before it solves them.

SPARE_COLUMNS = APART  # that the weights of one output have beyond X's, for each task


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
    const double* damped
    double* capped_sums
    # What tasks send each other. A letter has an entry for each row of a slice, then one for
    # the intercept, and one for the damped direction.
    double* mail
    int64_t letter_size
    Sorter* sorters  # for each slice, if the tasks deal
    # What each keeps to itself.
    Cutter* cutters  # for each task and slice, if they do not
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


cdef inline const Pile* pile_of(const Ascent* a, int64_t batch, int64_t slice) noexcept nogil:
    return a.sorters[slice].piles + batch % IN_FLIGHT


cdef inline Entries entries_of(
    const Ascent* a, int64_t batch, int64_t slice, int64_t task
) noexcept nogil:
    return entries_for(pile_of(a, batch, slice), task, a.n_tasks)


cdef inline void move_capped(
    const Ascent* a, int64_t batch, int64_t task, const double* along
) noexcept nogil:
    """Take back the part of their moves that the capped columns do not make. `along` is d'm."""
    cdef int64_t i, k, width = a.width, first = a.capped_bounds[task]
    cdef int64_t n = a.capped_bounds[task + 1] - first
    cdef double* sums = a.work + (task + 1) * a.work_size - APART - 2 * n * width
    cdef double* kept = sums + n * width
    cdef const int64_t* places = a.capped + first
    cdef const double* scales = a.scales + first
    cdef const double* damped = a.damped + first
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
            kept[i] += scales[i] * moved - damped[i] * along[0]
            weights[places[i]] = kept[i]
    else:
        for i in range(n):
            weights = a.weights + places[i] * width - i * width
            for k in range(i * width, (i + 1) * width):
                moved = weights[k] - kept[k]
                sums[k] += moved
                kept[k] += scales[i] * moved - damped[i] * along[k - i * width]
                weights[k] = kept[k]
    if batch == a.n_batches:
        for k in range(n * width):
            a.capped_sums[first * width + k] += sums[k]


cdef vectorised look_ahead(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const uint32_t* order
    cdef int64_t i
    if a.sorters:
        order = slice_of(a, batch, task)
        fetch_rows(a.sorters + task, order)
        prefetch_bytes(order + 2 * a.size, 4 * a.size)
        return
    for i in range(a.n_tasks):
        order = slice_of(a, batch, i)
        list_rows(cutter_of(a, i, task), order, parts_of(a, batch, i, task).factors)
        prefetch_bytes(order + 2 * a.size, 4 * a.size)


cdef vectorised prepare(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef const Cutter* cutter
    cdef Parts* parts
    cdef int64_t i
    if a.sorters:
        sort_slice(a.sorters + task, slice_of(a, batch, task), pile_of(a, batch, task))
        return
    for i in range(a.n_tasks):
        cutter, parts = cutter_of(a, i, task), parts_of(a, batch, i, task)
        copy_short(cutter, parts, PLAIN)
        copy_short(cutter, parts, VALUED)
        locate_long(cutter, parts, slice_of(a, batch, i))


cdef inline void add_slice(
    const Ascent* a, int64_t batch, int64_t slice, int64_t task
) noexcept nogil:
    """Add a slice's changes to the task's weights, and fetch for the next two batches."""
    cdef const double* changes = changes_from(a, slice)
    if a.sorters:
        fetch_entries(entries_of(a, batch + 2, slice, task))
        add_entries(
            entries_of(a, batch, slice, task), changes, a.weights,
            entries_of(a, batch + 1, slice, task),
        )
    else:
        add_changes(
            &cutter_of(a, slice, task).share, parts_of(a, batch, slice, task), changes,
            parts_of(a, batch + 1, slice, task), parts_of(a, batch + 2, slice, task),
        )


cdef inline void multiply_batch(
    const Ascent* a, int64_t batch, int64_t task, double* margins
) noexcept nogil:
    """Write a letter for each slice, with the task's parts of its margins."""
    cdef int64_t i
    if a.width == 1:
        memset(margins, 0, 8 * a.n_tasks * a.letter_size)
    if a.sorters:
        for i in range(a.n_tasks):
            multiply_entries(entries_of(a, batch, i, task), a.weights, margins + i * a.letter_size)
        return
    cdef const Share* share = &cutter_of(a, 0, task).share
    cdef char* scratch = share.scratch
    if a.width == 1:
        memset(share.weights + share.spare, 0, 8 * N_SPARE)
    for i in range(a.n_tasks):
        form_margins(share, parts_of(a, batch, i, task), margins + i * a.letter_size, &scratch)


cdef vectorised by_columns(const Ascent* a, int64_t batch, int64_t task) noexcept nogil:
    cdef int64_t i, writer, k, width = a.width, of_intercept = a.size * width
    cdef double* margins = a.work + task * a.work_size
    cdef double* along = margins  # until those are formed
    cdef bint has_intercept = task == a.n_tasks - 1
    for writer in range(a.n_tasks):
        if writer != task:
            prefetch_bytes(changes_from(a, writer), 8 * a.letter_size)
            if a.sorters:
                prefetch(pile_of(a, batch + 1, writer).starts + task)
    memset(along, 0, 8 * width)
    for i in range(a.n_tasks if batch else 0):
        writer = (task + i) % a.n_tasks  # Its own come first, while the others' travel.
        add_slice(a, batch - 1, writer, task)
        for k in range(width):
            along[k] += changes_from(a, writer)[of_intercept + width + k]
            if has_intercept:
                a.intercepts[k] += changes_from(a, writer)[of_intercept + k]
    move_capped(a, batch, task, along)
    multiply_batch(a, batch, task, margins)
    # A store to a line that another core has read waits for that core. In one burst they overlap.
    for i in range(a.n_tasks):
        for k in range(width if has_intercept else 0):
            margins[i * a.letter_size + of_intercept + k] = a.intercepts[k]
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
    cdef const double* factors = (
        pile_of(a, batch, task).factors if a.sorters else parts_of(a, batch, task, task).factors
    )
    cdef double* changes = a.work + task * a.work_size
    cdef double* totals = changes + n * width
    cdef double along = 0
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
            along += changes[i] * a.records[order[i]].damped
            changes[i] *= factors[i]
        totals[1] = along
    else:
        for i from 0 <= i < n by LANES:
            solve_lanes(
                a, order + i, task, i, min(<int64_t> LANES, n - i), changes + i * width,
                <Lanes*> (changes + a.n_tasks * a.letter_size),
            )
        memset(totals, 0, 16 * width)
        for i in range(n):
            for k in range(width):
                totals[k] += changes[i * width + k]
                totals[width + k] += changes[i * width + k] * a.records[order[i]].damped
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
    """Return the size of what other tasks have dealt to this one."""
    cdef int64_t writer, total = 0
    cdef Entries some
    for writer in range(a.n_tasks if a.sorters else 0):
        if writer != task:
            some = entries_of(a, batch, writer, task)
            total += (16 if some.values else 8) * some.n
            total += CACHE_LINE  # that says where they lie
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
                prepare(a, batch + LEAD - 1, task)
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


cdef int64_t largest_slice(SparseRows X, const uint32_t[:, :, ::1] order, int task) noexcept nogil:
    """Return the most values that one of a task's slices has."""
    cdef int64_t batch, i, n_values, largest = 0
    for batch in range(order.shape[1]):
        n_values = 0
        for i in range(order.shape[2]):
            n_values += row_or_none(&X.surveyed, order[task, batch, i]).length
        largest = max(largest, n_values)
    return largest


cdef Sorter* make_sorters(list held, SparseRows X, const uint32_t[:, :, ::1] order) except NULL:
    cdef int task, n_tasks = order.shape[0]
    cdef Sorter* sorters = <Sorter*> allot(held, n_tasks * sizeof(Sorter))
    cdef int64_t[::1] n_values = np.empty(n_tasks, np.int64)
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        n_values[task] = largest_slice(X, order, task)
    for task in range(n_tasks):
        sorter = sorters + task
        sorter.X, sorter.n_tasks, sorter.size = X.surveyed, n_tasks, order.shape[2]
        n_bytes = make_piles(sorter, n_values[task], not X.plain, 0)
        make_piles(sorter, n_values[task], not X.plain, <size_t> allot(held, n_bytes))
    return sorters


def owners(const int64_t[::1] columns, int n_tasks):
    """Return which task owns each of some columns, if the tasks deal."""
    return np.array([owner_of(column, n_tasks) for column in columns], np.int64)


def visit(
    rows, SparseRows X, const int64_t[::1] cuts, const int64_t[::1] bounds,
    const int32_t[::1] slots, const uint32_t[:, :, ::1] order, Record[::1] records,
    double[:, :, ::1] state, double[:, ::1] weights, double step, capped,
    const double[:, ::1] offsets,
):
    """Maximise over the rows of a `visits.plan` in batches, and keep the weights up to date.

    The tasks own the columns between `bounds`. If there are none, they deal.
    """
    cdef const int64_t[::1] capped_bounds = capped.bounds, places = capped.places
    cdef const double[::1] scales = capped.scales, damped = capped.damped, targets = rows.targets
    cdef ScalarLoss loss = rows.loss if state.shape[2] == 1 else None
    cdef double[:, ::1] capped_sums = capped.sums
    cdef int64_t n_tasks = order.shape[0], size = order.shape[2], width = weights.shape[1]
    cdef list held = []
    cdef Sorter* sorters = NULL
    cdef Cutter* cutters = NULL
    if bounds is None:
        sorters = make_sorters(held, X, order)
    else:
        cutters = make_cutters(held, X, cuts, bounds, slots, weights, size)
    cdef char[::1] tasks = np.zeros(n_tasks * sizeof(Task), np.int8)
    cdef int64_t letter_size = ((size + 2) * width + LANES - 1) // LANES * LANES
    cdef double* mail = <double*> allot(held, 8 * n_tasks * (n_tasks + 1) * (letter_size + APART))
    cdef int64_t work_size = n_tasks * letter_size + (6 * LANES + 2 * len(places)) * width + APART
    cdef double[:, ::1] work = np.empty((n_tasks, work_size))
    cdef Ascent a = Ascent(
        <void*> loss, &targets[0], targets.shape[0],
        n_tasks, state.shape[2], width, size, order.shape[1] - BATCHES_AHEAD, &order[0, 0, 0], NULL,
        &records[0], &state[0, 0, 0], &weights[0, 0], &weights[weights.shape[0] - 1, 0], step,
        &capped_bounds[0], &places[0], &scales[0], &damped[0], &capped_sums[0, 0], mail,
        letter_size, sorters, cutters, &work[0, 0], work.shape[1],
    )
    if offsets is not None:
        a.offsets = &offsets[0, 0]
    with nogil, parallel(num_threads=n_tasks):
        take_part(&a, <Task*> &tasks[0], omp_get_thread_num())
