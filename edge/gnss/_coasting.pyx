"""Dead reckoning that learns how long this target keeps up a manoeuvre, and how far off it then ends.

Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, ceil, cos, exp, pow, sin

cdef enum:
    MEMORIES = 8
    TRIAL_S = 4  # a trial begins each second, and ends after so many
    MAX_SUBSTEPS = 64

cdef double[MEMORIES] MEMORY_S = [0.1, 0.5, 1, 2, 3.5, 7, 15, 60]
cdef int USUAL_MEMORY = 3
cdef double USUAL_MISS_M = 4  # along an axis, at the end of a trial
cdef double USUAL_TRIALS = 3  # how many trials the usual figures are worth
cdef double FORGETTING = 0.995  # at each trial
cdef double SUBSTEP_S = 0.25
cdef double TURNING_MPS = 1  # below this speed an acceleration does not turn with the heading


cdef struct Motion:
    double t
    double complex position, velocity, acceleration


cdef inline double dot(double complex a, double complex b) noexcept nogil:
    return a.real * b.real + a.imag * b.imag


cdef Motion glide(Motion motion, double dt, double memory_s) noexcept nogil:
    """The acceleration fades and turns with the heading, and braking ends at rest."""
    cdef int substeps = <int> min(<double> MAX_SUBSTEPS, ceil(dt / SUBSTEP_S)) if dt > 0 else 1
    cdef double h = dt / substeps, kept = exp(-h / memory_s), angle
    cdef double complex spin, velocity
    for _ in range(substeps):
        angle = dot(1j * motion.velocity, motion.acceleration) * memory_s * (1 - kept) / 2
        angle /= dot(motion.velocity, motion.velocity) + TURNING_MPS * TURNING_MPS
        spin = cos(angle) + 1j * sin(angle)
        velocity = motion.velocity + motion.acceleration * spin * (memory_s * (1 - kept))
        motion.acceleration *= spin * spin * kept
        if dot(velocity, motion.velocity) < 0:
            velocity = motion.acceleration = 0
        motion.position += (motion.velocity + velocity) * (h / 2)
        motion.velocity = velocity
    return motion


cdef class Coaster:
    """Tries each memory of the acceleration on the track's own past, and coasts with the best."""

    cdef Motion latest
    cdef Motion trials[TRIAL_S]
    cdef double misses[MEMORIES]  # fading sums of squares
    cdef double weight
    cdef int axes, oldest, best

    def __cinit__(self, int axes):
        cdef int i
        self.axes, self.best, self.weight = axes, USUAL_MEMORY, USUAL_TRIALS
        for i in range(MEMORIES):
            self.misses[i] = USUAL_TRIALS * axes * USUAL_MISS_M * USUAL_MISS_M * (1 + abs(i - USUAL_MEMORY) / 4.0)
        self.interrupt()

    def interrupt(self):
        """Abandons the trials under way, when the track is not continuous."""
        cdef int i
        for i in range(TRIAL_S):
            self.trials[i].t = -INFINITY

    def follow(self, double t, double complex position, double complex velocity, double complex acceleration):
        self.latest = Motion(t, position, velocity, acceleration)
        if t - self.trials[(self.oldest + TRIAL_S - 1) % TRIAL_S].t > 0.999:
            if t - self.trials[self.oldest].t < 3 * TRIAL_S:
                self.judge(self.trials[self.oldest])
            self.trials[self.oldest] = self.latest
            self.oldest = (self.oldest + 1) % TRIAL_S

    def carry(self, double dt):
        """The displacement and the velocity after `dt`, and the variance that manoeuvres add along an axis."""
        cdef Motion end = glide(self.latest, dt, MEMORY_S[self.best])
        cdef double variance = self.misses[self.best] / (self.weight * self.axes) * growth(dt)
        return end.position - self.latest.position, end.velocity, variance

    cdef void judge(self, Motion trial) noexcept nogil:
        cdef double dt = self.latest.t - trial.t
        cdef double complex miss
        cdef int i
        self.weight = FORGETTING * self.weight + 1
        for i in range(MEMORIES):
            miss = glide(trial, dt, MEMORY_S[i]).position - self.latest.position
            self.misses[i] = FORGETTING * self.misses[i] + dot(miss, miss) / growth(dt)
        for i in range(MEMORIES):
            if self.misses[i] < self.misses[self.best]:
                self.best = i


cdef inline double growth(double dt) noexcept nogil:
    """The variance of a miss after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return pow(dt / TRIAL_S, 4)
