"""One track's bank of Kalman filters, weighed by their recent errors along, across and above its path.

A filter's gain depends only on the ratio of process to measurement noise, and its weight only on ratios of errors, so
nothing here knows the size of the target's motion or of the sensor's noise.
"""

from libc.math cimport M_LOG2E, fabs, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport exp2_fast, log2_fast
from noctule.edge.estimation._space cimport cross, dot, normalise, out_of_frame
from noctule.edge.forecasting._columns cimport add_axes, apply_row, inner_product, project, smallest, summed
from noctule.edge.forecasting._fading cimport fading_rate
from noctule.edge.forecasting._models cimport EVIDENCE, Outlook, Votes
from noctule.edge.estimation cimport _ekf

# Memories, in units.
cdef double NEXT_SAMPLE_MEMORY = 6
cdef double LAST_STEP_MEMORY = 8
cdef double LASTING_MEMORY = 150
cdef double NOISE_MEMORY = 20
cdef double SCATTER_MEMORY = 200

cdef double FLOOR_M2 = 1e-14  # errors below it are rounding
cdef double SHORTEST_M = 1e-7
cdef double LEVEL_PRIOR = 0.004  # a straight path lies in many planes; this picks the most level one
cdef double WORST_SURPRISE = 100  # a squared error counts as at most this many recent ones
cdef double WILD_NEXT_SAMPLE = 50  # a wild sample's squared innovation exceeds both these multiples of recent errors
cdef double WILD_LAST_STEP = 9
cdef double SETTLED = 100  # units of regular samples after which the gains no longer move
cdef double REGULAR = 0.02  # jitter, as a share of the interval, that leaves the gains as they are
cdef double DOUBTED = 4  # errors count half when so few have been seen
cdef double HOPELESS = 1e30  # a ratio of errors that still fits a float

# For the fitting of the table.
MEMORIES = NEXT_SAMPLE_MEMORY, LAST_STEP_MEMORY, LASTING_MEMORY
SETTLED_UNITS = SETTLED
DOUBTED_SAMPLES = DOUBTED


cdef void start(Bank* bank, const Models* models, const double* position) noexcept nogil:
    cdef int k, i
    memset(bank, 0, sizeof(Bank))
    bank.samples, bank.unit_s = 1, models.unit_s
    _ekf.set_identity(3, bank.frame)
    memcpy(bank.origin, position, sizeof(bank.origin))
    for k in range(FILTERS):
        for i in range(3):
            bank.x[i][0][k] = position[i]
        for i in range(ORDER):
            bank.P[k][i * ORDER + i] = models.start_variance[k][i]
    _copy_triangles(bank)
    weigh(bank, models)


cdef bint is_wild(Bank* bank, const Models* models, const double* position) noexcept nogil:
    """Whether the next position is so far from every filter's prediction that it is more likely a fault."""
    cdef double squares[3][FILTERS]
    cdef int k, axis
    if bank.next_sample.count < 2 * NEXT_SAMPLE_MEMORY:
        return False
    for axis in range(3):
        apply_row(&models.transition[0][0], &bank.x[axis][0][0], squares[axis])
        for k in range(FILTERS):
            squares[axis][k] = (position[axis] - squares[axis][k]) ** 2
    cdef double least = _least_total(squares) - FLOOR_M2
    return not (least < WILD_NEXT_SAMPLE * _least_total(bank.next_sample.recent)
                or least < WILD_LAST_STEP * _least_total(bank.last_step.recent))


cdef void advance(Bank* bank, const Models* models, const double* position, double silent_s) noexcept nogil:
    """Moves on by `models.elapsed`, then uses `position` unless it is NULL. `silent_s` have passed without one."""
    cdef double innovations[3][FILTERS]
    cdef double moved[ORDER][FILTERS]
    cdef int k, i, axis
    _change_unit(bank, models.unit_s)
    _advance_covariances(bank, models, position != NULL)
    for axis in range(3):
        for i in range(ORDER):
            apply_row(&models.transition[i * ORDER][0], &bank.x[axis][0][0], moved[i])
        for k in range(FILTERS):
            innovations[axis][k] = 0 if position == NULL else position[axis] - moved[0][k]
        for i in range(ORDER):
            for k in range(FILTERS):
                bank.x[axis][i][k] = moved[i][k] + bank.gain[i][k] * innovations[axis][k]
    if position != NULL:
        bank.samples += 1
        memcpy(bank.origin, position, sizeof(bank.origin))
        _turn_frame(bank, models)
        if bank.samples > SAMPLES_TO_START:
            _judge_innovations(bank, models, innovations, silent_s)
    _localise(bank)


