"""A lasso whose Hessian is X'DX + R, for sparse columns X, row curvatures D and a diagonal R.

It minimises q(d) = g'd + d'(X'DX + R)d / 2 + l1'|w + d| within bounds. The margins z = X d are
kept, so that a coordinate's step reads only its own column. Vectors end with the intercept.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from ..matrix.column_major cimport ColumnMajor, value_in
from ..matrix.sparse_rows cimport Row, row_add, row_between, row_dot
from ..simd cimport dot_doubles, sum_doubles, vectorised
from ..simd.tasks cimport PADDING, task_start

cdef enum:
    BLOCK = 256  # rows, whose margins stay in the nearest cache
    WORK_PER_TASK = 50_000  # Fewer values take no longer than it takes to start a thread.

# It keeps a column whose rows have no curvature from dividing by 0.
cdef double LEAST_CURVATURE = 1e-200


cdef struct Unknown:
    Row column
    double point
    double slope  # g
    double l1
    double ridge  # R
    double least  # of the step, by the bounds
    double most
    double mean  # by the rows' curvatures
    double diagonal  # of the Hessian, once the column is centred


cdef struct Model:
    Unknown* unknowns
    int64_t size  # but for the intercept
    int64_t n_rows
    const double* curvatures
    double total  # the intercept's curvature
    double ease  # 1 / total, or 0 if there is no intercept
    double* step
    double* margins


cdef inline double weighted_dot(Row column, const double* weights, const double* v) noexcept nogil:
    cdef const int32_t* rows = <const int32_t*> column.columns
    cdef int64_t k
    cdef double even = 0, odd = 0
    for k in range(0, column.length - 1, 2):
        even += value_in(column, k) * weights[rows[k]] * v[rows[k]]
        odd += value_in(column, k + 1) * weights[rows[k + 1]] * v[rows[k + 1]]
    if column.length % 2:
        k = column.length - 1
        even += value_in(column, k) * weights[rows[k]] * v[rows[k]]
    return even + odd


cdef vectorised measure(const Model* m, Unknown* u, double damping) noexcept nogil:
    """Set a column's mean and diagonal."""
    cdef const int32_t* rows = <const int32_t*> u.column.columns
    cdef const Unknown* intercept = &m.unknowns[m.size]
    cdef double offset, seen, variance = 0
    cdef int64_t k
    cdef Row ones = u.column
    ones.values, ones.factor = NULL, 1
    seen = row_dot(ones, m.curvatures) + LEAST_CURVATURE * ones.length
    if u.column.values:
        u.mean = row_dot(u.column, m.curvatures) * m.ease
        for k in range(u.column.length):
            offset = value_in(u.column, k) - u.mean
            variance += (m.curvatures[rows[k]] + LEAST_CURVATURE) * offset * offset
    else:
        u.mean = seen * m.ease
        variance = seen * (1 - u.mean) * (1 - u.mean)
    # A penalty on the intercept acts as one more row that does not store the column.
    cdef double unseen = max(m.total - seen, 0) if u.column.length < m.n_rows else intercept.ridge
    variance += unseen * u.mean * u.mean

    cdef double slope = u.slope - u.mean * intercept.slope
    cdef double excess = fabs(slope + copysign(u.l1, u.point)) if u.point else fabs(slope) - u.l1
    if excess > 0 and seen > 0:
        u.ridge += damping * excess * sqrt(variance / seen)
    u.diagonal = variance + u.ridge + LEAST_CURVATURE


cdef vectorised sweep(Model* m, int64_t first, bint with_zeros) noexcept nogil:
    """The intercept takes its own step, and then moves with each weight to centre its column."""
    cdef Unknown* u = &m.unknowns[m.size]
    cdef int64_t a, i
    cdef double slope, pull, step, move
    slope = u.slope + u.ridge * m.step[m.size] + dot_doubles(m.curvatures, m.margins, m.n_rows)
    cdef double shift = -slope * m.ease
    for a in range(first, m.size):
        u, step = &m.unknowns[a], m.step[a]
        if not with_zeros and u.point + step == 0:
            continue
        slope = u.slope + u.ridge * step + weighted_dot(u.column, m.curvatures, m.margins)
        slope += shift * (m.total * u.mean)
        pull = u.diagonal * (u.point + step) - slope
        step -= (slope + copysign(u.l1, pull)) * (1 / u.diagonal)
        if not fabs(pull) > u.l1:
            step = -u.point
        step = min(max(step, u.least), u.most)
        if move := step - m.step[a]:
            m.step[a], shift = step, shift - u.mean * move
            row_add(u.column, move, m.margins)
    m.step[m.size] += shift
    for i in range(m.n_rows if shift else 0):
        m.margins[i] += shift


