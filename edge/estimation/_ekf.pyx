"""The filter core for models written in Python. Both steps change `state` and `covariance` in place."""

from libc.math cimport INFINITY


def predict_linear(double[::1] state, double[:, ::1] covariance, const double[:, ::1] transition,
                   const double[:, ::1] noise):
    cdef int n = _size(state, MAX_STATE)
    _expect(covariance, n, n)
    _expect(transition, n, n)
    _expect(noise, n, n)
    with nogil:
        predict(n, &state[0], &covariance[0, 0], &transition[0, 0], &noise[0, 0])


def update_linearised(double[::1] state, double[:, ::1] covariance, const double[::1] residual,
                      const double[:, ::1] jacobian, const double[:, ::1] noise, double gate2=INFINITY):
    """Returns the squared gate distance, the log-likelihood and whether the measurement was used."""
    cdef int n = _size(state, MAX_STATE), m = _size(residual, MAX_MEASUREMENT)
    cdef Fit fit
    _expect(covariance, n, n)
    _expect(jacobian, m, n)
    _expect(noise, m, m)
    with nogil:
        fit = update(n, m, &state[0], &covariance[0, 0], &residual[0], &jacobian[0, 0], &noise[0, 0], gate2)
    return fit.distance2, fit.log_likelihood, fit.used


cdef int _size(const double[::1] vector, int limit) except -1:
    if not 0 < vector.shape[0] <= limit:
        raise ValueError(f"expected 1 to {limit} values, got {vector.shape[0]}")
    return vector.shape[0]


cdef int _expect(const double[:, ::1] matrix, int rows, int columns) except -1:
    if matrix.shape[0] != rows or matrix.shape[1] != columns:
        raise ValueError(f"expected a {rows} x {columns} matrix, got {matrix.shape[0]} x {matrix.shape[1]}")
    return 0
