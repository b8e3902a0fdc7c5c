"""One track's forecast: made from its bank, kept until it falls due, then judged."""

from libc.string cimport memset

from noctule.edge.estimation._space cimport dot, into_frame, out_of_frame
from noctule.edge.forecasting cimport _bank, _features, _region
from noctule.edge.forecasting._fading cimport clip, fading_rate
from noctule.edge.forecasting._learner cimport agree, best_share
from noctule.edge.forecasting._models cimport FILTERS

cdef double LONGEST_SILENCE = 40  # units; after it the filters start afresh
cdef double PUNCTUAL = 1.5  # intervals

cdef double FLOOR_M2 = 1e-12
cdef double TRACKER_MEMORY = 60  # forecasts
cdef double TRACKER_TRUST = 2
cdef double ERRORS_TO_MATURE = 10
cdef double AGILITY_MEMORY = 30  # frames
cdef double COASTING_LEADS = 2  # after so long without a measurement, the tracker's forecast stands alone


cdef bint observe(Track* track, const Models* models, double t, const double* position) noexcept nogil:
    """Moves the filters on to `t`, and tells whether they used `position`, which may be NULL."""
    cdef double silent_s = t - track.measured_s
    if silent_s > LONGEST_SILENCE * models.unit_s:
        track.bank.samples = 0
    # A sample that follows a silence is always used, so a true jump is doubted only once.
    if position != NULL and track.bank.samples and silent_s < PUNCTUAL * models.interval_s:
        if _bank.is_wild(&track.bank, models, position):
            position = NULL
    if track.bank.samples:
        _bank.advance(&track.bank, models, position, silent_s)
    elif position != NULL:
        _bank.start(&track.bank, models, position)
        track.history.count = track.waiting = 0
        memset(&track.region, 0, sizeof(track.region))
    if position != NULL:
        track.measured_s = t
        if _features.remember(&track.history, models, t, position):
            _region.measure_noise(&track.region, &track.history, track.bank.frame)
    return position != NULL


cdef const Promise* settle(Track* track, const Models* models, double t, int dimensions, double* errors) noexcept nogil:
    """Judges the oldest promise that the measurement at `t` is the nearest to. `errors` are the bank's."""
    cdef const Promise* due
    cdef double position[3]
    cdef double observed[3]
    cdef double final_errors[3]
    cdef int axis
    while track.waiting and track.pending[track.oldest].due_s < t + models.interval_s / 2:
        due = &track.pending[track.oldest]
        track.oldest, track.waiting = (track.oldest + 1) % PENDING, track.waiting - 1
        if t - due.due_s <= models.interval_s:
            _bank.shift(&track.bank, due.due_s - t, position)
            into_frame(due.frame, position, due.origin, observed)
            for axis in range(3):
                errors[axis] = observed[axis] - due.bank.mean[axis]
                final_errors[axis] = errors[axis] - due.correction[axis]
            _bank.judge(&track.bank, &due.bank, observed)
            _region.calibrate(&track.region, &due.doubt, final_errors, dimensions)
            _judge_tracker(track, due, observed)
            return due
    return NULL


cdef void prepare(Track* track, const Models* models, double t) noexcept nogil:
    """Begins `track.latest` with the bank's forecast."""
    cdef Promise* latest = &track.latest
    cdef double weights[3 * FILTERS]
    _bank.weigh(&track.bank, models)
    _bank.blend(&track.bank, models, models.steps, weights, &latest.bank)
    latest.due_s, latest.frame, latest.origin = t + models.lead_s, track.bank.frame, track.bank.origin
    latest.asked, latest.correction = False, [0, 0, 0]


cdef void write_path(Track* track, const Models* models, double* positions, double* covariances) noexcept nogil:
    """Every step's position and covariance, with the correction that `track.latest` holds."""
    cdef Promise* latest = &track.latest
    cdef Blend forecast
    cdef double weights[3 * FILTERS]
    cdef double share
    cdef int step, axis
    for step in range(models.steps):
        _bank.blend(&track.bank, models, step + 1, weights, &forecast)
        _region.expect(&track.region, &track.bank, models, step + 1, weights, &forecast, &latest.doubt)
        share = (step + 1.0) / models.steps
        for axis in range(3):
            forecast.mean[axis] += share * share * latest.correction[axis]  # as an acceleration would
        out_of_frame(latest.frame, forecast.mean, latest.origin, positions + 3 * step)
        _region.write(&latest.doubt, latest.frame, covariances + 9 * step)


