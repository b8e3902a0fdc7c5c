"""Reads the plain cells that nearly all rows hold. Any other goes to the `careful` reader, which also words errors."""

from libc.math cimport NAN

import math

cdef object _NO_VALUE = math.nan  # every reader gives this very NaN


cdef class Reader:
    """Takes one value from a row's cells."""

    cdef Py_ssize_t index
    cdef object careful

    def __call__(self, list cells not None):
        return self.read(cells)

    cdef object read(self, list cells):
        return self.careful(cells)

    cdef str cell(self, list cells):
        if not 0 <= self.index < len(cells):
            raise IndexError("the row is too short")
        return <str?> cells[self.index]


cdef class Blank(Reader):
    cdef object value

    def __init__(self, value):
        self.value = value

    cdef object read(self, list cells):
        return self.value


cdef class Name(Reader):
    def __init__(self, index, careful):
        self.index, self.careful = index, careful

    cdef object read(self, list cells):
        cdef str cell = self.cell(cells)
        return cell.strip() if cell.isascii() else self.careful(cells)


cdef class Number(Reader):
    cdef double low, high
    cdef bint decimal_comma
    cdef object convert

    def __init__(self, index, careful, low, high, decimal_comma, convert):
        self.index, self.careful, self.low, self.high = index, careful, low, high
        self.decimal_comma, self.convert = decimal_comma, convert

    cdef object read(self, list cells):
        cdef str cell = self.cell(cells)
        cdef double value
        if not cell:
            return _NO_VALUE
        try:
            value = float(cell) if not self.decimal_comma else NAN if "." in cell else float(cell.replace(",", "."))
        except ValueError:
            value = NAN
        if self.convert is not None:
            value = self.convert(value)
        return value if self.low <= value <= self.high else self.careful(cells)


def read_row(list readers not None, list cells not None):
    return [(<Reader> read).read(cells) if isinstance(read, Reader) else read(cells) for read in readers]


def lacks_any(list values not None, Py_ssize_t count):
    """Whether any of the first so many is blank."""
    for value in values[:count]:
        if value is _NO_VALUE or (isinstance(value, str) and not value):
            return True
    return False
