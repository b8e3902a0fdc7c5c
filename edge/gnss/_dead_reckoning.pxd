cimport cython

cdef enum:
    MEMORIES = 4
    MODELS = MEMORIES * MEMORIES * 2
    PHASES = 2
    TRIAL_S = 4


cdef struct Kinematics:
    double t, speed
    double complex position, heading
    double complex acceleration  # its recent mean, as ahead + i to the left


@cython.final
cdef class DeadReckoner:
    cdef Kinematics latest
    cdef Kinematics trials[TRIAL_S]
    cdef double errors[PHASES][MODELS]  # fading sums, less the best model's
    cdef float weights[PHASES][MODELS]  # of each model in the mean
    cdef double trial_count, squares  # fading sums over the trials, of one and of the best model's squared error
    cdef int axes, oldest

    cdef void interrupt(self) noexcept nogil
    cdef void update(self, double t, double complex position, double complex velocity,
                     double complex acceleration) noexcept nogil
    cdef double complex coast(self, double step_s, int steps, double complex* displacements) noexcept nogil
    cdef double manoeuvres_m2(self, double dt) noexcept nogil
    cdef void _set_weights(self, int phase) noexcept nogil
    cdef double _typical_error_m(self) noexcept nogil
    cdef void _score(self, const Kinematics* trial) noexcept nogil
