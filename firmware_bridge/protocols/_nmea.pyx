"""Finds the NMEA sentences that bear on a fix. Most of a receiver's are about its satellites."""

from libc.string cimport memchr, memcmp

cdef enum:
    HEAD_BYTES = 6  # the talker, the kind and a comma

cdef tuple KINDS = (b"GGA", b"GNS", b"RMC", b"GLL", b"GST", b"ZDA")


def sentences(bytes line not None):
    """Each one's kind and fields. Those are None if its checksum is wrong or missing."""
    cdef const char* start = line
    cdef const char* end = start + len(line)
    cdef const char* at
    cdef int checksum
    cdef list found = []
    if start[0] == b"#" and start[1] == b" ":
        return found
    at = <const char*> memchr(start, b"$", end - start)
    start = start if at == NULL else at + 1  # a logger may drop the sign
    while True:
        kind, at, checksum = _kind(start, end), start, 0
        if kind is not None:
            while at < end and at[0] != b"$" and at[0] != b"*":
                checksum, at = checksum ^ <unsigned char> at[0], at + 1
            if end - at >= 3 and at[0] == b"*" and 16 * _digit(at[1]) + _digit(at[2]) == checksum:
                found.append((kind, start[:at - start].split(b",")))
            else:
                found.append((kind, None))
        at = <const char*> memchr(at, b"$", end - at)
        if at == NULL:
            return found
        start = at + 1


cdef inline bytes _kind(const char* head, const char* end):
    """A talker that begins with P is a maker's own."""
    cdef bytes kind
    if end - head >= HEAD_BYTES and b"A" <= head[0] <= b"Z" and b"A" <= head[1] <= b"Z" and head[0] != b"P":
        for kind in KINDS:
            if head[5] == b"," and memcmp(head + 2, <const char*> kind, 3) == 0:
                return kind
    return None


cdef inline int _digit(char letter) noexcept:
    """Past any checksum, if it is not hexadecimal."""
    if b"0" <= letter <= b"9":
        return letter - ord("0")
    return (letter | 32) - ord("a") + 10 if b"a" <= (letter | 32) <= b"f" else 256
