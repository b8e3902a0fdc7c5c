"""The single-target filter's step."""

import numpy as np

from noctule.firmware_bridge.errors import NoctuleError

from libc.math cimport INFINITY, NAN, cos, fabs, isfinite, isnan, sin, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf, _imm, _table
from noctule.edge.estimation._imm cimport ModelSet, Mixture, SmootherStep
from noctule.edge.estimation._measurement cimport MAX_VALUES, Measurement, backdate, expand
from noctule.edge.estimation._motion cimport Estimate
from noctule.edge.estimation._soundness cimport is_covariance
from noctule.edge.estimation._space cimport dot, subtract
from noctule.edge.estimation._timeline cimport RESTARTED, TOO_LATE, Arrival, Timeline, arrive, seconds
from noctule.edge.tracking._adaptation cimport NoiseEstimates, adapt, guess_noise
from noctule.edge.tracking._sample cimport Sample, SetNoise, has_unknown_noise, measure, position_noise

cdef double MAX_VALUE = 1e12
cdef double FIRST_NOISE_M = 1, FIRST_SPEED_MPS = 10  # stand in until a second sample shows the scale
cdef double SPEED_PER_STEP = 3
cdef double GATE2 = 40
cdef double JUMP_STEPS = 3  # no manoeuvre takes a target so many steps from its prediction
cdef double MAX_GAP_INTERVALS = 50, MIN_COAST_INTERVALS = 3.5, INTERVAL_GAIN = 0.2, MIN_INTERVAL_S = 1e-6


cdef struct Scan:
    # One sample of the smoother's history, and the prediction that led to it.
    double t
    double coasting_s
    double measured[3]
    int axes
    Estimate motion  # as filtered
    SmootherStep step


