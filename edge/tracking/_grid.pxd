"""Unbounded grids, kept in hash tables."""

from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef inline uint32_t cell_key(double column, double row, bint layer) noexcept nogil:
    """Knuth's multiplicative hash, whose top bits index a table. The offset makes truncation round down."""
    cdef uint64_t east = <int64_t> (column + 1e10), north = <int64_t> (row + 1e10)
    return (((east * 1000003 + north) * 2 + layer) * 0x9E3779B97F4A7C15ULL) >> 32
