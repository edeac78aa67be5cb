"""A copy of a CSR matrix in which each column is scaled, or moved to a dense block at the end.

The scaled columns are those outside the block that some row uses. The copy's values are
float32: they are measured in standard errors, so their last digits tell nothing.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..simd cimport vectorised
from ..simd.tasks cimport task_start
from .column_sets cimport Word, bit_of, count_bits, has, number_of, words_of
from .rows cimport CSR32, Matrix, Rows, index_type, row_start, value_at

ctypedef fused copy_index:
    int32_t
    int64_t

cdef enum:
    STRETCH = 256  # of a row's values


cdef struct Block:
    const Word* columns
    int64_t width  # which is one more than their number
    double* values


cdef vectorised survey_rows(
    Matrix X, const index_type* columns, Block block, int64_t first, int64_t last, uint32_t* used,
    int64_t* lengths,
) noexcept nogil:
    cdef int64_t i, k, start, stop, n_found, end, place, column
    cdef int64_t[STRETCH] found
    for i in range(first, last):
        start, stop = row_start(&X, i), row_start(&X, i + 1)
        lengths[i] = stop - start + block.width
        while start < stop:
            # The block's values are listed by counting, as a branch would often be mispredicted.
            end, n_found = min(start + STRETCH, stop), 0
            for k in range(start, end):
                column, found[n_found] = columns[k], k
                used[column >> 5] |= bit_of(column)
                n_found += has(block.columns, column)
            for k in range(n_found):
                place = number_of(block.columns, columns[found[k]])
                block.values[i * block.width + place] += value_at(&X, found[k])
            lengths[i] -= n_found
            start = end


cdef void survey_part(
    Matrix X, Block block, int64_t first, int64_t last, uint32_t* used, int64_t* lengths
) noexcept nogil:
    if X.layout == CSR32:
        survey_rows(X, <const int32_t*> X.columns, block, first, last, used, lengths)
    else:
        survey_rows(X, <const int64_t*> X.columns, block, first, last, used, lengths)


cdef listed(const uint32_t[::1] bits):
    """Return the columns whose bits are set."""
    cdef int64_t word, n = 0
    cdef uint32_t left
    for word in range(bits.shape[0]):
        n += count_bits(bits[word])
    cdef int64_t[::1] columns = np.empty(n, np.int64)
    n = 0
    for word in range(bits.shape[0]):
        left = bits[word]
        while left:
            columns[n] = 32 * word + count_bits(~left & (left - 1))  # of the lowest that is set
            left, n = left & (left - 1), n + 1
    return columns.base


def survey(Rows X, columns, double[:, ::1] block, int64_t n_chunks, int n_threads):
    """Add the values of `columns`, which are in order, to the first of `block`'s.

    Return the other used columns, and the copy's row starts.
    """
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    cdef uint32_t[:, ::1] used = np.zeros((n_threads, X.shape[1] // 32 + 1), np.uint32)
    cdef int64_t[::1] lengths = np.zeros(n + 1, np.int64)
    cdef uint32_t[:, ::1] in_block = words_of(columns, X.shape[1])
    cdef Block own = Block(<const Word*> &in_block[0, 0], block.shape[1], &block[0, 0])
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            survey_part(
                X.matrix, own, task_start(n, task, n_parts), task_start(n, task + 1, n_parts),
                &used[task - chunk, 0], &lengths[1],
            )
    others = listed(np.bitwise_or.reduce(used.base) & ~in_block.base[:, 0])
    return others, np.cumsum(lengths.base)


def centre_block(
    const floating[:, :] X, const double[::1] origin, double[:, ::1] block, int n_threads
):
    """Write a dense X less its `origin` to the first of `block`'s columns, and ones to the last."""
    cdef int64_t i, j, width = X.shape[1]
    for i in prange(X.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for j in range(width):
            block[i, j] = X[i, j] - origin[j]
        block[i, width] = 1


cdef struct Copy:
    const Word* words
    const double* terms  # for each scaled column: its scale, and then its weights
    int64_t n_scaled
    int64_t n_outputs
    const double* block
    int64_t width
    float* values
    double* margins


cdef vectorised fill_rows(
    Matrix X, const index_type* columns, const floating* values, Copy to, int64_t first,
    int64_t last, const copy_index* starts, copy_index* numbers,
) noexcept nogil:
    cdef int64_t i, k, output, at, start, stop, end, n, column, n_terms = 1 + to.n_outputs
    cdef double[STRETCH] kept
    cdef const double* terms
    cdef double margin
    for i in range(first, last):
        at, start, stop = starts[i], row_start(&X, i), row_start(&X, i + 1)
        while start < stop:
            end, n = min(start + STRETCH, stop), 0
            for k in range(start, end):
                # The next value overwrites one of the block's, which saves a branch.
                column, kept[n] = columns[k], values[k]
                numbers[at + n] = number_of(to.words, column)
                n += has(to.words, column)
            for output in range(to.n_outputs):
                margin = 0
                for k in range(n):  # One fetch of a column's terms serves both.
                    terms = to.terms + numbers[at + k] * n_terms
                    to.values[at + k] = kept[k] * terms[0]
                    margin += kept[k] * terms[1 + output]
                to.margins[i * to.n_outputs + output] += margin
            at, start = at + n, end
        for k in range(to.width):
            numbers[at + k], to.values[at + k] = to.n_scaled + k, to.block[i * to.width + k]


cdef void fill_part(
    Matrix X, Copy to, int64_t first, int64_t last, const copy_index* starts, copy_index* numbers
) noexcept nogil:
    cdef const int32_t* narrow = <const int32_t*> X.columns
    cdef const int64_t* wide = <const int64_t*> X.columns
    if X.layout == CSR32 and X.single:
        fill_rows(X, narrow, <const float*> X.values, to, first, last, starts, numbers)
    elif X.layout == CSR32:
        fill_rows(X, narrow, <const double*> X.values, to, first, last, starts, numbers)
    elif X.single:
        fill_rows(X, wide, <const float*> X.values, to, first, last, starts, numbers)
    else:
        fill_rows(X, wide, <const double*> X.values, to, first, last, starts, numbers)


def fill(
    Rows X, others, const double[:, ::1] terms, const double[:, ::1] block,
    const copy_index[::1] starts, double[:, ::1] margins, int64_t n_chunks, int n_threads,
):
    """Return the copy's values and indices, and add the `others`' part to X's `margins`.

    `terms` has a row for each of those columns: its scale, and then its weights.
    """
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    cdef copy_index[::1] numbers = np.empty(starts[n], f"i{sizeof(copy_index)}")
    cdef float[::1] values = np.empty(starts[n], np.float32)
    cdef uint32_t[:, ::1] words = words_of(others, X.shape[1])
    cdef Copy to = Copy(
        <const Word*> &words[0, 0], NULL, terms.shape[0], margins.shape[1], &block[0, 0],
        block.shape[1], &values[0], &margins[0, 0],
    )
    if to.n_scaled:
        to.terms = &terms[0, 0]
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            fill_part(
                X.matrix, to, task_start(n, task, n_parts), task_start(n, task + 1, n_parts),
                &starts[0], &numbers[0],
            )
    return values.base, numbers.base
