"""Dead reckoning that learns how this target carries on a manoeuvre, and how far off it then ends.

A trial begins each second. When it ends, every style of coasting is scored against where the track really went.
Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, ceil, exp, sqrt

import numpy as np

cdef enum:
    MEMORIES = 5
    BLENDS = 3
    STYLES = MEMORIES * MEMORIES * BLENDS * 2
    PHASES = 2
    TRIAL_S = 4
    MAX_SUBSTEPS = 64

cdef double[MEMORIES] MEMORY_S = [0.3, 1.5, 3.5, 8, 40]
# Strides and suspension shake an antenna, so a style may blend the latest acceleration with two of its means.
cdef double[2] SMOOTHING_S = [0.2, 1.0]
cdef double[BLENDS][3] BLEND = [[0, 1, 0], [0, 1.5, -0.5], [1.5, 0, -0.5]]
cdef double SUBSTEP_S = 0.5
cdef double TURNING_MPS = 1  # below this speed the heading hardly turns
cdef double FORGETTING = 0.997  # at each trial
cdef double DOUBT = 2  # a style that trails the best by so many typical misses weighs 1/e of it
cdef double MOST_DOUBTS = 4  # beyond which it is left out
# What is assumed before any trial, and how many trials that is worth.
cdef int USUAL_MEMORY = 2
cdef double USUAL_MISS_M = 5, USUAL_TRIALS = 5
cdef double UNUSUAL_COST = 2  # in typical misses, for each step away from the usual memory
cdef double LEAST_MISS_M = 1  # however long it has kept still, a target may set off
cdef double HEAVY_TAILS = 1.5  # widens the variance: misses are mostly small, with a few large ones


cdef struct Motion:
    double t, speed
    double complex position, heading
    double complex accelerations[3]  # the latest and its two means, as ahead + i to the left


cdef struct Style:
    int ahead, across  # the memories: how long a change of speed and a turn last
    int blend
    bint steered  # the acceleration turns with the heading, as on wings; otherwise it is fixed, as a multirotor's


cdef struct Stride:
    int substeps
    double substep_s
    double kept[MEMORIES]  # of an acceleration, over a substep


cdef struct Glide:  # in the axes of the motion that it began from
    double speed, sideways
    double ahead_mps, across_mps  # what the next substep adds
    double complex heading, path


cdef inline double size2(double complex vector) noexcept nogil:
    return vector.real * vector.real + vector.imag * vector.imag


cdef inline double complex scaled(double complex vector, double factor) noexcept nogil:
    """Cython would make the factor complex, and multiply in full."""
    vector.real *= factor
    vector.imag *= factor
    return vector


cdef inline int phase(const Motion* motion) noexcept nogil:
    """Speeding up and slowing down are learned apart: one ends at a cruising speed, the other often at rest."""
    return motion.accelerations[1].real < 0


cdef inline double growth(double dt) noexcept nogil:
    """A miss after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return dt * dt / (TRIAL_S * TRIAL_S)


cdef Stride plan(double dt) noexcept nogil:
    cdef Stride stride
    cdef int i
    stride.substeps = <int> min(<double> MAX_SUBSTEPS, ceil(dt / SUBSTEP_S)) if dt > 0 else 1
    stride.substep_s = dt / stride.substeps
    for i in range(MEMORIES):
        stride.kept[i] = exp(-stride.substep_s / MEMORY_S[i])
    return stride


cdef inline Glide launch(const Motion* motion, const Stride* stride, const Style* style) noexcept nogil:
    cdef double ahead = 0, across = 0
    cdef int i
    for i in range(3):
        ahead += BLEND[style.blend][i] * motion.accelerations[i].real
        across += BLEND[style.blend][i] * motion.accelerations[i].imag
    ahead *= MEMORY_S[style.ahead] * (1 - stride.kept[style.ahead])
    across *= MEMORY_S[style.across] * (1 - stride.kept[style.across])
    return Glide(motion.speed, 0, ahead, across, 1, 0)


cdef inline void advance(Glide* glide, const Stride* stride, const Style* style) noexcept nogil:
    """The acceleration fades, and braking ends at rest."""
    cdef double gain, rise, run
    cdef double complex spin = 0
    for _ in range(stride.substeps):
        gain = max(glide.ahead_mps, -glide.speed)
        if style.steered:
            # The slope is about the tangent of a quarter of the substep's turn, so the spin is half of that turn.
            rise, run = glide.across_mps * glide.speed, 4 * (glide.speed * glide.speed + TURNING_MPS * TURNING_MPS)
            spin.real, spin.imag = run * run - rise * rise, 2 * rise * run
            spin = scaled(spin, 1 / (run * run + rise * rise))
            glide.heading *= spin
            glide.path += scaled(glide.heading, stride.substep_s * (glide.speed + gain / 2))
            glide.heading *= spin
        else:
            glide.path.real += stride.substep_s * (glide.speed + gain / 2)
            glide.path.imag += stride.substep_s * (glide.sideways + glide.across_mps / 2)
            glide.sideways += glide.across_mps
        glide.speed += gain
        glide.ahead_mps *= stride.kept[style.ahead]
        glide.across_mps *= stride.kept[style.across]


