cdef enum:
    MAX_ROWS = 512
    MAX_COLUMNS = 4096
    MAX_PAIRS = 8  # for one row; only its best are kept


cdef struct Pair:
    int column
    double gain


cdef struct Row:
    Pair pairs[MAX_PAIRS]
    int pair_count
    int column  # the result; -1 for none
    double potential


cdef struct Column:
    int row  # the result; -1 for none
    double potential
    double distance
    int reached_from


cdef struct CostMatrix:
    Row rows[MAX_ROWS]
    Column columns[MAX_COLUMNS]
    int reached[MAX_COLUMNS]


cdef void clear(CostMatrix* matrix, int rows, int columns) noexcept nogil
cdef void add_pair(CostMatrix* matrix, int row, int column, double gain) noexcept nogil
cdef void assign(CostMatrix* matrix, int row) noexcept nogil
