"""Dead reckoning that learns how long this target keeps up a manoeuvre, and how large its own error is.

An ensemble of extrapolation models, weighed by past error. A trial begins each second; when it ends, every model is
scored against where the track really went.
Vectors are complex: east + i north, or the height alone.
"""

cimport cython
from libc.math cimport INFINITY, M_LOG2E, ceil, exp, sqrt
from libc.string cimport memset

from noctule.edge.estimation._fast cimport exp2_fast, product

cdef int MAX_SUBSTEPS = 64
cdef double[MEMORIES] MEMORY_S = [0.3, 3.5, 8, 40]
cdef double SMOOTHING_S = 0.2  # footsteps and suspension shake an antenna
cdef double SUBSTEP_S = 0.5
cdef float TURNING_MPS = 1  # below this speed the heading hardly turns
cdef float LEAST_MPS = 1e-6  # keeps out subnormal numbers, which are slow
cdef double FORGETTING = 0.997  # at each trial
cdef double TEMPERATURE = 2  # a model that trails the best by so many typical errors weighs 1/e of it
# What is assumed before any trial, and how many trials that is worth.
cdef int PRIOR_MEMORY = 1
cdef double PRIOR_ERROR_M = 5, PRIOR_TRIALS = 5
cdef double PRIOR_COST = 2  # in typical errors, for each step away from the prior's memory
cdef double LEAST_ERROR_M = 1  # however long it has kept still, a target may set off
cdef double HEAVY_TAILS = 1.5  # widens the variance: errors are mostly small, with a few large ones


cdef struct Ensemble:  # in the body axes of the state that it began from
    int substeps
    float dt
    float speed[MODELS]
    float sideways[MODELS]
    float added[2][MODELS]  # to the velocity by the next substep, ahead and across
    float kept[2][MODELS]  # of that, over a substep
    float heading[2][MODELS]
    float path[2][MODELS]


