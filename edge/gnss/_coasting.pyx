"""Dead reckoning that learns how long this target keeps up a manoeuvre, and how far off it then ends.

A trial begins each second. When it ends, every style of coasting is scored against where the track really went.
Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, ceil, exp, sqrt

cdef enum:
    MEMORIES = 6
    LEADS = 3
    STYLES = MEMORIES * MEMORIES * LEADS
    TRIAL_S = 4
    MAX_SUBSTEPS = 64

cdef double[MEMORIES] MEMORY_S = [0.1, 1, 2, 3.5, 7, 40]
cdef double[LEADS] LEAD_S = [0, 0.25, 0.5]
cdef double TREND_S = 0.5  # over which the jerk is taken
cdef double SUBSTEP_S = 0.5
cdef double TURNING_MPS = 1  # below this speed the heading hardly turns
cdef double FORGETTING = 0.997  # at each trial
# What is assumed before any trial, and how many trials that is worth.
cdef int USUAL_MEMORY = 2
cdef double USUAL_MISS_M = 5, USUAL_TRIALS = 5
cdef double UNUSUAL_COST = 0.15  # for each step away from the usual style, as a share of the usual miss
cdef double HEAVY_TAILS = 1.5  # widens the variance: misses are mostly small, with a few large ones


cdef struct Motion:
    double t, speed
    double complex position, heading
    double complex acceleration, jerk  # ahead + i to the left


cdef struct Style:
    double ahead_s, across_s  # how long a change of speed and a turn last
    double lead_s  # how long the acceleration goes on changing
    double misses, squares  # fading sums


cdef inline double size2(double complex vector) noexcept nogil:
    return vector.real * vector.real + vector.imag * vector.imag


cdef inline double growth(double dt) noexcept nogil:
    """A miss after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return dt * dt / (TRIAL_S * TRIAL_S)


cdef Motion glide(Motion motion, double dt, const Style* style) noexcept nogil:
    """The acceleration fades and turns with the heading, and braking ends at rest."""
    cdef int substeps = <int> min(<double> MAX_SUBSTEPS, ceil(dt / SUBSTEP_S)) if dt > 0 else 1
    cdef double h = dt / substeps, speed, tangent
    cdef double ahead_kept = exp(-h / style.ahead_s), across_kept = exp(-h / style.across_s)
    cdef double complex acceleration = motion.acceleration + style.lead_s * motion.jerk, spin
    cdef double ahead_mps = acceleration.real * style.ahead_s * (1 - ahead_kept)
    cdef double across_mps = acceleration.imag * style.across_s * (1 - across_kept)
    for _ in range(substeps):
        speed = max(motion.speed + ahead_mps, 0.0)
        tangent = across_mps * motion.speed / (motion.speed * motion.speed + TURNING_MPS * TURNING_MPS) / 4
        spin = (1 - tangent * tangent + 2j * tangent) * (1 / (1 + tangent * tangent))  # half of the substep's turn
        motion.heading *= spin
        motion.position += motion.heading * ((motion.speed + speed) * h / 2)
        motion.heading *= spin
        motion.speed = speed
        ahead_mps *= ahead_kept
        across_mps *= across_kept
    return motion


cdef class Coaster:
    cdef Motion latest
    cdef Motion trials[TRIAL_S]
    cdef Style styles[STYLES]
    cdef double complex recent_acceleration
    cdef double weight
    cdef int axes, oldest, best

    def __cinit__(self, int axes):
        cdef int ahead, across, lead, oddness, i = 0
        self.axes, self.weight = axes, USUAL_TRIALS
        for ahead in range(MEMORIES):
            for across in range(MEMORIES):
                for lead in range(LEADS):
                    oddness = abs(ahead - USUAL_MEMORY) + abs(across - USUAL_MEMORY) + lead
                    self.styles[i] = Style(
                        MEMORY_S[ahead],
                        MEMORY_S[across],
                        LEAD_S[lead],
                        USUAL_TRIALS * USUAL_MISS_M * (1 + UNUSUAL_COST * oddness),
                        USUAL_TRIALS * USUAL_MISS_M * USUAL_MISS_M,
                    )
                    self.best = self.best if oddness else i
                    i += 1
        self.interrupt()

    def interrupt(self):
        """Abandons the trials under way, when the track is not continuous."""
        cdef int i
        for i in range(TRIAL_S):
            self.trials[i].t = -INFINITY

    def follow(self, double t, double complex position, double complex velocity, double complex acceleration):
        cdef double dt = abs(t - self.latest.t), speed = sqrt(size2(velocity))
        cdef double complex heading = velocity * (1 / speed) if speed > 0 else 1
        acceleration *= heading.conjugate()
        self.recent_acceleration += (acceleration - self.recent_acceleration) * (dt / (dt + TREND_S))
        self.latest = Motion(
            t, speed, position, heading, acceleration, (acceleration - self.recent_acceleration) * (1 / TREND_S)
        )
        if t - self.trials[(self.oldest + TRIAL_S - 1) % TRIAL_S].t > 0.95:  # a second, less the clock's jitter
            if t - self.trials[self.oldest].t < 3 * TRIAL_S:
                self.judge(self.trials[self.oldest])
            self.trials[self.oldest] = self.latest
            self.oldest = (self.oldest + 1) % TRIAL_S

    def carry(self, double dt):
        """The displacement and the velocity after `dt`, and the variance that manoeuvres add along an axis."""
        cdef Motion end = glide(self.latest, dt, &self.styles[self.best])
        cdef double variance = HEAVY_TAILS * self.styles[self.best].squares / (self.weight * self.axes)
        return end.position - self.latest.position, end.heading * end.speed, variance * growth(dt) * growth(dt)

    cdef void judge(self, Motion trial) noexcept nogil:
        cdef double dt = self.latest.t - trial.t, miss_m
        cdef Style* style
        cdef int i
        self.weight = FORGETTING * self.weight + 1
        self.best = 0
        for i in range(STYLES):
            style = &self.styles[i]
            miss_m = sqrt(size2(glide(trial, dt, style).position - self.latest.position)) / growth(dt)
            style.misses = FORGETTING * style.misses + miss_m
            style.squares = FORGETTING * style.squares + miss_m * miss_m
            if style.misses < self.styles[self.best].misses:
                self.best = i
