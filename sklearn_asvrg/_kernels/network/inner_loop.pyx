"""ASVRG's inner loop: threads read the parameters, compute a minibatch's update, and write it.

Wild (Hogwild: Niu, Recht, Re and Wright) and atom threads take minibatches from a shared counter.
Ordered threads work in rounds: all read the same parameters, and then each applies all the round's
updates, in order, to its own part of them. So update i has the delay i mod n_threads in every run.
"""

from cython cimport floating
from cython.parallel cimport parallel, prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from .features cimport (
    FEWEST_AHEAD, Entry, Features, Inputs, block_width, entries_ahead, gather, lookahead,
    most_entries, places_in, prefetch_weights,
)
from .layers cimport (
    Layer, Network, Shape, backward, forward, layer_gradients, start_forward, target_width
)
from .ramps cimport (
    CACHE_LINE, add_interpolated, add_to_knots, aligned, fill_knots, knots_size, ramps_gradient
)
from ..simd.machine cimport (
    Lookahead, flush_denormals, omp_destroy_lock, omp_init_lock, omp_lock_t, omp_set_lock,
    omp_unset_lock, prefetch_bytes, restore_denormals,
)
from ..simd.openmp cimport MAX_THREADS, omp_get_thread_num
from ..linalg.products cimport LEFT, NEITHER, multiply
from ..simd cimport dot_doubles, dot_floats, prefetch, vectorised
from ..simd.tasks cimport task_start

import numpy as np

from .features import ENTRY

# What all the steps of a call share. A struct cannot be fused, so arrays of floats are void*.
cdef struct Loop:
    const Inputs* inputs
    const Shape* shape
    int64_t n_steps
    int n_threads
    int64_t batch_size
    const int64_t* batches
    const int64_t* rows
    const double* rates
    const void* targets
    const void* penalties
    const void* source
    void* target
    const void* snapshot  # NULL without variance reduction
    const void* full_gradient
    const void* cache  # NULL if the snapshot's records have to be computed again
    const void* bases
    const int64_t* ranks
    double max_reduction
    bint copies  # whether a step reads the dense parameters once, into `Scratch.copy`
    bint reads_back  # whether a thread's write also makes the copy for its next step
    omp_lock_t* lock  # NULL except for atom

# One thread's memory.
cdef struct Scratch:
    void* frequent
    void* records  # the batch's, then as many of the snapshot's
    void* direction
    void* knots  # the first layer's sums at them, and later their deltas
    void* spare  # a record's length for each vector of a basis, and one more
    void* copy  # of the parameters before the rare columns'
    Entry* entries
    Entry* owned  # those of any batch that this thread writes, for ordered
    int64_t n_entries
    Lookahead ahead
    double rate  # of the update in `direction` and `records`
    # Where its sweeps over the dense parameters begin. From one origin, a thread would catch up
    # with another, and then fight it for every cache line up to the end.
    int64_t origin
    bint has_copy  # whether its last write filled `copy`


cdef inline double squared_norm(const floating* v, int64_t n) noexcept nogil:
    if floating is float:
        return dot_floats(v, v, n)
    else:
        return dot_doubles(v, v, n)


cdef const floating* read_shared(
    const Loop* loop, Scratch* scratch, const floating* x, floating* records
) noexcept nogil:
    """Begin the batch's records at x, and return the dense parameters that are to finish them.

    A step reads each dense weight several times. Between those reads another thread's write takes
    the cache line away, so a copy, which fetches it once, is cheaper. Only atom's is consistent.
    A wild thread has made its copy while it wrote its last update.
    """
    cdef floating* copy = <floating*> scratch.copy
    cdef int64_t origin = scratch.origin
    if loop.lock != NULL:
        omp_set_lock(loop.lock)
    start_forward(loop.shape, x, loop.batch_size, scratch.entries, scratch.n_entries, records)
    if loop.copies and not scratch.has_copy:
        memcpy(copy + origin, x + origin, (loop.shape.n_dense - origin) * sizeof(floating))
        memcpy(copy, x, origin * sizeof(floating))
    if loop.lock != NULL:
        omp_unset_lock(loop.lock)
    return copy if loop.copies else x