# A model has a memory for a change of speed, and one for a turn. If it is steered, its acceleration turns with the
# heading, as an aeroplane's; else that is fixed, as a multirotor's.
cdef int[2][MODELS] MEMORY_OF
cdef float[MODELS] STEERED
for _model in range(MODELS):
    MEMORY_OF[0][_model], MEMORY_OF[1][_model] = divmod(_model // 2, MEMORIES)
    STEERED[_model] = _model % 2


cdef inline int phase(const Kinematics* motion) noexcept nogil:
    """Speeding up and slowing down are learned apart: one ends at a cruising speed, the other often at rest."""
    return motion.acceleration.real < 0


cdef inline double growth(double dt) noexcept nogil:
    """An error after `dt`, as a share of a trial's: that of a steady unknown acceleration."""
    return dt * dt / (TRIAL_S * TRIAL_S)


cdef void initiate(Ensemble* models, const Kinematics* motion, double step_s) noexcept nogil:
    cdef double kept[MEMORIES]
    cdef int i, k
    memset(models, 0, sizeof(Ensemble))
    models.substeps = <int> min(<double> MAX_SUBSTEPS, ceil(step_s / SUBSTEP_S)) if step_s > 0 else 1
    models.dt = step_s / models.substeps
    for k in range(MEMORIES):
        kept[k] = exp(-models.dt / MEMORY_S[k])
    for i in range(MODELS):
        models.speed[i], models.heading[0][i] = motion.speed + LEAST_MPS, 1
        models.added[0][i], models.added[1][i] = motion.acceleration.real, motion.acceleration.imag
        for k in range(2):
            models.kept[k][i] = kept[MEMORY_OF[k][i]]
            models.added[k][i] = models.added[k][i] * MEMORY_S[MEMORY_OF[k][i]] * (1 - models.kept[k][i]) + LEAST_MPS


cdef void advance(Ensemble* models) noexcept nogil:
    """The acceleration fades, and braking ends at rest."""
    cdef float speed, gain, slope, scale, cosine, sine, x, y, lateral, half = 0.5, one = 1, four = 4
    cdef int i, k
    for _ in range(models.substeps):
        for i in range(MODELS):
            speed, lateral = models.speed[i], (one - STEERED[i]) * models.added[1][i]
            gain = models.added[0][i] if models.added[0][i] > -speed else -speed
            # The slope is about the tangent of a quarter of the substep's turn, so each spin is half of that turn.
            slope = STEERED[i] * models.added[1][i] * speed / (four * (speed * speed + TURNING_MPS * TURNING_MPS))
            scale = one / (one + slope * slope)
            cosine, sine = (one - slope * slope) * scale, (slope + slope) * scale
            x = cosine * models.heading[0][i] - sine * models.heading[1][i]
            y = sine * models.heading[0][i] + cosine * models.heading[1][i]
            models.path[0][i] += models.dt * x * (speed + half * gain)
            models.path[1][i] += models.dt * (y * (speed + half * gain) + models.sideways[i] + half * lateral)
            models.heading[0][i], models.heading[1][i] = cosine * x - sine * y, sine * x + cosine * y
            models.speed[i], models.sideways[i] = speed + gain, models.sideways[i] + lateral
            for k in range(2):
                models.added[k][i] = models.added[k][i] * models.kept[k][i] + LEAST_MPS


@cython.final
cdef class DeadReckoner:
    def __cinit__(self, int axes):
        cdef int i, phase
        self.axes, self.trial_count, self.squares = axes, PRIOR_TRIALS, PRIOR_TRIALS * PRIOR_ERROR_M * PRIOR_ERROR_M
        for phase in range(PHASES):
            for i in range(MODELS):
                self.errors[phase][i] = PRIOR_COST * (
                    abs(MEMORY_OF[0][i] - PRIOR_MEMORY) + abs(MEMORY_OF[1][i] - PRIOR_MEMORY)
                )
            self._set_weights(phase)
        self.interrupt()

    cdef void interrupt(self) noexcept nogil:
        """Abandons the trials under way, at a discontinuity of the track."""
        cdef int i
        for i in range(TRIAL_S):
            self.trials[i].t = -INFINITY

    cdef void update(self, double t, double complex position, double complex velocity,
                     double complex acceleration) noexcept nogil:
        cdef Kinematics* now = &self.latest
        cdef double share = 1 - exp(-abs(t - now.t) / SMOOTHING_S)
        now.t, now.position, now.speed = t, position, abs(velocity)
        now.heading = velocity * (1 / now.speed) if now.speed > 0 else 1
        now.acceleration += share * (acceleration * now.heading.conjugate() - now.acceleration)
        if t - self.trials[(self.oldest + TRIAL_S - 1) % TRIAL_S].t > 0.95:  # a second, less the clock's jitter
            if t - self.trials[self.oldest].t < 3 * TRIAL_S:
                self._score(&self.trials[self.oldest])
            self.trials[self.oldest] = self.latest
            self.oldest = (self.oldest + 1) % TRIAL_S

    cdef double complex coast(self, double step_s, int steps, double complex* displacements) noexcept nogil:
        """The mean over the models. Fills `displacements`, and returns the last velocity."""
        cdef const float* weights = self.weights[phase(&self.latest)]
        cdef Ensemble models
        cdef double complex mean
        cdef int i, step
        initiate(&models, &self.latest, step_s)
        for step in range(steps):
            advance(&models)
            mean.real, mean.imag = product(weights, models.path[0], MODELS), product(weights, models.path[1], MODELS)
            displacements[step] = mean * self.latest.heading
        for i in range(MODELS):
            models.heading[0][i] *= models.speed[i]
            models.heading[1][i] = models.heading[1][i] * models.speed[i] + models.sideways[i]
        mean.real, mean.imag = product(weights, models.heading[0], MODELS), product(weights, models.heading[1], MODELS)
        return mean * self.latest.heading

    cdef double manoeuvres_m2(self, double dt) noexcept nogil:
        """The variance that they add along an axis."""
        return HEAVY_TAILS * (self._typical_error_m() * growth(dt)) ** 2 / self.axes

    cdef void _set_weights(self, int phase) noexcept nogil:
        cdef const double* errors = self.errors[phase]
        cdef float* weights = self.weights[phase]
        cdef float total = 0
        cdef int i
        for i in range(MODELS):
            weights[i] = exp2_fast(-M_LOG2E / TEMPERATURE * errors[i])
        for i in range(MODELS):
            total += weights[i]
        for i in range(MODELS):
            weights[i] /= total

    cdef double _typical_error_m(self) noexcept nogil:
        return max(sqrt(self.squares / self.trial_count), LEAST_ERROR_M)

    cdef void _score(self, const Kinematics* trial) noexcept nogil:
        cdef double* errors = self.errors[phase(trial)]
        cdef double dt = self.latest.t - trial.t, chosen_m = 0, least = INFINITY
        cdef double typical_m = self._typical_error_m()
        cdef double complex went = (self.latest.position - trial.position) * trial.heading.conjugate()
        cdef double errors_m[MODELS]
        cdef Ensemble models
        cdef int i
        initiate(&models, trial, dt)
        advance(&models)
        for i in range(MODELS):
            errors_m[i] = sqrt((models.path[0][i] - went.real) ** 2 + (models.path[1][i] - went.imag) ** 2)
            errors_m[i] *= 1 / growth(dt)
        for i in range(MODELS):
            chosen_m = errors_m[i] if errors[i] == 0 else chosen_m
            errors[i] = FORGETTING * errors[i] + errors_m[i] * (1 / typical_m)
            least = min(least, errors[i])
        for i in range(MODELS):
            errors[i] -= least
        self._set_weights(phase(trial))
        self.trial_count = FORGETTING * self.trial_count + 1
        self.squares = FORGETTING * self.squares + chosen_m * chosen_m
