"""Dead reckoning that learns how long this target keeps up a manoeuvre, and how large its own error is.

An ensemble of extrapolation models, weighed by past error. A trial begins each second; when it ends, every model is
scored against where the track really went.
Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, ceil, exp, sqrt

import numpy as np

cdef enum:
    MEMORIES = 5
    BLENDS = 3
    MODELS = MEMORIES * MEMORIES * BLENDS * 2
    PHASES = 2
    TRIAL_S = 4
    MAX_SUBSTEPS = 64

cdef double[MEMORIES] MEMORY_S = [0.3, 1.5, 3.5, 8, 40]
# Footsteps and suspension shake an antenna, so a model may blend the latest acceleration with two of its means.
cdef double[2] SMOOTHING_S = [0.2, 1.0]
cdef double[BLENDS][3] BLEND = [[0, 1, 0], [0, 1.5, -0.5], [1.5, 0, -0.5]]
cdef double SUBSTEP_S = 0.5
cdef double TURNING_MPS = 1  # below this speed the heading hardly turns
cdef double FORGETTING = 0.997  # at each trial
cdef double TEMPERATURE = 2  # a model that trails the best by so many typical errors weighs 1/e of it
cdef double MAX_TEMPERATURES = 4  # beyond which it is left out
# What is assumed before any trial, and how many trials that is worth.
cdef int PRIOR_MEMORY = 2
cdef double PRIOR_ERROR_M = 5, PRIOR_TRIALS = 5
cdef double PRIOR_COST = 2  # in typical errors, for each step away from the prior's memory
cdef double LEAST_ERROR_M = 1  # however long it has kept still, a target may set off
cdef double HEAVY_TAILS = 1.5  # widens the variance: errors are mostly small, with a few large ones


cdef struct Kinematics:
    double t, speed
    double complex position, heading
    double complex accelerations[3]  # the latest and its two means, as ahead + i to the left


cdef struct Extrapolator:
    int ahead, across  # the memories: how long a change of speed and a turn last
    int blend
    bint steered  # the acceleration turns with the heading, as an aeroplane's; else it is fixed, as a multirotor's


cdef struct Substeps:
    int count
    double dt
    double kept[MEMORIES]  # of an acceleration, over a substep


cdef struct Extrapolation:  # in the body axes of the state that it began from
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


cdef inline int phase(const Kinematics* motion) noexcept nogil:
    """Speeding up and slowing down are learned apart: one ends at a cruising speed, the other often at rest."""
    return motion.accelerations[1].real < 0


cdef inline double growth(double dt) noexcept nogil:
    """An error after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return dt * dt / (TRIAL_S * TRIAL_S)


cdef Substeps divide(double dt) noexcept nogil:
    cdef Substeps substeps
    cdef int i
    substeps.count = <int> min(<double> MAX_SUBSTEPS, ceil(dt / SUBSTEP_S)) if dt > 0 else 1
    substeps.dt = dt / substeps.count
    for i in range(MEMORIES):
        substeps.kept[i] = exp(-substeps.dt / MEMORY_S[i])
    return substeps


cdef inline Extrapolation initiate(const Kinematics* motion, const Substeps* substeps,
                                   const Extrapolator* model) noexcept nogil:
    cdef double ahead = 0, across = 0
    cdef int i
    for i in range(3):
        ahead += BLEND[model.blend][i] * motion.accelerations[i].real
        across += BLEND[model.blend][i] * motion.accelerations[i].imag
    ahead *= MEMORY_S[model.ahead] * (1 - substeps.kept[model.ahead])
    across *= MEMORY_S[model.across] * (1 - substeps.kept[model.across])
    return Extrapolation(motion.speed, 0, ahead, across, 1, 0)


cdef inline void advance(Extrapolation* reckoned, const Substeps* substeps, const Extrapolator* model) noexcept nogil:
    """The acceleration fades, and braking ends at rest."""
    cdef double gain, rise, run
    cdef double complex spin = 0
    for _ in range(substeps.count):
        gain = max(reckoned.ahead_mps, -reckoned.speed)
        if model.steered:
            # The slope is about the tangent of a quarter of the substep's turn, so the spin is half of that turn.
            rise = reckoned.across_mps * reckoned.speed
            run = 4 * (reckoned.speed * reckoned.speed + TURNING_MPS * TURNING_MPS)
            spin.real, spin.imag = run * run - rise * rise, 2 * rise * run
            spin = scaled(spin, 1 / (run * run + rise * rise))
            reckoned.heading *= spin
            reckoned.path += scaled(reckoned.heading, substeps.dt * (reckoned.speed + gain / 2))
            reckoned.heading *= spin
        else:
            reckoned.path.real += substeps.dt * (reckoned.speed + gain / 2)
            reckoned.path.imag += substeps.dt * (reckoned.sideways + reckoned.across_mps / 2)
            reckoned.sideways += reckoned.across_mps
        reckoned.speed += gain
        reckoned.ahead_mps *= substeps.kept[model.ahead]
        reckoned.across_mps *= substeps.kept[model.across]


