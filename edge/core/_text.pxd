"""Writes numbers and words into JSON text, where a Python object for each number would take most of the time."""

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, strlen

cdef enum:
    MOST_GROUPS = 6
    NUMBER_BYTES = 40  # more than any number takes

cdef const char* TRIPLES  # "000,001, ... 999,"


cdef char* unrounded(char* at, double value) noexcept


cdef inline char* word(char* at, const char* text) noexcept nogil:
    cdef size_t size = strlen(text)
    return <char*> memcpy(at, text, size) + size


cdef inline char* end_list(char* at) noexcept nogil:
    """Every value is written with a comma after it."""
    return word(at - ((at - 1)[0] == b","), "],")


cdef inline char* whole(char* at, uint64_t number) noexcept nogil:
    cdef uint64_t leading = number
    cdef int groups = 0
    while leading >= 1000:
        leading, groups = leading // 1000, groups + 1
    cdef int zeros = (leading < 100) + (leading < 10)
    memcpy(at, TRIPLES + 4 * leading + zeros, 4)
    return _last_groups(at + 3 - zeros, number, groups) if groups else at + 3 - zeros


cdef inline bint is_plain(double value, int groups) noexcept nogil:
    """Whether `decimal` can round it."""
    return groups <= MOST_GROUPS and fabs(value) * power_of_1000(groups) < 1e16


cdef inline char* decimal(char* at, double value, int groups) noexcept:
    """Rounded to so many groups of three decimals. What is not finite is null."""
    if not is_plain(value, groups):
        return unrounded(at, value)
    cdef uint64_t scale = power_of_1000(groups), scaled = <int64_t> (fabs(value) * scale + 0.5)
    at[0] = b"-"
    at = whole(at + ((value < 0) & (scaled > 0)), scaled // scale)
    return _last_groups(word(at, "."), scaled, groups) + 1


cdef inline int64_t power_of_1000(int groups) noexcept nogil:
    cdef int64_t[MOST_GROUPS + 1] powers = [1, 1000, 10**6, 10**9, 10**12, 10**15, 10**18]
    return powers[groups]


cdef inline char* _last_groups(char* at, uint64_t number, int groups) noexcept nogil:
    """A comma lies at the end that it returns."""
    cdef int group
    memcpy(at + 3 * (groups - 1), TRIPLES + 4 * (number % 1000), 4)
    for group in reversed(range(groups - 1)):
        number //= 1000
        memcpy(at + 3 * group, TRIPLES + 4 * (number % 1000), 3)
    return at + 3 * groups