cdef void differentiate(
    const Loop* loop, Scratch* scratch, const floating* parameters, const int64_t* rows,
    floating* records,
) noexcept nogil:
    """Finish the batch's records, which `start_forward` began."""
    cdef int64_t width = loop.shape.layers[0].n_outputs
    cdef floating* knots = <floating*> scratch.knots
    fill_knots(&loop.inputs.ramps, width, parameters, knots)
    add_interpolated(
        &loop.inputs.ramps, width, knots, loop.batch_size,
        places_in(loop.inputs, loop.batch_size, <floating*> scratch.frequent), records,
        loop.shape.record,
    )
    forward(
        loop.shape, parameters, loop.batch_size, <const floating*> scratch.frequent, records,
        &scratch.ahead,
    )
    backward(loop.shape, parameters, loop.batch_size, <const floating*> loop.targets, rows, records)


cdef vectorised subtract_snapshot(
    const Loop* loop, const int64_t* batch, floating* records
) noexcept nogil:
    """Make sums over the records the batch's gradient less its gradient at the snapshot.

    The first layer's inputs are the same in both, so its deltas are subtracted. The other layers
    get a second set of records, with negated deltas.
    """
    cdef int64_t i, j, size = loop.shape.record, n = loop.batch_size
    cdef int64_t first = loop.shape.layers[0].deltas
    cdef int64_t later = first + loop.shape.layers[0].n_outputs
    cdef const floating* cache = <const floating*> loop.cache
    cdef const floating* old
    cdef floating* second
    for i in range(n):
        if cache != NULL and i + FEWEST_AHEAD < n:
            prefetch_bytes(cache + batch[i + FEWEST_AHEAD] * size, size * sizeof(floating))
        second = records + (n + i) * size
        old = <const floating*> second if cache == NULL else cache + batch[i] * size
        for j in range(first):
            second[j] = old[j]
        for j in range(first, later):
            records[i * size + j] -= old[j]
        for j in range(later, size):
            second[j] = -old[j]


cdef void differentiate_ramps(const Loop* loop, const Scratch* scratch, floating* v) noexcept nogil:
    """Write the ramps' rows of the batch's gradient, from the deltas in its records."""
    cdef const Inputs* inputs = loop.inputs
    cdef Layer first = loop.shape.layers[0]
    cdef floating* knots = <floating*> scratch.knots
    cdef int64_t n_knots = inputs.ramps.n + inputs.ramps.n_columns
    memset(knots, 0, n_knots * first.n_outputs * sizeof(floating))
    add_to_knots(
        &inputs.ramps, first.n_outputs, knots, loop.batch_size,
        places_in(inputs, loop.batch_size, <floating*> scratch.frequent),
        <const floating*> scratch.records + first.deltas, loop.shape.record,
    )
    ramps_gradient(&inputs.ramps, first.n_outputs, knots, 1.0 / loop.batch_size, False, v)


cdef inline Layer whole_layer(const Loop* loop, int64_t number) noexcept nogil:
    """Return a layer with all its rows of weights, which in the first begin with the ramps'."""
    cdef Layer layer = loop.shape.layers[number]
    if number == 0:
        layer.n_inputs += loop.inputs.ramps.n
        layer.weights = layer.first_row = 0
    return layer


cdef vectorised add_shared_terms(
    const Loop* loop, Layer layer, const floating* parameters, floating* v, floating* squares,
    double* norm,
) noexcept nogil:
    """Add the penalty's gradient and the full gradient to a layer's v, and |v|^2 to `norm`."""
    cdef const floating* full = <const floating*> loop.full_gradient
    cdef const floating* penalties = <const floating*> loop.penalties + layer.first_row
    cdef int64_t i, j, start, n = layer.n_outputs
    cdef floating penalty, total
    for j in range(n):
        squares[j] = 0
    for i in range(layer.n_inputs):
        penalty, start = penalties[i], layer.weights + i * n
        for j in range(n):
            total = v[start + j] + penalty * parameters[start + j]
            if full != NULL:
                total += full[start + j]
            v[start + j] = total
            squares[j] += total * total
    for j in range(n):
        norm[0] += squares[j]