cdef class FilterKernel:
    cdef ModelSet banks[2]  # for two and for three axes
    cdef ModelSet* bank
    cdef Mixture mixture
    cdef Estimate motion
    cdef NoiseEstimates learned
    cdef Timeline timeline
    cdef Sample last  # used or not
    cdef Scan* scans  # a ring of lag + 1
    cdef double t, used_s, interval_s
    cdef double speed_mps, coast_s
    cdef SetNoise noise
    cdef bint adapts, doubted
    cdef int lag
    cdef long long samples  # since the last start
    cdef long long scan_count, outliers, restarts

    def __init__(self, settings):
        _imm.make_model_set(&self.banks[0], settings.models, 2, settings.dwell_s)
        _imm.make_model_set(&self.banks[1], settings.models, 3, settings.dwell_s)
        self.noise = SetNoise((settings.noise_m or NAN) ** 2, (settings.range_noise_m or NAN) ** 2,
                              (settings.azimuth_noise_rad or NAN) ** 2, settings.doppler_noise_mps**2)
        self.speed_mps, self.coast_s, self.adapts = settings.speed_mps or NAN, settings.coast_s, settings.adapt
        self.timeline.max_late_s = settings.max_late_s
        self.t, self.samples, self.scan_count, self.lag = -INFINITY, 0, 0, settings.lag
        free(self.scans)
        self.scans = <Scan*> calloc(self.lag + 1, sizeof(Scan))
        if self.scans == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.scans)

    @property
    def counts(self):
        """What was dropped or came late, for the node's health."""
        return {"outliers": self.outliers, "restarts": self.restarts, "late_frames": self.timeline.late,
                "dropped_frames": self.timeline.dropped}

    @property
    def probabilities(self):
        """Of the models, in the settings' order."""
        return [self.mixture.probabilities[i] for i in range(self.bank.count if self.samples else 0)]

    def update_position(self, t, position, covariance=None):
        """The track after a position of two or three coordinates. A height of NaN means that there is none."""
        self.add_position(t, position, covariance)
        return self.table()

    def update_plot(self, t, double range_m, double azimuth_rad, double doppler_mps=NAN):
        """The track after a plot from a radar at the origin. Azimuth runs clockwise from north."""
        self.add_plot(t, range_m, azimuth_rad, doppler_mps)
        return self.table()

    cpdef add_position(self, t, position, covariance=None):
        """`update_position` without building its table."""
        cdef Sample sample
        cdef int i, size
        memset(&sample, 0, sizeof(Sample))
        try:
            size = len(position)
            for i in range(min(size, 3)):
                sample.position[i] = position[i]
        except (TypeError, ValueError):
            raise NoctuleError(f"a position is a row of numbers, not {position!r}") from None
        if size != 2 and size != 3:
            raise NoctuleError(f"a position has two or three coordinates, not {size}")
        sample.t, sample.axes = seconds(t), size
        if isnan(sample.position[2]):
            sample.axes, sample.position[2] = 2, 0
        if covariance is not None:
            _read_covariance(&sample, covariance, size)
        self._add(&sample)

    cpdef add_plot(self, t, double range_m, double azimuth_rad, double doppler_mps=NAN):
        """`update_plot` without building its table."""
        cdef Sample sample
        if range_m < 0:
            raise NoctuleError(f"a plot's range cannot be negative: {range_m}")
        sample.t, sample.axes, sample.is_plot, sample.has_covariance = seconds(t), 2, True, False
        sample.plot = [range_m, azimuth_rad, doppler_mps if fabs(doppler_mps) < MAX_VALUE else NAN]
        sample.position = [range_m * sin(azimuth_rad), range_m * cos(azimuth_rad), 0]
        self._add(&sample)

    cpdef table(self):
        """The track at the newest sample's time."""
        if self.samples == 0:
            return _no_track()
        return self._write(&self.motion, self._scan(0))

    def coast(self, double t):
        """The track at a time for which nothing came; an empty table once that is `coast_s` after the last sample."""
        cdef Mixture ahead = self.mixture
        cdef Estimate motion
        if self.samples == 0 or not t - self.used_s <= max(self.coast_s, MIN_COAST_INTERVALS * self.interval_s):
            return _no_track()
        if t > self.t:
            _imm.predict(self.bank, &ahead, t - self.t, self.learned.noise_scale, NULL)
        _imm.combine(self.bank, &ahead, &motion)
        if not _is_sound(&motion, self.bank.axes):
            return _no_track()
        return _one_track(self.bank.axes, &motion, max(t, self.t) - self.used_s, NULL)

    def lagged(self):
        """The time `lag` samples ago and the track then, smoothed by all since. None until there are that many."""
        if self.lag == 0 or self.scan_count <= self.lag:
            return None
        cdef Mixture earlier = self.mixture
        cdef Estimate motion
        cdef int back
        cdef Scan* scan = self._scan(self.lag)
        if self.samples <= self.lag:  # samples since a restart say nothing about those before it
            return scan.t, self._write(&scan.motion, scan)
        with nogil:
            for back in range(self.lag):
                _imm.smooth(self.bank, &earlier, &self._scan(back).step)
            _imm.combine(self.bank, &earlier, &motion)
        return scan.t, self._write(&motion if _is_sound(&motion, self.bank.axes) else &scan.motion, scan)

    cdef object _write(self, const Estimate* motion, const Scan* scan):
        return _one_track(scan.axes, motion, scan.coasting_s, scan.measured)

    cdef inline Scan* _scan(self, int back) noexcept nogil:
        return &self.scans[(self.scan_count + self.lag + 1 - back) % (self.lag + 1)]

    cdef int _add(self, const Sample* sample) except -1:
        if not (fabs(sample.t) < MAX_VALUE and dot(sample.position, sample.position) < MAX_VALUE**2):
            raise NoctuleError(f"a time and a position must be finite; the sample at {sample.t} s is not")
        cdef Arrival arrival = arrive(&self.timeline, self.t - sample.t)
        if arrival == TOO_LATE:
            return 0
        with nogil:
            if arrival == RESTARTED:
                self.scan_count = 0
            if self.scan_count and sample.t - self.t < MIN_INTERVAL_S:
                self._correct(sample)
            else:
                self._step(sample)
            if not _is_sound(&self.motion, self.bank.axes):
                self._begin(sample, 0)
        return 0

    cdef inline void _step(self, const Sample* sample) noexcept nogil:
        self.scan_count += 1
        if self.scan_count == 1 or self._has_lapsed(sample):
            self._begin(sample, 0)
        elif not self._follow(sample):  # a second outlier in a row: the target really is elsewhere
            self._begin(&self.last, 1)
            self._follow(sample)
        self.last = sample[0]

    cdef inline bint _has_lapsed(self, const Sample* sample) noexcept nogil:
        cdef double max_gap_s = max(self.coast_s, MAX_GAP_INTERVALS * self.interval_s)
        return sample.axes > self.bank.axes or (self.samples > 1 and sample.t - self.t > max_gap_s)

    cdef void _begin(self, const Sample* sample, int back) noexcept nogil:
        """Starts afresh at a sample that came `back` scans ago."""
        self.restarts += self.samples > 0
        self.bank = &self.banks[sample.axes - 2]
        self.t, self.samples, self.interval_s, self.doubted = sample.t, 1, 0, False
        self.learned.noise_scale = 1
        guess_noise(&self.learned, 16 * FIRST_NOISE_M**2)
        self._start(sample, FIRST_SPEED_MPS if isnan(self.speed_mps) else self.speed_mps)
        self._note(self._scan(back), sample, True)

    cdef void _start(self, const Sample* sample, double speed_mps) noexcept nogil:
        cdef double covariance[9]
        cdef int i, axes = self.bank.axes, n = 2 * axes
        position_noise(sample, &self.noise, &self.learned, covariance)
        memset(&self.motion, 0, sizeof(Estimate))
        for i in range(axes):
            self.motion.x[i] = sample.position[i]
            memcpy(&self.motion.P[i * n], &covariance[3 * i], axes * sizeof(double))
            self.motion.P[(axes + i) * (n + 1)] = speed_mps * speed_mps
        _imm.start(self.bank, &self.mixture, &self.motion, self.learned.noise_scale)

    cdef void _take_scale(self, const Sample* second, double dt) noexcept nogil:
        """Starts again at the first sample, now that the second shows how far the target moves in a step."""
        cdef double covariance[9]
        cdef double step[3]
        subtract(second.position, self.motion.x, step)
        cdef double step2 = step[0] ** 2 + step[1] ** 2 + (step[2] ** 2 if second.axes == 3 else 0)
        guess_noise(&self.learned, step2)
        position_noise(second, &self.noise, &self.learned, covariance)
        step2 += covariance[0] + covariance[4]
        if self.adapts:
            self.learned.noise_scale = (covariance[0] + covariance[4]) / dt**3
        self._start(&self.last, SPEED_PER_STEP * sqrt(step2) / dt if isnan(self.speed_mps) else self.speed_mps)

    cdef bint _follow(self, const Sample* sample) noexcept nogil:
        cdef double dt = sample.t - self.t
        cdef double innovations[MAX_VALUES]
        cdef double distance2
        cdef bint outlier
        cdef Measurement measurement
        if self.samples == 1:
            self._take_scale(sample, dt)
        self.samples += 1
        self.t = sample.t
        self.interval_s += (INTERVAL_GAIN if self.interval_s else 1) * (dt - self.interval_s)
        cdef SmootherStep* record = &self._scan(0).step if self.lag else NULL
        _imm.predict(self.bank, &self.mixture, dt, self.learned.noise_scale, record)
        _imm.combine(self.bank, &self.mixture, &self.motion)
        measure(sample, &self.noise, &self.learned, self.bank.axes, self.motion.x, &measurement)
        distance2 = self._innovations(&measurement, innovations)
        outlier = distance2 > GATE2 and self.samples > 2 and self._is_jump(sample, dt)
        if outlier and self.doubted:
            return False
        self.doubted = outlier
        self.outliers += outlier
        if not outlier:
            if distance2 > GATE2:
                _imm.inflate(self.bank, &self.mixture, distance2 / measurement.size, record)
            _imm.update(self.bank, &self.mixture, &measurement)
            if self.samples > 2:
                self._adapt(sample, innovations)
            _imm.combine(self.bank, &self.mixture, &self.motion)
        self._note(self._scan(0), sample, not outlier)
        return True

    cdef void _correct(self, const Sample* sample) noexcept nogil:
        """Uses a sample that is no newer than the filter."""
        cdef double innovations[MAX_VALUES]
        cdef Measurement measurement
        cdef double density = self.learned.noise_scale * _imm.velocity_density(self.bank, &self.mixture)
        measure(sample, &self.noise, &self.learned, self.bank.axes, self.motion.x, &measurement)
        backdate(&measurement, self.bank.axes, max(self.t - sample.t, 0.0), density)
        if self._innovations(&measurement, innovations) > GATE2:
            self.outliers += 1
        else:
            _imm.update(self.bank, &self.mixture, &measurement)
            _imm.combine(self.bank, &self.mixture, &self.motion)

    cdef inline void _note(self, Scan* scan, const Sample* sample, bint used) noexcept nogil:
        cdef int i
        if used:
            self.used_s = sample.t
        scan.t, scan.coasting_s, scan.axes = sample.t, sample.t - self.used_s, self.bank.axes
        if self.lag:
            scan.motion = self.motion
        for i in range(3):
            scan.measured[i] = sample.position[i] if used else NAN

    cdef inline bint _is_jump(self, const Sample* sample, double dt) noexcept nogil:
        cdef double miss2 = 0, step2 = 0
        cdef int i
        for i in range(sample.axes):
            miss2 += (sample.position[i] - self.motion.x[i]) ** 2
            step2 += (dt * self.motion.x[self.bank.axes + i]) ** 2
        return miss2 > JUMP_STEPS**2 * step2

    cdef inline void _adapt(self, const Sample* sample, const double* innovations) noexcept nogil:
        cdef bint unknown = has_unknown_noise(sample, &self.noise)
        cdef double factor
        if self.adapts or unknown:
            factor = adapt(&self.learned, sample.axes, innovations, self.adapts, unknown)
            _imm.inflate(self.bank, &self.mixture, factor, NULL)

    cdef inline double _innovations(self, const Measurement* measurement, double* innovations) noexcept nogil:
        """Fills in each in its own standard deviations, and returns the sum of their squares."""
        cdef double H[MAX_VALUES * 6]
        cdef double R[MAX_VALUES * MAX_VALUES]
        cdef double total = 0, variance
        cdef int i, m = measurement.size, n = 2 * self.bank.axes
        expand(measurement, self.bank.axes, n, self.motion.x, innovations, H, R)
        self.learned.noise_part = 0
        for i in range(m):
            variance = R[i * (m + 1)] + _variance_of(n, &H[i * n], self.motion.P)
            self.learned.noise_part += R[i * (m + 1)] / (variance * m)
            innovations[i] /= sqrt(variance)
            total += innovations[i] ** 2
        return total


