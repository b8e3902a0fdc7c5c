cdef enum:
    MAX_ROWS = 512
    MAX_COLUMNS = 4096
    MAX_OFFERS = 8  # for one row; only its best are kept


cdef struct Offer:
    int column
    double gain


cdef struct Row:
    Offer offers[MAX_OFFERS]
    int offer_count
    int column  # the result; -1 for none
    double profit


cdef struct Column:
    int row  # the result; -1 for none
    double price
    double distance
    int reached_from


cdef struct Market:
    Row rows[MAX_ROWS]
    Column columns[MAX_COLUMNS]
    int reached[MAX_COLUMNS]


cdef void clear(Market* market, int rows, int columns) noexcept nogil
cdef void offer(Market* market, int row, int column, double gain) noexcept nogil
cdef void assign(Market* market, int row) noexcept nogil
