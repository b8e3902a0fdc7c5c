"""The one-to-one assignment of greatest total gain, in which any row or column may stay single.

Shortest augmenting paths (Jonker and Volgenant, 1987) over the gated pairs only, so sparse scenes cost little.
"""

from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free


cdef void clear(CostMatrix* matrix, int rows, int columns) noexcept nogil:
    cdef int i
    for i in range(rows):
        matrix.rows[i].pair_count, matrix.rows[i].column = 0, -1
    for i in range(columns):
        matrix.columns[i] = Column(-1, 0, INFINITY, -1)


cdef void add_pair(CostMatrix* matrix, int row, int column, double gain) noexcept nogil:
    cdef Row* entries = &matrix.rows[row]
    cdef int i, worst = 0
    if not 0 < gain < INFINITY:
        return
    if entries.pair_count < MAX_PAIRS:
        entries.pairs[entries.pair_count] = Pair(column, gain)
        entries.pair_count += 1
        return
    for i in range(MAX_PAIRS):
        if entries.pairs[i].gain < entries.pairs[worst].gain:
            worst = i
    if gain > entries.pairs[worst].gain:
        entries.pairs[worst] = Pair(column, gain)


cdef void assign(CostMatrix* matrix, int row) noexcept nogil:
    """Adds a row whose pairs are complete. The rows added so far then have their best assignment."""
    cdef Column* columns = matrix.columns
    cdef int i, column, reached = 0, settled = 0, current = row, unassigned = row
    cdef double distance = 0, length = 0  # of the shortest path so far, on which `unassigned` ends up single
    matrix.rows[row].potential = 0
    while True:
        reached = _relax(matrix, current, distance, reached, settled)
        column = _settle_nearest(matrix, settled, reached, length)
        if column < 0:
            column = matrix.rows[unassigned].column
            matrix.rows[unassigned].column = -1
            break
        settled += 1
        distance, current = columns[column].distance, columns[column].row
        if current < 0:
            length = distance
            break
        if distance + matrix.rows[current].potential < length:
            length, unassigned = distance + matrix.rows[current].potential, current
    matrix.rows[row].potential -= length
    for i in range(settled):
        _update_potentials(matrix, &columns[matrix.reached[i]], length)
    while column >= 0:
        current = columns[column].row = columns[column].reached_from
        column, matrix.rows[current].column = matrix.rows[current].column, column
    for i in range(reached):
        columns[matrix.reached[i]].distance, columns[matrix.reached[i]].reached_from = INFINITY, -1


cdef inline int _relax(CostMatrix* matrix, int row, double distance, int reached, int settled) noexcept nogil:
    cdef Row* entries = &matrix.rows[row]
    cdef Column* column
    cdef double through
    cdef int i
    for i in range(entries.pair_count):
        column = &matrix.columns[entries.pairs[i].column]
        through = distance + entries.potential + column.potential - entries.pairs[i].gain
        if settled:  # rounding must not reopen a settled column
            through = max(through, distance)
        if column.reached_from < 0:
            matrix.reached[reached] = entries.pairs[i].column
            reached += 1
        if through < column.distance:
            column.distance, column.reached_from = through, row
    return reached


cdef inline int _settle_nearest(CostMatrix* matrix, int settled, int reached, double limit) noexcept nogil:
    cdef int i, nearest = -1
    for i in range(settled, reached):
        if matrix.columns[matrix.reached[i]].distance < limit:
            limit, nearest = matrix.columns[matrix.reached[i]].distance, i
    if nearest < 0:
        return -1
    matrix.reached[settled], matrix.reached[nearest] = matrix.reached[nearest], matrix.reached[settled]
    return matrix.reached[settled]


cdef inline void _update_potentials(CostMatrix* matrix, Column* column, double length) noexcept nogil:
    column.potential += length - column.distance
    if column.row >= 0:
        matrix.rows[column.row].potential -= length - column.distance


def best_columns(const double[:, ::1] gains):
    """The column of each row, or -1."""
    if gains.shape[0] > MAX_ROWS or gains.shape[1] > MAX_COLUMNS:
        raise ValueError(f"expected at most {MAX_ROWS} rows and {MAX_COLUMNS} columns")
    cdef int row, column
    cdef CostMatrix* matrix = <CostMatrix*> calloc(1, sizeof(CostMatrix))
    if matrix == NULL:
        raise MemoryError
    try:
        clear(matrix, gains.shape[0], gains.shape[1])
        for row in range(gains.shape[0]):
            for column in range(gains.shape[1]):
                add_pair(matrix, row, column, gains[row, column])
            assign(matrix, row)
        return [matrix.rows[row].column for row in range(gains.shape[0])]
    finally:
        free(matrix)