cdef void judge(Bank* bank, const Blend* forecast, const double* observed) noexcept nogil:
    """Notes how far each filter's earlier forecast of the last step was off."""
    cdef double squares[3][FILTERS]
    cdef int k, axis
    for axis in range(3):
        for k in range(FILTERS):
            squares[axis][k] = (observed[axis] - forecast.each[axis][k]) ** 2
    _remember(&bank.last_step, squares, LAST_STEP_MEMORY, LASTING_MEMORY)


cdef void weigh(Bank* bank, const Models* models) noexcept nogil:
    """A weight is a prior times powers of the filter's errors, each relative to the best filter's."""
    cdef float evidence[EVIDENCE][FILTERS]
    cdef float trust = bank.next_sample.count / (bank.next_sample.count + DOUBTED)
    cdef int axis
    _rank_totals(bank.next_sample.recent, evidence[0])
    _rank_totals(bank.next_sample.lasting, evidence[1])
    _rank_totals(bank.last_step.lasting, evidence[2])
    for axis in range(3):
        _rank(bank.next_sample.recent[axis], evidence[3])
        _rank(bank.last_step.recent[axis], evidence[4])
        _rank(bank.last_step.lasting[axis], evidence[5])
        _vote(&models.far, axis, evidence, trust, bank.weight[axis])
        _vote(&models.near, axis, evidence, trust, bank.near_weight[axis])


cpdef double nearness(int ahead, int steps) noexcept nogil:
    """The share of the first step's weights in those of the step `ahead`."""
    return 0 if ahead == steps else min(1.0, (steps - ahead) / max(steps - 1.0, 1.0))


cdef void blend(const Bank* bank, const Models* models, int ahead, double* weights, Blend* forecast) noexcept nogil:
    """The position `ahead` steps from now, and the `weights` (3, FILTERS) that made it."""
    cdef double near = nearness(ahead, models.steps)
    cdef int k, axis
    for axis in range(3):
        apply_row(&models.outlooks[ahead].row[0][0], &bank.local[axis][0][0], forecast.each[axis])
        for k in range(FILTERS):
            weights[axis * FILTERS + k] = near * bank.near_weight[axis][k] + (1 - near) * bank.weight[axis][k]
    average(weights, &forecast.each[0][0], forecast.mean)


cdef void disagreement(const Blend* forecast, const double* weights, double* variances) noexcept nogil:
    """The variance among the filters' forecasts, on each axis."""
    cdef double squares[3][FILTERS]
    cdef int k, axis
    for axis in range(3):
        for k in range(FILTERS):
            squares[axis][k] = (forecast.each[axis][k] - forecast.mean[axis]) ** 2
    average(weights, &squares[0][0], variances)