cdef vectorised add_columns(
    const Model* m, const double* move, int64_t count, int64_t task, int64_t n_tasks, double* out
) noexcept nogil:
    """Write a task's rows of the margins of a move of the first columns and the intercept."""
    cdef int64_t a, i, first = task_start(m.n_rows, task, n_tasks)
    cdef int64_t last = task_start(m.n_rows, task + 1, n_tasks)
    cdef Row column
    for i in range(first, last):
        out[i] = move[m.size]
    for a in range(count):
        if move[a]:
            column = m.unknowns[a].column
            row_add(row_between(column, first, last) if n_tasks > 1 else column, move[a], out)


cdef vectorised add_products(
    const Model* m, const double* lines, int64_t count, int64_t first, int64_t last, double* sums
) noexcept nogil:
    """For each line of margins, add its products under D with the earlier ones, itself and z."""
    cdef double weighted[BLOCK]
    cdef int64_t start, size, a, b, i
    cdef double* own
    for start from first <= start < last by BLOCK:
        size = min(<int64_t> BLOCK, last - start)
        for a in range(count):
            own = sums + a * (count + 1)
            for i in range(size):
                weighted[i] = m.curvatures[start + i] * lines[a * m.n_rows + start + i]
            for b in range(a + 1):
                own[b] += dot_doubles(weighted, lines + b * m.n_rows + start, size)
            own[count] += dot_doubles(weighted, m.margins + start, size)


cdef vectorised combine(
    const double* lines, int64_t n, const double* lengths, int64_t count, int64_t first,
    int64_t last, double* out,
) noexcept nogil:
    cdef int64_t start, stop, a, i
    for start from first <= start < last by BLOCK:
        stop = min(start + BLOCK, last)
        for i in range(start, stop):
            out[i] = lengths[0] * lines[i]
        for a in range(1, count):
            for i in range(start, stop):
                out[i] += lengths[a] * lines[a * n + i]


cdef inline bint is_held(const Unknown* u, double step) noexcept nogil:
    """Tell whether an unknown is at a bound, or held at 0 by its L1 term."""
    return not u.least < step < u.most or (u.point + step == 0 and u.l1 > 0)


