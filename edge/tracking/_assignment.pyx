"""The one-to-one assignment of greatest total gain, in which any row or column may stay single.

Shortest augmenting paths (Jonker and Volgenant, 1987) over the offered pairs only, so sparse scenes cost little.
"""

from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free


cdef void clear(Market* market, int rows, int columns) noexcept nogil:
    cdef int i
    for i in range(rows):
        market.rows[i].offer_count, market.rows[i].column = 0, -1
    for i in range(columns):
        market.columns[i] = Column(-1, 0, INFINITY, -1)


cdef void offer(Market* market, int row, int column, double gain) noexcept nogil:
    cdef Row* bidder = &market.rows[row]
    cdef int i, worst = 0
    if not 0 < gain < INFINITY:
        return
    if bidder.offer_count < MAX_OFFERS:
        bidder.offers[bidder.offer_count] = Offer(column, gain)
        bidder.offer_count += 1
        return
    for i in range(MAX_OFFERS):
        if bidder.offers[i].gain < bidder.offers[worst].gain:
            worst = i
    if gain > bidder.offers[worst].gain:
        bidder.offers[worst] = Offer(column, gain)


cdef void assign(Market* market, int row) noexcept nogil:
    """Adds a row whose offers are complete. The rows added so far then have their best assignment."""
    cdef Column* columns = market.columns
    cdef int i, column, reached = 0, settled = 0, current = row, quitter = row
    cdef double distance = 0, length = 0  # of the shortest path so far, on which `quitter` ends up single
    market.rows[row].profit = 0
    while True:
        reached = _relax(market, current, distance, reached, settled)
        column = _settle_nearest(market, settled, reached, length)
        if column < 0:
            column = market.rows[quitter].column
            market.rows[quitter].column = -1
            break
        settled += 1
        distance, current = columns[column].distance, columns[column].row
        if current < 0:
            length = distance
            break
        if distance + market.rows[current].profit < length:
            length, quitter = distance + market.rows[current].profit, current
    market.rows[row].profit -= length
    for i in range(settled):
        _reprice(market, &columns[market.reached[i]], length)
    while column >= 0:
        current = columns[column].row = columns[column].reached_from
        column, market.rows[current].column = market.rows[current].column, column
    for i in range(reached):
        columns[market.reached[i]].distance, columns[market.reached[i]].reached_from = INFINITY, -1


cdef inline int _relax(Market* market, int row, double distance, int reached, int settled) noexcept nogil:
    cdef Row* bidder = &market.rows[row]
    cdef Column* column
    cdef double through
    cdef int i
    for i in range(bidder.offer_count):
        column = &market.columns[bidder.offers[i].column]
        through = distance + bidder.profit + column.price - bidder.offers[i].gain
        if settled:  # rounding must not reopen a settled column
            through = max(through, distance)
        if column.reached_from < 0:
            market.reached[reached] = bidder.offers[i].column
            reached += 1
        if through < column.distance:
            column.distance, column.reached_from = through, row
    return reached


cdef inline int _settle_nearest(Market* market, int settled, int reached, double limit) noexcept nogil:
    cdef int i, nearest = -1
    for i in range(settled, reached):
        if market.columns[market.reached[i]].distance < limit:
            limit, nearest = market.columns[market.reached[i]].distance, i
    if nearest < 0:
        return -1
    market.reached[settled], market.reached[nearest] = market.reached[nearest], market.reached[settled]
    return market.reached[settled]


cdef inline void _reprice(Market* market, Column* column, double length) noexcept nogil:
    column.price += length - column.distance
    if column.row >= 0:
        market.rows[column.row].profit -= length - column.distance


def best_columns(const double[:, ::1] gains):
    """The column of each row, or -1."""
    if gains.shape[0] > MAX_ROWS or gains.shape[1] > MAX_COLUMNS:
        raise ValueError(f"expected at most {MAX_ROWS} rows and {MAX_COLUMNS} columns")
    cdef int row, column
    cdef Market* market = <Market*> calloc(1, sizeof(Market))
    if market == NULL:
        raise MemoryError
    try:
        clear(market, gains.shape[0], gains.shape[1])
        for row in range(gains.shape[0]):
            for column in range(gains.shape[1]):
                offer(market, row, column, gains[row, column])
            assign(market, row)
        return [market.rows[row].column for row in range(gains.shape[0])]
    finally:
        free(market)