cdef inline bint _is_sound(const Estimate* motion, int axes) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(2 * axes):
        total += motion.x[i] ** 2
    return isfinite(total) and is_covariance(2 * axes, motion.P)


cdef inline double _variance_of(int n, const double* row, const double* P) noexcept nogil:
    cdef double variance
    _ekf.transform(1, n, row, P, NULL, &variance)
    return variance


cdef int _read_covariance(Sample* sample, covariance, int size) except -1:
    cdef double packed[9]
    cdef double root[9]
    cdef int i, j
    try:
        matrix = np.array(covariance, np.float64)
    except (TypeError, ValueError):
        raise NoctuleError("a position's covariance must be rows of numbers") from None
    if matrix.shape != (size, size):
        raise NoctuleError(f"this position's covariance must be {size} x {size}; got shape {matrix.shape}")
    cdef const double[:, :] values = matrix
    for i in range(sample.axes):
        for j in range(sample.axes):
            packed[sample.axes * i + j] = sample.covariance[3 * i + j] = 0.5 * (values[i, j] + values[j, i])
    if not _ekf.factorise(sample.axes, packed, root):
        raise NoctuleError("a position's covariance must be positive definite")
    sample.has_covariance = True
    return 0


cdef object _no_track():
    cdef _table.Columns columns
    return _table.new_table(&columns, 0)


cdef object _one_track(int axes, const Estimate* motion, double coasting_s, const double* measured_m):
    cdef _table.Columns columns
    table = _table.new_table(&columns, 1)
    _table.put(&columns, 0, 1, axes, motion, coasting_s, measured_m)
    return table