cdef class Coordinates:
    """The step d for some of X's `columns`, of which the first `n_block` form a block.

    `terms` has a row for each column and the intercept: w, g, l1, R, and the two bounds of w. R
    grows by `damping` times the column's usual value and its slope beyond the L1 term's. The
    moves of the last `memory` cycles are kept.
    """

    cdef Model model
    cdef int64_t n_block, block_work, n_cycles, slot, n_threads
    cdef readonly object step
    cdef double[:, ::1] moves, margins  # of the last cycles, and then of a trial
    cdef double[::1] weighted
    cdef object arrays

    def __init__(
        self, ColumnMajor X, const int64_t[::1] columns, int64_t n_block,
        const double[::1] curvatures, const double[:, :] terms, bint fit_intercept, double damping,
        int64_t memory,
    ):
        cdef int64_t a, size = columns.shape[0], n = X.n_rows, n_values = 0
        cdef double[::1] step = np.zeros(size + 1), margins = np.zeros(n)
        cdef char[::1] room = np.zeros((size + 1) * sizeof(Unknown), np.int8)
        cdef Unknown* u
        cdef Model* m = &self.model
        cdef double total = sum_doubles(&curvatures[0], n) + terms[size, 3]
        cdef double ease = 1 / total if fit_intercept and total > 0 else 0
        u = <Unknown*> &room[0]
        m[0] = Model(u, size, n, &curvatures[0], total, ease, &step[0], &margins[0])
        self.arrays, self.step = (X, curvatures, room, margins), step.base
        self.moves, self.margins = np.empty((memory + 1, size + 1)), np.empty((memory + 1, n))
        self.n_block, self.n_threads, self.weighted = n_block, X.n_threads, np.empty(n)
        for a in range(size + 1):
            u = &m.unknowns[a]
            u.point, u.slope, u.l1, u.ridge = terms[a, 0], terms[a, 1], terms[a, 2], terms[a, 3]
            u.least, u.most = terms[a, 4] - u.point, terms[a, 5] - u.point
            if a < size:
                u.column = X.column(columns[a])
                n_values += u.column.length
            if a < n_block:
                self.block_work += u.column.length
        cdef int _n_tasks = self.tasks_for(n_values + 8 * size)
        for a in prange(size, nogil=True, num_threads=_n_tasks, schedule="dynamic", chunksize=32):
            measure(m, &m.unknowns[a], damping)

    cdef int tasks_for(self, int64_t work) noexcept:
        return max(1, min(self.n_threads, work // WORK_PER_TASK))

    def begin_cycle(self):
        cdef Model* m = &self.model
        cdef int64_t a, i
        self.slot = self.n_cycles % (self.moves.shape[0] - 1)
        self.n_cycles += 1
        cdef double* move = &self.moves[self.slot, 0]
        cdef double* margins = &self.margins[self.slot, 0]
        for a in range(m.size + 1):
            move[a] = m.step[a]
        for i in range(m.n_rows):
            margins[i] = m.margins[i]

    def end_cycle(self):
        """Keep the cycle's move, and return its square in the norm of the Hessian's diagonal."""
        cdef Model* m = &self.model
        cdef int64_t a, i
        cdef double square = 0
        cdef double* move = &self.moves[self.slot, 0]
        cdef double* margins = &self.margins[self.slot, 0]
        for a in range(m.size + 1):
            move[a] = m.step[a] - move[a]
            square += m.unknowns[a].diagonal * move[a] * move[a]
        for i in range(m.n_rows):
            margins[i] = m.margins[i] - margins[i]
        return square

    def sweep(self, bint with_block, bint with_zeros):
        """Minimise over each weight in turn."""
        with nogil:
            sweep(&self.model, 0 if with_block else self.n_block, with_zeros)

    def block_slopes(self):
        """Return the slopes of q's smooth part in the block's columns and the intercept."""
        cdef Model* m = &self.model
        cdef int64_t a, i, _n_tasks = self.tasks_for(self.block_work)
        cdef double[::1] slopes = np.empty(self.n_block + 1)
        cdef double* weighted = &self.weighted[0]
        cdef Unknown* u
        for i in range(m.n_rows):
            weighted[i] = m.curvatures[i] * m.margins[i]
        for a in prange(self.n_block, nogil=True, num_threads=_n_tasks, schedule="dynamic"):
            u = &m.unknowns[a]
            slopes[a] = u.slope + u.ridge * m.step[a] + row_dot(u.column, weighted)
        u = &m.unknowns[m.size]
        slopes[self.n_block] = u.slope + u.ridge * m.step[m.size] + sum_doubles(weighted, m.n_rows)
        return slopes.base

    def try_in_block(self, const double[::1] move):
        """Try a move of the block and the intercept. q changes by a + b / 2: return a and b."""
        cdef Model* m = &self.model
        cdef int64_t task, n_tasks = self.tasks_for(self.block_work), last = self.moves.shape[0] - 1
        cdef double[::1] trial = self.moves[last]
        cdef double* margins = &self.margins[last, 0]
        trial[:] = 0
        trial[: self.n_block] = move[: self.n_block]
        trial[m.size] = move[self.n_block]
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            add_columns(m, &trial[0], self.n_block, task, n_tasks, margins)
        return self.along_trial()

    def subspace(self):
        """Return q's Hessian within the kept moves, as a lower triangle, and its slopes.

        The moves first lose their part in the weights that are now held.
        """
        cdef Model* m = &self.model
        cdef int64_t a, b, c, count = min(self.n_cycles, self.moves.shape[0] - 1), n = m.size + 1
        cdef double[:, ::1] moves = self.moves, lines = np.empty((3, n))
        cdef Unknown* u
        cdef bint has_ridge = False
        for a in range(n):
            u = &m.unknowns[a]
            lines[0, a] = u.slope + u.ridge * m.step[a] + copysign(u.l1, u.point + m.step[a])
            lines[1, a], has_ridge = u.ridge, has_ridge or u.ridge > 0
            if a < m.size and is_held(u, m.step[a]):
                for b in range(count):
                    if moves[b, a]:
                        row_add(u.column, -moves[b, a], &self.margins[b, 0])
                        moves[b, a] = 0
        cdef double[:, ::1] sums = self.products(0, count)
        for b in range(count):
            sums[b, count] += dot_doubles(&moves[b, 0], &lines[0, 0], n)
            if has_ridge:
                for a in range(n):
                    lines[2, a] = lines[1, a] * moves[b, a]
                for c in range(b + 1):
                    sums[b, c] += dot_doubles(&lines[2, 0], &moves[c, 0], n)
        return sums.base[:, :count], sums.base[:, count]

    def try_in_subspace(self, const double[::1] lengths):
        """Try a sum of the kept moves, in which weights stop at 0 and at their bounds."""
        cdef Model* m = &self.model
        cdef int64_t a, task, count = lengths.shape[0], last = self.moves.shape[0] - 1
        cdef int64_t n = m.n_rows, n_tasks = self.tasks_for(count * n)
        cdef double* move = &self.moves[last, 0]
        cdef double* margins = &self.margins[last, 0]
        cdef double allowed, weight
        cdef Unknown* u
        combine(&self.moves[0, 0], m.size + 1, &lengths[0], count, 0, m.size + 1, move)
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            combine(
                &self.margins[0, 0], n, &lengths[0], count, task_start(n, task, n_tasks),
                task_start(n, task + 1, n_tasks), margins,
            )
        for a in range(m.size):
            u = &m.unknowns[a]
            weight, allowed = u.point + m.step[a], move[a]
            if weight * (weight + allowed) < 0 and u.l1 > 0:
                allowed = -weight
            allowed = min(max(allowed, u.least - m.step[a]), u.most - m.step[a])
            if allowed != move[a]:
                row_add(u.column, allowed - move[a], margins)
                move[a] = allowed
        return self.along_trial()

    def take_trial(self, double length, bint joins_cycle):
        """If the trial `joins_cycle`, it adds to the last cycle's kept move."""
        cdef Model* m = &self.model
        cdef int64_t a, last = self.moves.shape[0] - 1
        cdef double* move = &self.moves[last, 0]
        cdef double point
        for a in range(m.size + 1):
            point = m.unknowns[a].point
            if point + m.step[a] + length * move[a] == 0:
                m.step[a] = -point  # exactly
            else:
                m.step[a] += length * move[a]
        add_line(m.margins, length, &self.margins[last, 0], m.n_rows)
        if joins_cycle:
            add_line(&self.moves[self.slot, 0], length, move, m.size + 1)
            add_line(&self.margins[self.slot, 0], length, &self.margins[last, 0], m.n_rows)

    cdef along_trial(self):
        cdef Model* m = &self.model
        cdef int64_t a, last = self.moves.shape[0] - 1
        cdef const double* move = &self.moves[last, 0]
        cdef double slope, curvature, weight, l1
        cdef Unknown* u
        curvature, slope = self.products(last, 1)[0]
        for a in range(m.size + 1):
            if move[a]:
                u = &m.unknowns[a]
                weight = u.point + m.step[a]
                l1 = copysign(u.l1, weight + move[a])
                slope += (u.slope + l1 + u.ridge * m.step[a]) * move[a] + 2 * min(l1 * weight, 0)
                curvature += u.ridge * move[a] * move[a]
        return slope, curvature

    cdef products(self, int64_t first, int64_t count):
        cdef int64_t task, n = self.model.n_rows, n_tasks = self.tasks_for(count * n)
        cdef double[:, ::1] sums = np.zeros((n_tasks, count * (count + 1) + PADDING))
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            add_products(
                &self.model, &self.margins[first, 0], count, task_start(n, task, n_tasks),
                task_start(n, task + 1, n_tasks), &sums[task, 0],
            )
        return np.add.reduce(sums.base)[: count * (count + 1)].reshape(count, count + 1)


cdef inline void add_line(double* to, double scale, const double* line, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        to[i] += scale * line[i]