cdef class Coaster:
    cdef Motion latest
    cdef Motion trials[TRIAL_S]
    cdef Style styles[STYLES]
    cdef double misses[PHASES][STYLES]  # fading sums, less the best style's
    cdef double shares[PHASES][STYLES]  # of each style in the mean
    cdef double weight, squares  # fading sums over the trials, of one and of the best style's squared miss
    cdef int axes, oldest

    def __cinit__(self, int axes):
        cdef int ahead, across, blend, steered, i = 0
        self.axes, self.weight, self.squares = axes, USUAL_TRIALS, USUAL_TRIALS * USUAL_MISS_M * USUAL_MISS_M
        for ahead in range(MEMORIES):
            for across in range(MEMORIES):
                for blend in range(BLENDS):
                    for steered in range(2):
                        self.styles[i] = Style(ahead, across, blend, steered)
                        self.misses[0][i] = UNUSUAL_COST * (abs(ahead - USUAL_MEMORY) + abs(across - USUAL_MEMORY))
                        self.misses[1][i] = self.misses[0][i]
                        i += 1
        for i in range(PHASES):
            self.share_out(i)
        self.interrupt()

    def interrupt(self):
        """Abandons the trials under way, when the track is not continuous."""
        cdef int i
        for i in range(TRIAL_S):
            self.trials[i].t = -INFINITY

    def follow(self, double t, double complex position, double complex velocity, double complex acceleration):
        cdef Motion* now = &self.latest
        cdef double dt = abs(t - now.t), share
        cdef int i
        now.t, now.position, now.speed = t, position, sqrt(size2(velocity))
        now.heading = velocity * (1 / now.speed) if now.speed > 0 else 1
        now.accelerations[0] = acceleration * now.heading.conjugate()
        for i in range(2):
            share = 1 - exp(-dt / SMOOTHING_S[i])
            now.accelerations[i + 1] += share * (now.accelerations[0] - now.accelerations[i + 1])
        if t - self.trials[(self.oldest + TRIAL_S - 1) % TRIAL_S].t > 0.95:  # a second, less the clock's jitter
            if t - self.trials[self.oldest].t < 3 * TRIAL_S:
                self.judge(&self.trials[self.oldest])
            self.trials[self.oldest] = self.latest
            self.oldest = (self.oldest + 1) % TRIAL_S

    def carry(self, double dt):
        """The displacement and the velocity after `dt`, and the variance that manoeuvres add along an axis."""
        cdef double complex displacement = 0, velocity = self.coast(dt, 1, &displacement)
        return displacement, velocity, HEAVY_TAILS * (self.typical_miss_m() * growth(dt)) ** 2 / self.axes

    def path(self, double complex start, double step_s, int steps):
        """East and north (steps, 2) at the end of each step."""
        ends = np.zeros((steps, 2))
        cdef double[:, ::1] view = ends
        cdef int step
        if steps:
            self.coast(step_s, steps, <double complex*> &view[0, 0])
        for step in range(steps):
            view[step, 0] += start.real
            view[step, 1] += start.imag
        return ends

    cdef double complex coast(self, double step_s, int steps, double complex* displacements) noexcept nogil:
        """The mean over the styles. Fills `displacements`, which come as zeros, and returns the last velocity."""
        cdef const double* shares = self.shares[phase(&self.latest)]
        cdef Stride stride = plan(step_s)
        cdef Glide glide
        cdef double complex velocity = 0
        cdef int i, step
        for i in range(STYLES):
            if shares[i]:
                glide = launch(&self.latest, &stride, &self.styles[i])
                for step in range(steps):
                    advance(&glide, &stride, &self.styles[i])
                    displacements[step] += scaled(glide.path, shares[i])
                velocity += scaled(glide.heading * (glide.speed + 1j * glide.sideways), shares[i])
        for step in range(steps):
            displacements[step] *= self.latest.heading
        return velocity * self.latest.heading

    cdef void share_out(self, int phase) noexcept nogil:
        cdef double* shares = self.shares[phase]
        cdef double total = 0
        cdef int i
        for i in range(STYLES):
            shares[i] = exp(-self.misses[phase][i] / DOUBT) if self.misses[phase][i] < MOST_DOUBTS * DOUBT else 0
            total += shares[i]
        for i in range(STYLES):
            shares[i] /= total

    cdef double typical_miss_m(self) noexcept nogil:
        return max(sqrt(self.squares / self.weight), LEAST_MISS_M)

    cdef void judge(self, const Motion* trial) noexcept nogil:
        cdef double* misses = self.misses[phase(trial)]
        cdef double dt = self.latest.t - trial.t, miss_m, chosen_m = 0, least = INFINITY
        cdef double typical_m = self.typical_miss_m()
        cdef double complex went = (self.latest.position - trial.position) * trial.heading.conjugate()
        cdef Stride stride = plan(dt)
        cdef Glide glide
        cdef int i
        for i in range(STYLES):
            glide = launch(trial, &stride, &self.styles[i])
            advance(&glide, &stride, &self.styles[i])
            miss_m = sqrt(size2(glide.path - went)) / growth(dt)
            chosen_m = miss_m if misses[i] == 0 else chosen_m
            misses[i] = FORGETTING * misses[i] + miss_m / typical_m
            least = min(least, misses[i])
        for i in range(STYLES):
            misses[i] -= least
        self.share_out(phase(trial))
        self.weight = FORGETTING * self.weight + 1
        self.squares = FORGETTING * self.squares + chosen_m * chosen_m
