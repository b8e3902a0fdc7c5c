from noctule.edge.forecasting._learner cimport Agreement, Learner
from noctule.edge.forecasting._models cimport Models
from noctule.edge.forecasting._track cimport Promise, Track


cdef class Corrector:
    cdef readonly object run
    cdef readonly Py_ssize_t rows
    cdef readonly double[:, :, ::1] windows
    cdef readonly double[:, :, ::1] bases
    cdef readonly double unfamiliar
    cdef readonly Learner learner
    cdef float[:, ::1] features
    cdef const float[:, ::1] answers
    cdef const float[:, ::1] hidden
    cdef const float[::1] low
    cdef const float[::1] high
    cdef Agreement agreement

    cpdef double share(self) noexcept
    cdef void ask(self, Py_ssize_t row, Track* track, const Models* models, double t) noexcept nogil
    cdef void apply(self, Py_ssize_t row, Promise* latest, double share) noexcept nogil
    cdef void learn(self, const Promise* due, const double* errors) noexcept nogil
    cdef bint _is_familiar(self, Py_ssize_t row) noexcept nogil