cdef double precondition(const Loop* loop, floating* v, floating* along_basis) noexcept nogil:
    """Replace v by Pv, where a layer's P is I - BB', and return how much less v'Pv is than v'v."""
    cdef const floating* basis = <const floating*> loop.bases
    cdef double removed = 0
    cdef Layer layer
    cdef int64_t i, rank, n
    for i in range(loop.shape.n_layers):
        layer, rank = whole_layer(loop, i), loop.ranks[i]
        n = layer.n_outputs
        if rank:
            multiply(
                LEFT, rank, n, layer.n_inputs, 1, basis, rank, v + layer.weights, n,
                False, along_basis, n, NULL,
            )
            multiply(
                NEITHER, layer.n_inputs, n, rank, -1, basis, rank, along_basis, n,
                True, v + layer.weights, n, NULL,
            )
            removed += squared_norm(along_basis, rank * n)
        basis += layer.n_inputs * rank
    return removed


cdef vectorised add_rare_norm(
    const Loop* loop, const Scratch* scratch, const floating* deltas, double* norm
) noexcept nogil:
    """Add about |v|^2 over the rare columns: its rare columns seldom meet in a batch."""
    cdef int64_t e = 0, row, n = loop.shape.layers[0].n_outputs
    cdef double squares
    while e < scratch.n_entries:
        row, squares = scratch.entries[e].row, 0
        while e < scratch.n_entries and scratch.entries[e].row == row:
            squares += scratch.entries[e].value * scratch.entries[e].value
            e += 1
        squares /= loop.batch_size * loop.batch_size
        norm[0] += squares * squared_norm(deltas + row * loop.shape.record, n)


cdef vectorised write_dense(
    floating* x, floating rate, const floating* v, int64_t n
) noexcept nogil:
    cdef int64_t j
    for j in range(n):
        x[j] -= rate * v[j]


cdef vectorised write_and_copy(
    floating* x, floating rate, const floating* v, int64_t n, floating* copy
) noexcept nogil:
    """Keep what is written, so that a cache line comes to this thread only once in a step."""
    cdef int64_t j
    cdef floating written
    for j in range(n):
        written = x[j] - rate * v[j]
        x[j], copy[j] = written, written


cdef inline int64_t owned_entries(
    const Scratch* scratch, int part, int n_parts, Entry* owned
) noexcept nogil:
    """Copy a part's entries by counting, as a branch would be a coin toss. Return how many.

    Parts own runs of columns, so that two seldom write to one cache line.
    """
    cdef int64_t e, n = 0
    for e in range(scratch.n_entries):
        owned[n] = scratch.entries[e]
        n += (<unsigned> scratch.entries[e].column >> 4) % <unsigned> n_parts == <unsigned> part
    return n


cdef inline void subtract_terms(
    int64_t n, floating* x, floating a, const floating* u, floating b, const floating* v,
    floating c, const floating* w,
) noexcept nogil:
    """x -= a u + b v + c w, where w may be NULL. v is mostly x, which a compiler must be told."""
    cdef int64_t j
    cdef floating zero = 0
    if v != x:
        for j in range(n):
            x[j] -= a * u[j] + b * v[j] + (c * w[j] if w else zero)
    elif w:
        for j in range(n):
            x[j] -= a * u[j] + b * x[j] + c * w[j]
    else:
        for j in range(n):
            x[j] -= a * u[j] + b * x[j]


cdef vectorised write_rare(
    const Loop* loop, double rate, const floating* deltas, const Entry* entries, int64_t n_entries
) noexcept nogil:
    """Update the rows of weights that these entries of a batch touch.

    Each touch carries the row's full gradient and penalty, times the column's rarity, so that on
    average they count once a step. The penalty is taken implicitly, as that factor may be huge.
    """
    cdef int64_t e, start, n = loop.shape.layers[0].n_outputs, rare = loop.shape.n_dense
    cdef const floating* penalties = <const floating*> loop.penalties + loop.shape.n_dense_rows
    cdef const floating* full = <const floating*> loop.full_gradient
    cdef const floating* source = <const floating*> loop.source
    cdef floating* x = <floating*> loop.target
    cdef const floating* delta
    cdef floating damped, of_delta, of_full, of_weights, rarity
    cdef floating per_row = <floating> (rate / loop.batch_size), one = 1
    cdef Entry entry
    cdef int64_t ahead = entries_ahead(n)
    for e in range(n_entries):
        entry = entries[min(e + ahead, n_entries - 1)]
        prefetch_weights(x + rare + entry.column * n, n)
        prefetch(penalties + entry.column)
        if full != NULL:
            prefetch_weights(full + rare + entry.column * n, n)
        entry = entries[e]
        rarity = loop.inputs.rare[entry.column].rarity
        damped = per_row / (one + per_row * rarity * penalties[entry.column])
        of_delta, of_full = damped * <floating> entry.value, damped * rarity
        of_weights = of_full * penalties[entry.column]
        start, delta = rare + entry.column * n, deltas + entry.row * loop.shape.record
        subtract_terms(
            n, x + start, of_delta, delta, of_weights, source + start,
            of_full, full + start if full else full,
        )


