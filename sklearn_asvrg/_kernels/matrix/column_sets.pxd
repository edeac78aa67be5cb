# A set of X's columns, numbered in their order. It takes two bits for each column of X, and so
# stays in the cache where a table of the numbers would not.

from libc.stdint cimport int64_t, uint32_t


cdef struct Word:  # of 32 columns
    uint32_t bits
    uint32_t n_before  # in the earlier words


cdef inline uint32_t count_bits(uint32_t bits) noexcept nogil:
    """Compilers know this idiom, and use the processor's instruction if it has one."""
    bits -= (bits >> 1) & 0x55555555U
    bits = (bits & 0x33333333U) + ((bits >> 2) & 0x33333333U)
    return (((bits + (bits >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline uint32_t bit_of(int64_t column) noexcept nogil:
    return 1U << (column & 31)


cdef inline bint has(const Word* words, int64_t column) noexcept nogil:
    return (words[column >> 5].bits & bit_of(column)) != 0


cdef inline int64_t number_of(const Word* words, int64_t column) noexcept nogil:
    """Return how many of the set's columns come before this one, if its word has any."""
    cdef Word word = words[column >> 5]
    return word.n_before + count_bits(word.bits & (bit_of(column) - 1))


cdef inline uint32_t[:, ::1] words_of(const int64_t[::1] columns, int64_t n_features):
    """Return the set of some columns, which are in increasing order. Each row is a `Word`."""
    import numpy as np  # A declaration file has no imports of its own.

    cdef uint32_t[:, ::1] result = np.zeros((n_features // 32 + 1, 2), np.uint32)
    cdef Word* words = <Word*> &result[0, 0]
    cdef int64_t i
    for i in reversed(range(columns.shape[0])):
        words[columns[i] >> 5].bits |= bit_of(columns[i])
        words[columns[i] >> 5].n_before = i
    return result
