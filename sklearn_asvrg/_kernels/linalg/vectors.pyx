"""Long vector operations, fused so that each reads its operands from memory once."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.float cimport FLT_MAX
from libc.math cimport copysign, fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..simd cimport dot_doubles, vectorised
from ..simd.tasks cimport PADDING, task_start

cdef enum:
    BLOCK = 512  # entries of each operand that stay in the first-level cache


cdef double added(const double[:] parts) noexcept:
    cdef double total = 0
    cdef int64_t task
    for task in range(parts.shape[0]):
        total += parts[task]
    return total


cdef vectorised add_scaled_range(
    double* target, const double* source, double scale, int64_t first, int64_t last, double* norm
) noexcept nogil:
    cdef int64_t start, i, n
    cdef double total = 0
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for i in range(start, start + n):
            target[i] += scale * source[i]
        total += dot_doubles(target + start, target + start, n)
    norm[0] = total


def clear(double[::1] vector, int n_threads):
    cdef int64_t task, first, n = vector.shape[0]
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        first = task_start(n, task, n_threads)
        memset(&vector[0] + first, 0, 8 * (task_start(n, task + 1, n_threads) - first))


def put_rows(
    const floating[:, ::1] source, const int64_t[::1] rows, floating[:, ::1] out, int n_threads
):
    """out[rows] = source"""
    cdef int64_t i, k
    for i in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for k in range(source.shape[1]):
            out[rows[i], k] = source[i, k]


cdef vectorised round_range(
    const double* vector, float* out, int64_t first, int64_t last, int64_t* n_finite
) noexcept nogil:
    cdef int64_t i, n = 0
    for i in range(first, last):
        out[i] = <float> vector[i]
        n += (out[i] <= FLT_MAX) & (out[i] >= -FLT_MAX)
    n_finite[0] = n


def round_to_float32(const double[::1] vector, float[::1] out, int n_threads):
    """Return whether all that is written to `out` is finite."""
    cdef int64_t task, n = vector.shape[0]
    cdef int64_t[::1] n_finite = np.zeros(n_threads, np.int64)
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        round_range(
            &vector[0], &out[0], task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &n_finite[task],
        )
    return sum(n_finite) == n


cdef vectorised norm_range(const double* vector, int64_t n, double* norm) noexcept nogil:
    norm[0] = dot_doubles(vector, vector, n)


def squared_norm(const double[::1] vector, int n_threads):
    cdef int64_t task, first, n = vector.shape[0]
    cdef double[::1] parts = np.zeros(n_threads)
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        first = task_start(n, task, n_threads)
        norm_range(&vector[first], task_start(n, task + 1, n_threads) - first, &parts[task])
    return added(parts)


def add_scaled(double[::1] target, const double[::1] source, double scale, int n_threads):
    """Add scale * source to the start of `target`, and return the squared norm of all of it."""
    cdef int64_t task, n = source.shape[0]
    cdef double[::1] parts = np.zeros(n_threads)
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        add_scaled_range(
            &target[0], &source[0], scale, task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &parts[task],
        )
    for task in range(n, target.shape[0]):
        parts[0] += target[task] * target[task]
    return added(parts)


cdef vectorised products_range(
    const double* basis, int64_t length, const int64_t* slots, int64_t m, const double* gradient,
    const double* weights, int64_t first, int64_t last, double* out,
) noexcept nogil:
    cdef int64_t start, a, n
    cdef const double* direction
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for a in range(m):
            direction = basis + slots[a] * length + start
            out[a] += dot_doubles(direction, gradient + start, n)
            out[m + a] += dot_doubles(direction, weights + start, n)
            out[2 * m + a] += dot_doubles(direction, basis + slots[0] * length + start, n)


def inner_products(
    const double[:, ::1] basis, const int64_t[::1] slots, const double[::1] gradient,
    const double[::1] weights, int n_threads,
):
    """Return the products of basis[slots] with the gradient, the weights and basis[slots[0]].

    The last two run over as many coordinates as there are weights.
    """
    cdef int64_t task, a, i, m = slots.shape[0], n_penalised = weights.shape[0]
    result = np.zeros((n_threads, 3 * m + PADDING))
    cdef double[:, ::1] parts = result
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        products_range(
            &basis[0, 0], basis.shape[1], &slots[0], m, &gradient[0], &weights[0],
            task_start(n_penalised, task, n_threads), task_start(n_penalised, task + 1, n_threads),
            &parts[task, 0],
        )
    for a in range(m):
        for i in range(n_penalised, gradient.shape[0]):
            parts[0, a] += basis[slots[a], i] * gradient[i]
    return np.add.reduce(result[:, : 3 * m]).reshape(3, m)


cdef vectorised step_range(
    double* basis, int64_t length, const int64_t* slots, const double* step, int64_t m,
    int64_t into, double* position, int64_t first, int64_t last,
) noexcept nogil:
    cdef int64_t start, a, i, n
    cdef double combined[BLOCK]
    cdef double value
    cdef double* line
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        line = basis + slots[0] * length + start
        for i in range(n):
            combined[i] = step[0] * line[i]
        for a in range(1, m):
            line = basis + slots[a] * length + start
            for i in range(n):
                combined[i] += step[a] * line[i]
        line = basis + into * length + start if into >= 0 else <double*> combined
        for i in range(n):  # Apart, the copy would become a slow string instruction.
            line[i] = value = combined[i]
            position[start + i] += value


def take_step(
    double[:, ::1] basis, const int64_t[::1] slots, const double[::1] step, int64_t into,
    double[::1] position, int n_threads,
):
    """Add step @ basis[slots] to `position`, and keep it as basis[into] unless that is negative."""
    cdef int64_t task, n = position.shape[0]
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        step_range(
            &basis[0, 0], n, &slots[0], &step[0], slots.shape[0], into, &position[0],
            task_start(n, task, n_threads), task_start(n, task + 1, n_threads),
        )


cdef vectorised residual_range(
    double* products, const double* point, double ridge, const double* noise, int64_t width,
    int64_t first, int64_t last, double* sums,
) noexcept nogil:
    cdef int64_t start, i, n
    for start from first * width <= start < last * width by BLOCK:
        n = min(<int64_t> BLOCK, last * width - start)
        sums[0] += dot_doubles(products + start, point + start, n)
        for i in range(start, start + n):
            products[i] += ridge * point[i]
        if noise:
            for i in range(start, start + n):
                products[i] = copysign(max(fabs(products[i]) - noise[i // width], 0), products[i])
        sums[1] += dot_doubles(products + start, products + start, n)


def ridge_residuals(
    double[:, ::1] products, const double[:, ::1] point, double ridge, const double[::1] noise,
    int n_threads,
):
    """Add ridge * point to `products`, and move each row toward 0 by any `noise`.

    Return the inner product of the two as they were, and the result's squared norm.
    """
    cdef int64_t task, n = products.shape[0]
    cdef const double* allowed = NULL if noise is None else <double*> &noise[0]
    cdef double[:, ::1] parts = np.zeros((n_threads, 2 + PADDING))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        residual_range(
            &products[0, 0], &point[0, 0], ridge, allowed, products.shape[1],
            task_start(n, task, n_threads), task_start(n, task + 1, n_threads), &parts[task, 0],
        )
    return added(parts[:, 0]), added(parts[:, 1])