cdef void compute_step(
    const Loop* loop, Scratch* kept, int64_t step, const floating* x
) noexcept nogil:
    """Read x, and keep Pv for v = grad_B(x) - grad_B(snapshot) + full gradient."""
    if step >= loop.n_steps:
        return
    cdef Scratch scratch = kept[0]  # Threads' scratches share cache lines.
    cdef const int64_t* batch = loop.batches + step * loop.batch_size
    cdef const int64_t* rows = loop.rows + step * loop.batch_size
    cdef const Shape* shape = loop.shape
    cdef floating* frequent = <floating*> scratch.frequent
    cdef floating* records = <floating*> scratch.records
    cdef floating* v = <floating*> scratch.direction
    cdef int64_t i, size = loop.batch_size, n_records = size
    cdef const floating* snapshot = <const floating*> loop.snapshot
    cdef floating* at_snapshot = records + size * shape.record
    cdef double slope = 0, rate = loop.rates[step]
    cdef unsigned mode = flush_denormals()

    # This thread will probably take the batch that is a round further on.
    scratch.ahead = lookahead(
        loop.inputs, rows + loop.n_threads * size, size * (step + loop.n_threads < loop.n_steps)
    )
    scratch.n_entries = gather(loop.inputs, rows, size, frequent, scratch.entries)
    for i in range(size):
        prefetch(<const floating*> loop.targets + rows[i] * target_width(shape))
    if snapshot != NULL and loop.cache == NULL:
        start_forward(shape, snapshot, size, scratch.entries, scratch.n_entries, at_snapshot)
        differentiate(loop, &scratch, snapshot, rows, at_snapshot)
    x = read_shared(loop, &scratch, x, records)
    differentiate(loop, &scratch, x, rows, records)
    if snapshot != NULL:
        subtract_snapshot(loop, batch, records)
        n_records += size
    layer_gradients(shape, 1.0 / size, size, frequent, n_records, records, False, v, &scratch.ahead)
    differentiate_ramps(loop, &scratch, v)
    for i in range(shape.n_layers):
        add_shared_terms(loop, whole_layer(loop, i), x, v, <floating*> scratch.spare, &slope)

    slope -= precondition(loop, v, <floating*> scratch.spare)
    add_rare_norm(loop, &scratch, records + shape.layers[0].deltas, &slope)
    if rate * slope > loop.max_reduction:
        rate *= sqrt(loop.max_reduction / (rate * slope))
    scratch.rate = rate
    kept[0] = scratch
    restore_denormals(mode)


cdef void write_update(
    const Loop* loop, Scratch* scratch, floating* x, int part, int n_parts, Entry* owned
) noexcept nogil:
    """Write one part of x -= rate Pv. Several parts each need `owned`, as room for entries."""
    cdef int64_t start = task_start(loop.shape.n_dense, part, n_parts)
    cdef int64_t end = task_start(loop.shape.n_dense, part + 1, n_parts)
    cdef int64_t origin = min(max(scratch.origin, start), end)
    cdef const floating* v = <const floating*> scratch.direction
    cdef const floating* records = <const floating*> scratch.records
    cdef floating* copy = <floating*> scratch.copy
    cdef floating rate = <floating> scratch.rate
    cdef const Entry* entries = scratch.entries
    cdef int64_t n_entries = scratch.n_entries
    cdef unsigned mode = flush_denormals()
    if n_parts > 1:
        entries, n_entries = owned, owned_entries(scratch, part, n_parts, owned)
    if loop.lock != NULL:
        omp_set_lock(loop.lock)
    if loop.reads_back:
        write_and_copy(x + origin, rate, v + origin, end - origin, copy + origin)
        write_and_copy(x + start, rate, v + start, origin - start, copy + start)
        scratch.has_copy = True
    else:
        write_dense(x + origin, rate, v + origin, end - origin)
        write_dense(x + start, rate, v + start, origin - start)
    write_rare(loop, scratch.rate, records + loop.shape.layers[0].deltas, entries, n_entries)
    if loop.lock != NULL:
        omp_unset_lock(loop.lock)
    restore_denormals(mode)


