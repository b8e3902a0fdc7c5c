"""The bank's motion models, made exact for any length of step. All tracks share them.

Along each axis, white noise of density q drives the velocity through 1 / ((s + lag)(s² + damping s + rate²)).
Constant velocity, constant acceleration, Singer's model and a steady turn are all limits of this one.
"""

from libc.math cimport cbrt, fabs
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf

cdef double NATURAL_UNIT_S = 0.1
cdef double SERIES_REACH = 0.55  # units over which TERMS suffice
cdef double UNKNOWN_SPEED_VARIANCE = 1e8
cdef double JITTER = 0.02  # of a span or of a unit, whichever is less


cdef void define(Models* models, const double[:, ::1] table) noexcept:
    """`table` has the columns of `bank_table.FILTERS`."""
    cdef int k, i
    cdef double lag, density
    for k in range(FILTERS):
        lag, density = table[k, 2], 10 ** table[k, 3]
        _expand(table[k, 0], table[k, 1], lag, density, models.series[k])
        models.start_variance[k] = [1, UNKNOWN_SPEED_VARIANCE, 3 * density / (1 + 3 * lag * lag), density / (1 + lag)]
        for i in range(3):
            models.far.prior[i][k], models.near.prior[i][k] = table[k, 4 + i], table[k, 13 + i]
        for i in range(EVIDENCE):
            models.far.exponent[i][k], models.near.exponent[i][k] = table[k, 7 + i], table[k, 16 + i]
    models.span = -1


cpdef double unit_for(double interval_s) noexcept nogil:
    """The interval itself, unless it is short: things manoeuvre hardly faster for being sampled faster."""
    return max(interval_s, cbrt(interval_s * NATURAL_UNIT_S * NATURAL_UNIT_S))


cdef void retime(Models* models, double interval_s, double step_s) noexcept nogil:
    """Fits the models to an input sampled every `interval_s`, and to forecasts `step_s` apart."""
    cdef Step step
    cdef double row[ORDER]
    cdef double next_row[ORDER]
    cdef double noise
    cdef int k, i, ahead
    models.interval_s, models.step_s, models.lead_s = interval_s, step_s, models.steps * step_s
    models.unit_s = unit_for(interval_s)
    for k in range(FILTERS):
        _discretise(models.series[k], step_s / models.unit_s, &step)
        row, noise = [1, 0, 0, 0], 0
        for ahead in range(models.steps + 1):
            for i in range(ORDER):
                models.outlooks[ahead].row[i][k] = row[i]
            models.outlooks[ahead].noise[k] = noise
            _ekf.transform(1, ORDER, row, step.Q, &noise, &noise)
            _ekf.multiply(1, ORDER, ORDER, row, step.F, next_row)
            row = next_row


cdef void elapse(Models* models, double elapsed_s) noexcept nogil:
    """Readies the models to move on by that time. A live sensor's jitter needs no new sum of the long series."""
    cdef double elapsed = elapsed_s / models.unit_s, beyond, value
    cdef int k, i, term
    if not fabs(elapsed - models.span) <= JITTER * min(elapsed, 1.0):
        _set_span(models, elapsed)
    elif elapsed == models.elapsed:
        return
    models.elapsed, beyond = elapsed, elapsed - models.span
    for i in range(CELLS):
        for k in range(FILTERS):
            value = 0
            for term in range(NEAR_TERMS - 1, -1, -1):
                value = value * beyond + models.near_series[term][i][k]
            models.transition[i][k] = value


cdef void _set_span(Models* models, double span) noexcept nogil:
    cdef double coefficients[CELLS]
    cdef int k, i, term
    models.span = span
    for k in range(FILTERS):
        _discretise(models.series[k], span, &models.advance[k])
        for term in range(NEAR_TERMS):
            _ekf.multiply(ORDER, ORDER, ORDER, models.series[k][term].F, models.advance[k].F, coefficients)
            for i in range(CELLS):
                models.near_series[term][i][k] = coefficients[i]


cdef void _expand(double rate, double damping, double lag, double density, Step* series) noexcept nogil:
    """Taylor coefficients in time, from F' = A F and Q' = A Q + Q A' + q."""
    cdef double A[CELLS]
    cdef double AQ[CELLS]
    cdef int term, i, j
    A = [0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, -lag * rate * rate, -rate * rate - lag * damping, -lag - damping]
    memset(series, 0, TERMS * sizeof(Step))
    _ekf.set_identity(ORDER, series[0].F)
    series[1].Q[CELLS - 1] = density
    for term in range(1, TERMS):
        _ekf.multiply(ORDER, ORDER, ORDER, A, series[term - 1].F, series[term].F)
        _ekf.multiply(ORDER, ORDER, ORDER, A, series[term - 1].Q, AQ)
        for i in range(ORDER):
            for j in range(ORDER):
                series[term].F[i * ORDER + j] /= term
                series[term].Q[i * ORDER + j] += (AQ[i * ORDER + j] + AQ[j * ORDER + i]) / term


cdef void _discretise(const Step* series, double span, Step* step) noexcept nogil:
    """Sums the series over a short span, and doubles that as often as needed."""
    cdef Step summed = series[TERMS - 1]
    cdef double half[CELLS]
    cdef int doublings = 0, term, i
    while span > SERIES_REACH:
        span /= 2
        doublings += 1
    for term in range(TERMS - 2, -1, -1):
        for i in range(CELLS):
            summed.F[i] = summed.F[i] * span + series[term].F[i]
            summed.Q[i] = summed.Q[i] * span + series[term].Q[i]
    for i in range(doublings):
        _ekf.propagate(ORDER, summed.Q, summed.F, summed.Q)
        memcpy(half, summed.F, sizeof(half))
        _ekf.multiply(ORDER, ORDER, ORDER, half, half, summed.F)
    step[0] = summed
