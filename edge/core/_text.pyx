"""The table of `_text.pxd`."""

cdef bytes _triples = b"".join([b"%03d," % number for number in range(1000)])
TRIPLES = _triples