cdef class DeadReckoner:
    cdef Kinematics latest
    cdef Kinematics trials[TRIAL_S]
    cdef Extrapolator models[MODELS]
    cdef double errors[PHASES][MODELS]  # fading sums, less the best model's
    cdef double weights[PHASES][MODELS]  # of each model in the mean
    cdef double trial_count, squares  # fading sums over the trials, of one and of the best model's squared error
    cdef int axes, oldest

    def __cinit__(self, int axes):
        cdef int ahead, across, blend, steered, i = 0
        self.axes, self.trial_count, self.squares = axes, PRIOR_TRIALS, PRIOR_TRIALS * PRIOR_ERROR_M * PRIOR_ERROR_M
        for ahead in range(MEMORIES):
            for across in range(MEMORIES):
                for blend in range(BLENDS):
                    for steered in range(2):
                        self.models[i] = Extrapolator(ahead, across, blend, steered)
                        self.errors[0][i] = PRIOR_COST * (abs(ahead - PRIOR_MEMORY) + abs(across - PRIOR_MEMORY))
                        self.errors[1][i] = self.errors[0][i]
                        i += 1
        for i in range(PHASES):
            self.set_weights(i)
        self.interrupt()

    def interrupt(self):
        """Abandons the trials under way, at a discontinuity of the track."""
        cdef int i
        for i in range(TRIAL_S):
            self.trials[i].t = -INFINITY

    def update(self, double t, double complex position, double complex velocity, double complex acceleration):
        cdef Kinematics* now = &self.latest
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
                self.score(&self.trials[self.oldest])
            self.trials[self.oldest] = self.latest
            self.oldest = (self.oldest + 1) % TRIAL_S

    def extrapolate(self, double dt):
        """The displacement and the velocity after `dt`, and the variance that manoeuvres add along an axis."""
        cdef double complex displacement = 0, velocity = self.coast(dt, 1, &displacement)
        return displacement, velocity, HEAVY_TAILS * (self.typical_error_m() * growth(dt)) ** 2 / self.axes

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
        """The mean over the models. Fills `displacements`, which come as zeros, and returns the last velocity."""
        cdef const double* weights = self.weights[phase(&self.latest)]
        cdef Substeps substeps = divide(step_s)
        cdef Extrapolation reckoned
        cdef double complex velocity = 0
        cdef int i, step
        for i in range(MODELS):
            if weights[i]:
                reckoned = initiate(&self.latest, &substeps, &self.models[i])
                for step in range(steps):
                    advance(&reckoned, &substeps, &self.models[i])
                    displacements[step] += scaled(reckoned.path, weights[i])
                velocity += scaled(reckoned.heading * (reckoned.speed + 1j * reckoned.sideways), weights[i])
        for step in range(steps):
            displacements[step] *= self.latest.heading
        return velocity * self.latest.heading

    cdef void set_weights(self, int phase) noexcept nogil:
        cdef const double* errors = self.errors[phase]
        cdef double* weights = self.weights[phase]
        cdef double total = 0
        cdef int i
        for i in range(MODELS):
            weights[i] = exp(-errors[i] / TEMPERATURE) if errors[i] < MAX_TEMPERATURES * TEMPERATURE else 0
            total += weights[i]
        for i in range(MODELS):
            weights[i] /= total

    cdef double typical_error_m(self) noexcept nogil:
        return max(sqrt(self.squares / self.trial_count), LEAST_ERROR_M)

    cdef void score(self, const Kinematics* trial) noexcept nogil:
        cdef double* errors = self.errors[phase(trial)]
        cdef double dt = self.latest.t - trial.t, error_m, chosen_m = 0, least = INFINITY
        cdef double typical_m = self.typical_error_m()
        cdef double complex went = (self.latest.position - trial.position) * trial.heading.conjugate()
        cdef Substeps substeps = divide(dt)
        cdef Extrapolation reckoned
        cdef int i
        for i in range(MODELS):
            reckoned = initiate(trial, &substeps, &self.models[i])
            advance(&reckoned, &substeps, &self.models[i])
            error_m = sqrt(size2(reckoned.path - went)) / growth(dt)
            chosen_m = error_m if errors[i] == 0 else chosen_m
            errors[i] = FORGETTING * errors[i] + error_m / typical_m
            least = min(least, errors[i])
        for i in range(MODELS):
            errors[i] -= least
        self.set_weights(phase(trial))
        self.trial_count = FORGETTING * self.trial_count + 1
        self.squares = FORGETTING * self.squares + chosen_m * chosen_m
