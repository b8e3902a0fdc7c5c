"""Dead reckoning that learns how this target carries on a manoeuvre, and how far off it then ends.

A trial begins each second. When it ends, every style of coasting is scored against where the track really went.
Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, ceil, exp, sqrt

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
    double ahead_s, across_s  # how long a change of speed and a turn last
    int blend
    bint steered  # the acceleration turns with the heading, as on wings; otherwise it is fixed, as a multirotor's


cdef struct Coasted:
    double complex position, velocity


cdef inline double size2(double complex vector) noexcept nogil:
    return vector.real * vector.real + vector.imag * vector.imag


cdef inline int phase(const Motion* motion) noexcept nogil:
    """Speeding up and slowing down are learned apart: one ends at a cruising speed, the other often at rest."""
    return motion.accelerations[1].real < 0


cdef inline double growth(double dt) noexcept nogil:
    """A miss after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return dt * dt / (TRIAL_S * TRIAL_S)


cdef Coasted glide(const Motion* motion, double dt, const Style* style) noexcept nogil:
    """The acceleration fades, and braking ends at rest."""
    cdef int i, substeps = <int> min(<double> MAX_SUBSTEPS, ceil(dt / SUBSTEP_S)) if dt > 0 else 1
    cdef double h = dt / substeps, ahead_kept = exp(-h / style.ahead_s), across_kept = exp(-h / style.across_s)
    cdef double complex acceleration = 0, heading = 1, path = 0, spin
    for i in range(3):
        acceleration += BLEND[style.blend][i] * motion.accelerations[i]
    cdef double ahead_mps = acceleration.real * style.ahead_s * (1 - ahead_kept)
    cdef double across_mps = acceleration.imag * style.across_s * (1 - across_kept)
    cdef double speed = motion.speed, sideways = 0, gain, tangent
    for i in range(substeps):
        gain = max(ahead_mps, -speed)
        if style.steered:
            tangent = across_mps * speed / (speed * speed + TURNING_MPS * TURNING_MPS) / 4
            spin = (1 - tangent * tangent + 2j * tangent) * (1 / (1 + tangent * tangent))  # half of the substep's turn
            path += heading * spin * (speed + gain / 2)
            heading *= spin * spin
        else:
            path += speed + gain / 2 + 1j * (sideways + across_mps / 2)
            sideways += across_mps
        speed += gain
        ahead_mps *= ahead_kept
        across_mps *= across_kept
    return Coasted(motion.position + motion.heading * path * h, motion.heading * heading * (speed + 1j * sideways))


cdef class Coaster:
    cdef Motion latest
    cdef Motion trials[TRIAL_S]
    cdef Style styles[STYLES]
    cdef double misses[PHASES][STYLES]  # fading sums, less the best style's
    cdef double weight, squares  # fading sums over the trials, of one and of the best style's squared miss
    cdef int axes, oldest

    def __cinit__(self, int axes):
        cdef int ahead, across, blend, steered, i = 0
        self.axes, self.weight, self.squares = axes, USUAL_TRIALS, USUAL_TRIALS * USUAL_MISS_M * USUAL_MISS_M
        for ahead in range(MEMORIES):
            for across in range(MEMORIES):
                for blend in range(BLENDS):
                    for steered in range(2):
                        self.styles[i] = Style(MEMORY_S[ahead], MEMORY_S[across], blend, steered)
                        self.misses[0][i] = UNUSUAL_COST * (abs(ahead - USUAL_MEMORY) + abs(across - USUAL_MEMORY))
                        self.misses[1][i] = self.misses[0][i]
                        i += 1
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
        cdef const double* misses = self.misses[phase(&self.latest)]
        cdef Coasted one, total = Coasted(0, 0)
        cdef double weight, weights = 0
        cdef int i
        for i in range(STYLES):
            if misses[i] < MOST_DOUBTS * DOUBT:
                one, weight = glide(&self.latest, dt, &self.styles[i]), exp(-misses[i] / DOUBT)
                total.position += weight * (one.position - self.latest.position)
                total.velocity += weight * one.velocity
                weights += weight
        cdef double variance = HEAVY_TAILS * (self.typical_miss_m() * growth(dt)) ** 2 / self.axes
        return total.position * (1 / weights), total.velocity * (1 / weights), variance

    cdef double typical_miss_m(self) noexcept nogil:
        return max(sqrt(self.squares / self.weight), LEAST_MISS_M)

    cdef void judge(self, const Motion* trial) noexcept nogil:
        cdef double* misses = self.misses[phase(trial)]
        cdef double dt = self.latest.t - trial.t, miss_m, chosen_m = 0, least = INFINITY
        cdef double typical_m = self.typical_miss_m()
        cdef int i
        for i in range(STYLES):
            miss_m = sqrt(size2(glide(trial, dt, &self.styles[i]).position - self.latest.position)) / growth(dt)
            chosen_m = miss_m if misses[i] == 0 else chosen_m
            misses[i] = FORGETTING * misses[i] + miss_m / typical_m
            least = min(least, misses[i])
        for i in range(STYLES):
            misses[i] -= least
        self.weight = FORGETTING * self.weight + 1
        self.squares = FORGETTING * self.squares + chosen_m * chosen_m
