"""The parts of `_text.pxd` that are not inline."""

import msgspec

cdef bytes _triples = b"".join([b"%03d," % number for number in range(1000)])
TRIPLES = _triples


cdef char* unrounded(char* at, double value) noexcept:
    cdef bytes text = msgspec.json.encode(value)
    return word(word(at, text), ",")