cdef void follow_tracker(Track* track, const Models* models, double t, double elapsed_s, const double* state,
                         const double* covariance, double* positions, double* covariances) noexcept nogil:
    """Makes the path start at the tracker's position, and blends it with the tracker's own forecast."""
    cdef Promise* latest = &track.latest
    cdef Blend now
    cdef double weights[3 * FILTERS]
    cdef double start[3]
    cdef double own[3]
    cdef double anchored[3]
    cdef double ignorance = _ignorance(track, models, t), ahead_s, growth
    cdef double share = max(ignorance, clip(best_share(&track.with_tracker, TRACKER_TRUST), 0, 1))
    cdef int step, i, j
    own, anchored = [0, 0, 0], [0, 0, 0]
    _note_velocity(track, state + 3, elapsed_s)
    _bank.blend(&track.bank, models, 0, weights, &now)
    out_of_frame(latest.frame, now.mean, latest.origin, start)
    for step in range(models.steps):
        ahead_s = (step + 1) * models.step_s
        for i in range(3):
            own[i] = state[i] + ahead_s * state[3 + i]
            anchored[i] = state[i] + (positions[3 * step + i] - start[i])
            positions[3 * step + i] = share * own[i] + (1 - share) * anchored[i]
            for j in range(3):
                growth = ahead_s * (
                    covariance[6 * i + 3 + j] + covariance[6 * j + 3 + i]
                    + ahead_s * (covariance[6 * (3 + i) + 3 + j] + ahead_s / 3 * track.agility[3 * i + j])
                )
                # The tracker knows of errors that no run of measurements shows, such as a wide beam or a bias.
                covariances[9 * step + 3 * i + j] = (
                    covariance[6 * i + j] + ignorance * growth + (1 - ignorance) * covariances[9 * step + 3 * i + j]
                )
    into_frame(latest.frame, own, latest.origin, latest.tracker)
    into_frame(latest.frame, anchored, latest.origin, latest.anchored)


cdef void promise(Track* track, const Models* models, double t) noexcept nogil:
    """Keeps `track.latest`, unless forecasts come faster than the queue could hold them."""
    if track.bank.samples <= _bank.SAMPLES_TO_START or track.waiting == PENDING:
        return
    if not track.waiting or t - track.promised_s >= models.lead_s / (PENDING - 1.5):
        track.pending[(track.oldest + track.waiting) % PENDING] = track.latest
        track.waiting += 1
        track.promised_s = t


cdef void _judge_tracker(Track* track, const Promise* due, const double* observed) noexcept nogil:
    cdef double error[3]
    cdef double change[3]
    cdef double size = FLOOR_M2
    cdef int axis
    for axis in range(3):
        error[axis] = observed[axis] - due.anchored[axis]
        change[axis] = due.tracker[axis] - due.anchored[axis]
        size += error[axis] ** 2 + (error[axis] - change[axis]) ** 2  # so that no one forecast weighs much
    agree(&track.with_tracker, dot(error, change) / size, dot(change, change) / size, TRACKER_MEMORY)


cdef double _ignorance(const Track* track, const Models* models, double t) noexcept nogil:
    """From 0 for a bank that has a record and fresh measurements, to 1 for a bank that has not."""
    cdef double youth = 1 - min(track.bank.last_step.count / ERRORS_TO_MATURE, 1.0)
    cdef double staleness = (t - track.measured_s) / (COASTING_LEADS * max(models.lead_s, models.interval_s))
    return min(youth + staleness, 1.0) if track.bank.samples else 1


cdef void _note_velocity(Track* track, const double* velocity, double elapsed_s) noexcept nogil:
    """In a consistent filter at rest, the corrections to the velocity are as large as its process noise."""
    cdef double rate = fading_rate(track.frames, AGILITY_MEMORY), density
    cdef int i, j
    if track.frames and elapsed_s <= 0:
        return
    if track.frames:
        for i in range(3):
            for j in range(3):
                density = (velocity[i] - track.velocity[i]) * (velocity[j] - track.velocity[j]) / elapsed_s
                track.agility[3 * i + j] += rate * (density - track.agility[3 * i + j])
    track.frames += 1
    track.velocity = [velocity[0], velocity[1], velocity[2]]
