"""The tables of `_text.pxd`."""

cdef bytes _triples = b"".join([b"%03d," % number for number in range(1000)])
TRIPLES = _triples
POWERS_OF_1000 = [1000**power for power in <object> range(MOST_GROUPS + 1)]