cdef void write_round(
    const Loop* loop, Scratch* scratches, int64_t first_step, floating* x, int part
) noexcept nogil:
    cdef int64_t i
    for i in range(min(<int64_t> loop.n_threads, loop.n_steps - first_step)):
        write_update(loop, &scratches[i], x, part, loop.n_threads, scratches[part].owned)


def take_steps(
    Features features,
    Network network,
    const floating[:, ::1] targets,
    const int64_t[:, ::1] batches,
    const int64_t[:, ::1] rows,
    const double[::1] rates,
    const floating[::1] source,
    floating[::1] target,
    const floating[::1] penalties,
    const floating[::1] snapshot,
    const floating[::1] full_gradient,
    const floating[:, ::1] cache,
    const floating[::1] bases,
    const int64_t[::1] ranks,
    double max_reduction,
    str update,
    int n_threads,
):
    """Take a step for each minibatch: read the parameters in `source`, and write to `target`.

    `batches` index the cache, and `rows` are the same rows' numbers in X. `penalties` has one for
    each row of weights. `bases` holds each layer's (n_inputs, rank) matrix B. A step is shortened
    if its predicted reduction, rate v'Pv, is above `max_reduction`. Without variance reduction
    `snapshot`, `full_gradient` and `cache` are None.
    """
    cdef const Shape* shape = &network.shape
    cdef int64_t i, task, turn = 0, n_steps = batches.shape[0], size = batches.shape[1]
    cdef bint copies = n_threads > 1 and update != "ordered"
    cdef bint reads_back = copies and update == "wild" and &source[0] == &target[0]
    cdef omp_lock_t lock
    cdef Loop loop = Loop(
        &features.inputs, shape, n_steps, n_threads, size, &batches[0, 0], &rows[0, 0], &rates[0],
        &targets[0, 0], &penalties[0], &source[0], &target[0],
        NULL, NULL, NULL, NULL, &ranks[0], max_reduction, copies, reads_back, NULL,
    )
    if update == "atom":
        loop.lock = &lock
    if snapshot is not None:
        loop.snapshot, loop.full_gradient = &snapshot[0], &full_gradient[0]
    if cache is not None:
        loop.cache = &cache[0, 0]
    if bases.shape[0]:
        loop.bases = &bases[0]

    cdef int64_t records = size * block_width(loop.inputs)
    cdef int64_t direction = records + 2 * size * shape.record
    cdef int64_t knots = direction + shape.n_dense + CACHE_LINE
    cdef int64_t spare = knots + knots_size(&loop.inputs.ramps, shape.layers[0].n_outputs)
    cdef int64_t copy = spare + (max(ranks) + 1) * shape.record
    cdef floating[:, ::1] memory = np.empty(
        (n_threads, copy + copies * shape.n_dense + 1),
        np.float32 if floating is float else np.float64,
    )
    cdef Entry[:, ::1] entries = np.empty(
        (2 * n_threads, most_entries(loop.inputs, &rows[0, 0], rows.shape[0] * size, size)), ENTRY
    )
    cdef Scratch[MAX_THREADS] scratches
    for i in range(n_threads):
        scratches[i] = Scratch(
            &memory[i, 0], &memory[i, records], aligned(&memory[i, direction]),
            aligned(&memory[i, knots]), &memory[i, spare], &memory[i, copy],
            &entries[i, 0], &entries[n_threads + i, 0], 0, lookahead(loop.inputs, NULL, 0), 0,
            task_start(shape.n_dense, i, n_threads), False,
        )
    if update == "ordered":
        with nogil, parallel(num_threads=n_threads):
            for turn in range((n_steps + n_threads - 1) // n_threads):
                for task in prange(n_threads, schedule="static"):
                    compute_step(&loop, &scratches[task], turn * n_threads + task, &source[0])
                for task in prange(n_threads, schedule="static"):
                    write_round(&loop, scratches, turn * n_threads, &target[0], task)
        return
    omp_init_lock(&lock)
    for i in prange(n_steps, nogil=True, num_threads=n_threads, schedule="dynamic"):
        compute_step(&loop, &scratches[omp_get_thread_num()], i, &source[0])
        write_update(&loop, &scratches[omp_get_thread_num()], &target[0], 0, 1, NULL)
    omp_destroy_lock(&lock)