cdef void expect_errors(const Bank* bank, const Models* models, int ahead, const double* weights,
                        double* variances) noexcept nogil:
    """The variance of the error `ahead` steps from now on each axis, as the filters themselves expect it."""
    cdef const Outlook* outlook = &models.outlooks[ahead]
    cdef double squares[3][FILTERS]
    cdef double relative, inner
    cdef int k, i, j, axis
    for k in range(FILTERS):
        relative = outlook.noise[k]
        for i in range(ORDER):
            inner = 0
            for j in range(i + 1):
                inner += bank.triangle[i * (i + 1) // 2 + j][k] * outlook.row[j][k]
            relative += outlook.row[i][k] * inner
        for axis in range(3):
            squares[axis][k] = max(relative, 0.0) * bank.noise[axis][k]
    average(weights, &squares[0][0], variances)


cdef void average(const double* weights, const double* values, double* means) noexcept nogil:
    """The means of `values` (3, FILTERS), under `weights` of that shape."""
    cdef int axis
    for axis in range(3):
        means[axis] = inner_product(weights + axis * FILTERS, values + axis * FILTERS)


cdef void shift(const Bank* bank, double span_s, double* position) noexcept nogil:
    """The latest measurement, moved along the path by a short time."""
    cdef double each[3][FILTERS]
    cdef double moved[3]
    cdef double span = span_s / bank.unit_s
    cdef int k, axis
    for axis in range(3):
        for k in range(FILTERS):
            each[axis][k] = span * (bank.local[axis][1][k] + span / 2 * bank.local[axis][2][k])
    average(&bank.near_weight[0][0], &each[0][0], moved)
    out_of_frame(bank.frame, moved, bank.origin, position)


cdef void _change_unit(Bank* bank, double unit_s) noexcept nogil:
    cdef double ratio = unit_s / bank.unit_s, factor = 1
    cdef int k, i, axis
    if ratio != 1:
        bank.unit_s = unit_s
        for i in range(1, ORDER):
            factor *= ratio
            for axis in range(3):
                for k in range(FILTERS):
                    bank.x[axis][i][k] *= factor


cdef void _advance_covariances(Bank* bank, const Models* models, bint measured) noexcept nogil:
    cdef double H[ORDER]
    cdef double gain[ORDER]
    cdef double lateness = models.elapsed * models.unit_s / models.interval_s - 1
    cdef int k, i
    bank.regular = bank.regular + models.elapsed if measured and fabs(lateness) < REGULAR else 0
    if bank.regular > SETTLED:
        return
    H = [1, 0, 0, 0]
    for k in range(FILTERS):
        _ekf.propagate(ORDER, bank.P[k], models.advance[k].F, models.advance[k].Q)
        if measured:
            bank.precision[k] = 1 / _ekf.update_covariance(ORDER, bank.P[k], H, 1, gain)
            for i in range(ORDER):
                bank.gain[i][k] = gain[i]
    _copy_triangles(bank)


cdef void _copy_triangles(Bank* bank) noexcept nogil:
    cdef int k, i, j
    for k in range(FILTERS):
        for i in range(ORDER):
            for j in range(i + 1):
                bank.triangle[i * (i + 1) // 2 + j][k] = (1 if i == j else 2) * bank.P[k][i * ORDER + j]


cdef void _turn_frame(Bank* bank, const Models* models) noexcept nogil:
    """Points the frame where the filters are heading, within the plane that the path has kept to."""
    cdef double heading[3]
    cdef double weights[FILTERS]
    cdef double weight, height
    cdef double* above = bank.frame + 6
    cdef int k, i, j
    heading = [0, 0, 0]
    for i in range(1, ORDER):
        for k in range(FILTERS):
            weights[k] = (bank.weight[0][k] + bank.weight[1][k]) * models.outlooks[models.steps].row[i][k]
        for j in range(3):
            heading[j] += inner_product(weights, bank.x[j][i])
    weight = fading_rate(bank.samples - 1, SCATTER_MEMORY * models.unit_s / models.interval_s)
    for i in range(3):
        for j in range(3):
            bank.scatter[3 * i + j] += weight * (heading[i] * heading[j] - bank.scatter[3 * i + j])
    _tilt(bank.scatter, above)
    height = dot(heading, above)
    for j in range(3):
        heading[j] -= height * above[j]
    if not normalise(heading, SHORTEST_M, bank.frame):
        cross(bank.frame + 3, above, heading)
        normalise(heading, 0, bank.frame)
    cross(above, bank.frame, bank.frame + 3)


cdef void _tilt(const double* scatter, double* above) noexcept nogil:
    """One round of inverse iteration towards the direction of least scatter."""
    cdef double matrix[9]
    cdef double factor[9]
    cdef double turned[3]
    cdef double size = scatter[0] + scatter[4] + scatter[8] + FLOOR_M2
    memcpy(matrix, scatter, sizeof(matrix))
    memcpy(turned, above, sizeof(turned))
    matrix[0] += 2 * LEVEL_PRIOR * size
    matrix[4] += 2 * LEVEL_PRIOR * size
    matrix[8] += LEVEL_PRIOR * size
    if _ekf.factorise(3, matrix, factor):
        _ekf.solve(3, 1, factor, turned)
        normalise(turned, 0, above)


cdef void _localise(Bank* bank) noexcept nogil:
    cdef double offsets[3][FILTERS]
    cdef int k, i, axis
    for i in range(ORDER):
        for axis in range(3):
            for k in range(FILTERS):
                offsets[axis][k] = bank.x[axis][i][k] - (bank.origin[axis] if i == 0 else 0)
        for axis in range(3):
            project(bank.frame + 3 * axis, offsets[0], bank.local[axis][i])


cdef void _judge_innovations(Bank* bank, const Models* models, double[FILTERS]* innovations,
                             double silent_s) noexcept nogil:
    cdef double squares[3][FILTERS]
    cdef double per_unit = models.unit_s / models.interval_s
    cdef double rate = fading_rate(bank.next_sample.count + 1, NOISE_MEMORY * per_unit)
    cdef double discount = (models.interval_s / max(silent_s, models.interval_s)) ** 3  # errors grow across a gap
    cdef double square
    cdef int k, axis
    for axis in range(3):
        project(bank.frame + 3 * axis, innovations[0], squares[axis])
        for k in range(FILTERS):
            square = squares[axis][k] ** 2
            bank.noise[axis][k] += rate * (square * bank.precision[k] - bank.noise[axis][k])
            squares[axis][k] = discount * square
    _remember(&bank.next_sample, squares, NEXT_SAMPLE_MEMORY * per_unit, LASTING_MEMORY * per_unit)


cdef void _remember(Errors* errors, double[FILTERS]* squares, double recent_memory,
                    double lasting_memory) noexcept nogil:
    cdef double recent_rate = fading_rate(errors.count + 1, recent_memory)
    cdef double lasting_rate = fading_rate(errors.count + 1, lasting_memory)
    cdef double restraint = 1, calming
    cdef int k, axis
    if errors.count:
        restraint = min(1.0, WORST_SURPRISE * _least_total(errors.recent) / _least_total(squares))
    errors.count += 1
    for axis in range(3):
        for k in range(FILTERS):
            errors.recent[axis][k] += recent_rate * (restraint * squares[axis][k] - errors.recent[axis][k])
    calming = restraint / sqrt(sqrt(_least_total(errors.recent)))  # or one wild stretch would rule the long memory
    for axis in range(3):
        for k in range(FILTERS):
            errors.lasting[axis][k] += lasting_rate * (calming * squares[axis][k] - errors.lasting[axis][k])


cdef double _least_total(double[FILTERS]* squares) noexcept nogil:
    cdef double totals[FILTERS]
    add_axes(squares[0], totals)
    return smallest(totals) + FLOOR_M2


cdef void _rank_totals(double[FILTERS]* squares, float* evidence) noexcept nogil:
    cdef double totals[FILTERS]
    add_axes(squares[0], totals)
    _rank(totals, evidence)


cdef void _rank(const double* squares, float* evidence) noexcept nogil:
    """The binary logarithm of each filter's error over the least."""
    cdef double scale = 1 / (smallest(squares) + FLOOR_M2)
    cdef int k
    for k in range(FILTERS):
        evidence[k] = log2_fast(min((squares[k] + FLOOR_M2) * scale, HOPELESS))


cdef void _vote(const Votes* votes, int axis, float[FILTERS]* evidence, float trust, double* weights) noexcept nogil:
    cdef double costs[FILTERS]
    cdef float penalty
    cdef int k, i
    for k in range(FILTERS):
        penalty = 0
        for i in range(EVIDENCE):
            penalty += votes.exponent[i][k] * evidence[i][k]
        costs[k] = trust * penalty - <float> M_LOG2E * votes.prior[axis][k]
    cdef double least = smallest(costs)
    for k in range(FILTERS):
        weights[k] = exp2_fast(least - costs[k])
    cdef double scale = 1 / summed(weights)
    for k in range(FILTERS):
        weights[k] *= scale
