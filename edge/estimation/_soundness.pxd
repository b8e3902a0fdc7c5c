from libc.float cimport DBL_MIN
from libc.string cimport memcpy

from noctule.edge.estimation cimport _ekf


cdef inline bint is_covariance(int n, const double* A) noexcept nogil:
    """Whether a symmetric matrix of up to 9 rows is finite and positive semidefinite, but for rounding."""
    cdef double rounding = 1e-7
    cdef double padded[9 * 9]
    cdef double root[9 * 9]
    cdef int i
    memcpy(padded, A, n * n * sizeof(double))
    for i in range(n):
        padded[i * (n + 1)] = (1 + rounding) * A[i * (n + 1)] + DBL_MIN
    return _ekf.factorise(n, padded, root)
