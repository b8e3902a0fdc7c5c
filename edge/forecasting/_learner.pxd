cdef enum:
    MAX_HIDDEN = 256


cdef struct Agreement:
    # Sums for the least-squares share of a change to a forecast.
    double along  # error times change
    double size  # change squared


cdef inline void agree(Agreement* agreement, double along, double size, double memory) noexcept nogil:
    agreement.along += along - agreement.along / memory
    agreement.size += size - agreement.size / memory


cdef inline double best_share(const Agreement* agreement, double trust) noexcept nogil:
    """How much of the change would have served best. Against little evidence, `trust` holds it at 1."""
    return (agreement.along + trust) / (agreement.size + trust)


cdef class Learner:
    cdef readonly int size
    cdef readonly double[:, ::1] weights
    cdef readonly double[:, ::1] covariance
    cdef double prior_variance
    cdef double memory
    cdef int lessons

    cdef void add_answer(self, const float* hidden, double* answer) noexcept nogil
    cdef void learn(self, const float* hidden, const double* wanted, double weight) noexcept nogil
    cdef void _forget(self) noexcept nogil
