"""Kalman filters that learn a receiver's noise while they follow its motion.

A hypothesis is one colour and size of noise. Most are pruned; they are revived in turn, and stay active while they
explain the fixes. Vectors are complex: east + i north, or the height alone.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, pow
from libc.string cimport memset

from noctule.edge.gnss cimport _imm
from noctule.edge.gnss._imm cimport ACCELERATION, MODES, POSITION, VELOCITY, WANDER, ModeFilter, N

cdef int REVIVAL_STRIDE = 7  # shares no factor with the number of hypotheses, so that each has its turn
cdef double LEAST_NOISE_M = 0.002
cdef double FORGETTING = 0.99  # of the evidence for a hypothesis, at each fix
cdef double EXCESS_COST = 0.024  # at each fix, for each factor of e by which a variance exceeds the expected
cdef double REVIVAL_LOG_ODDS = -9  # against the best hypothesis
cdef double PRUNING_LOG_ODDS = -12
cdef double PRIOR_LOG_ODDS_PER_SIZE = -0.8  # favours small noise, so the first fixes are taken as they come


@cython.final
cdef class NoiseBank:
    """The attributes hold the latest mean over all hypotheses. Variances are those of one axis."""

    def __cinit__(self, int axes, colours):
        """`colours` holds (white share, wander shares, wander times in s); the shares are of the variance."""
        if axes not in (1, 2) or not 0 < len(colours) <= MAX_COLOURS:
            raise ValueError(f"a bank has 1 or 2 axes, and 1 to {MAX_COLOURS} colours")
        self.axes, self.count = axes, len(colours) * SIZES
        for index, (white, wander, wander_s) in enumerate(colours):
            self.colours[index] = {"white": white, "wander": wander, "wander_s": wander_s, "kept": (1, 1)}
        for index in range(self.count):
            self.hypotheses[index].colour = &self.colours[index // SIZES]
            self.hypotheses[index].variance = LEAST_NOISE_M * LEAST_NOISE_M * pow(4, index % SIZES)
            self.hypotheses[index].log_variance = log(self.hypotheses[index].variance)

    cdef void start(self, double complex fix, double hdop) noexcept nogil:
        """Forgets all that came before this fix."""
        cdef double[2] z = [fix.real, fix.imag]
        cdef int i
        self.scale, self.active_count = hdop * hdop, self.count
        for i in range(self.count):
            self.active[i] = &self.hypotheses[i]
            self.hypotheses[i].log_odds = PRIOR_LOG_ODDS_PER_SIZE * (i % SIZES)
            _imm.initiate(&self.hypotheses[i], z, self.scale)
        self.prune()
        self.summarise()

    cdef void predict(self, double dt, double hdop) noexcept nogil:
        """Moves on to a fix `dt` seconds after the last."""
        cdef int i, k
        self.scale = hdop * hdop
        if dt != self.step.dt:
            _imm.discretise(&self.step, dt)
            for i in range(self.count // SIZES):
                for k in range(2):
                    self.colours[i].kept[k] = exp(-dt / self.colours[i].wander_s[k])
        self.revive_one()
        for i in range(self.active_count):
            _imm.predict(self.active[i], &self.step, self.scale, self.axes)
        self.summarise()

    cdef double log_density(self, double complex fix, double enough=INFINITY) noexcept nogil:
        """How well the prediction explains a fix, under the hypothesis that does so best given its odds.

        The search ends early at one that does so well `enough`.
        """
        cdef double[2] z = [fix.real, fix.imag]
        cdef double probabilities[MODES]
        cdef double density, found = -INFINITY
        cdef int i
        for i in range(self.active_count):
            density = _imm.log_likelihood(self.active[i], z, self.scale, self.axes, probabilities)
            found = max(found, self.active[i].log_odds + density)
            if found > enough:
                break
        return found

    cdef void update(self, double complex fix, double error_m) noexcept nogil:
        """Uses a fix whose whole error is expected to be `error_m`."""
        cdef double[2] z = [fix.real, fix.imag]
        cdef double log_expected = log(error_m * error_m / self.scale)
        cdef int i
        cdef Hypothesis* each
        for i in range(self.active_count):
            each = self.active[i]
            each.log_odds = FORGETTING * each.log_odds + _imm.update(each, z, self.scale, self.axes)
            each.log_odds -= EXCESS_COST * max(0.0, each.log_variance - log_expected)
        self.prune()
        self.summarise()

    cdef void shift(self, double complex offset, double variance) noexcept nogil:
        """Moves the position by an offset that is known to within `variance`."""
        cdef int i, mode
        cdef ModeFilter* one
        for i in range(self.active_count):
            for mode in range(MODES):
                one = &self.active[i].filters[mode]
                one.x[0][POSITION] += offset.real
                one.x[1][POSITION] += offset.imag
                one.P[POSITION * (N + 1)] += variance
        self.summarise()

    cdef void revive_one(self) noexcept nogil:
        """Restarts the next hypothesis in turn, if it was pruned, from the best one's motion."""
        cdef Hypothesis* revived = &self.hypotheses[self.next_revived]
        self.next_revived = (self.next_revived + REVIVAL_STRIDE) % self.count
        if not revived.active:
            revived.active, revived.log_odds, revived.odds = True, REVIVAL_LOG_ODDS, exp(REVIVAL_LOG_ODDS)
            _imm.copy_motion(revived, self.active[0], self.scale)
            self.active[self.active_count] = revived
            self.active_count += 1

    cdef void prune(self) noexcept nogil:
        """Measures all odds against the best, and prunes the unlikely."""
        cdef int i, kept = 0
        cdef Hypothesis* each
        for i in range(self.active_count):
            if self.active[i].log_odds > self.active[0].log_odds:
                self.active[0], self.active[i] = self.active[i], self.active[0]
        cdef double highest = self.active[0].log_odds
        for i in range(self.active_count):
            each = self.active[kept] = self.active[i]
            each.log_odds -= highest
            each.odds, each.active = exp(each.log_odds), i == 0 or each.log_odds > PRUNING_LOG_ODDS
            kept += each.active
        self.active_count = kept

    cdef void summarise(self) noexcept nogil:
        """Moments are taken about the best hypothesis, so that the squares do not cancel."""
        cdef const ModeFilter* about = &self.active[0].filters[MODES - 1]
        cdef const ModeFilter* one
        cdef Hypothesis* each
        cdef ModeFilter mean, offset
        cdef double total = 0, noise = 0, white = 0, weight
        cdef int i, mode, axis, entry
        memset(&mean, 0, sizeof(mean))
        for i in range(self.active_count):
            each = self.active[i]
            total += each.odds
            noise += each.odds * each.variance
            white += each.odds * each.variance * each.colour.white
            for mode in range(MODES):
                one, weight = &each.filters[mode], each.odds * each.probabilities[mode]
                for axis in range(2):
                    for entry in range(N):
                        offset.x[axis][entry] = one.x[axis][entry] - about.x[axis][entry]
                        mean.x[axis][entry] += weight * offset.x[axis][entry]
                add_motion_moments(&mean, one, weight, &offset, weight / self.axes)
        for entry in range(<int> (sizeof(ModeFilter) // sizeof(double))):
            (<double*> &mean)[entry] *= 1 / total
        add_motion_moments(&mean, &mean, 0, &mean, -1.0 / self.axes)
        self.noise_variance, self.white_variance = self.scale * noise / total, self.scale * white / total
        self.position = vector(about, &mean, POSITION)
        self.velocity = vector(about, &mean, VELOCITY)
        self.acceleration = vector(about, &mean, ACCELERATION)
        self.slow_wander = vector(about, &mean, WANDER + 1)
        self.wander = vector(about, &mean, WANDER) + self.slow_wander
        self.position_variance = fabs(mean.P[POSITION * (N + 1)])
        self.cross_covariance = mean.P[POSITION * N + VELOCITY]
        self.velocity_variance = fabs(mean.P[VELOCITY * (N + 1)])


cdef inline void add_motion_moments(ModeFilter* total, const ModeFilter* one, double weight, const ModeFilter* offset,
                                    double share) noexcept nogil:
    """For position and velocity only: a weight of one covariance, and a share of an offset's square on each axis."""
    cdef int i, j
    for i in range(ACCELERATION):
        for j in range(ACCELERATION):
            total.P[i * N + j] += weight * one.P[i * N + j] + share * (
                offset.x[0][i] * offset.x[0][j] + offset.x[1][i] * offset.x[1][j]
            )


cdef inline double complex vector(const ModeFilter* about, const ModeFilter* offset, int entry) noexcept nogil:
    cdef double complex value = 0
    value.real, value.imag = about.x[0][entry] + offset.x[0][entry], about.x[1][entry] + offset.x[1][entry]
    return value
