"""Cuts text into lines, which end in CR, LF or both."""

from libc.stdint cimport int64_t
from libc.string cimport memchr


def split_lines(bytes text not None, int64_t offset, Py_ssize_t most_bytes, wanted):
    """The lines, each with the `offset` past its end; how many were too long; and the unfinished rest.

    Empty lines are left out, and so are those that `wanted` refuses, unless that is None.
    """
    cdef bytes line, uniform = text.replace(b"\r", b"\n")
    cdef const char* data = uniform
    cdef const char* end
    cdef Py_ssize_t start = 0, size, too_long = 0
    cdef list lines = []
    while (end := <const char*> memchr(data + start, b"\n", len(uniform) - start)) != NULL:
        size = end - data - start
        if size > most_bytes:
            too_long += 1
        elif size:
            line = data[start:start + size]
            if wanted is None or wanted(line):
                lines.append((line, offset + start + size + 1))
        start += size + 1
    return lines, too_long, uniform[start:start + most_bytes + 1]
