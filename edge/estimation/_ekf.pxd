"""The one extended Kalman filter. Callers own the storage and bring the models.

Matrices are dense and row-major. A state has n <= MAX_STATE entries and a measurement m <= MAX_MEASUREMENT.
Everything is inline, so that the compiler unrolls the loops where a caller's sizes are constants.
"""

from libc.math cimport INFINITY, M_PI, fabs, isfinite, log, remainder, sqrt
from libc.string cimport memcpy, memset

cdef enum:
    MAX_STATE = 32
    MAX_MEASUREMENT = 16


cdef struct Fit:
    double distance2  # squared Mahalanobis distance of the residual; infinite if the input is not finite
    double log_likelihood
    bint used  # whether the state was updated


cdef inline double wrap_angle(double angle) noexcept nogil:
    """The same direction within ±π. Residuals of angles need it."""
    return angle if fabs(angle) <= M_PI else remainder(angle, 2 * M_PI)


cdef inline void set_identity(int n, double* A) noexcept nogil:
    cdef int i
    memset(A, 0, n * n * sizeof(double))
    for i in range(n):
        A[i * n + i] = 1


cdef inline void multiply(int rows, int inner, int columns, const double* A, const double* B,
                          double* product) noexcept nogil:
    """product = A B, which may overlap neither. The zeros of A cost little: Jacobians are mostly zeros."""
    cdef int i, j, k
    cdef double a
    memset(product, 0, rows * columns * sizeof(double))
    for i in range(rows):
        for k in range(inner):
            a = A[i * inner + k]
            if a != 0:
                for j in range(columns):
                    product[i * columns + j] += a * B[k * columns + j]


cdef inline void add_congruence(int rows, int n, const double* A, const double* AP, const double* noise,
                                double* result) noexcept nogil:
    """result = (A P) A' + noise, exactly symmetric. `noise` may be NULL, or `result` itself."""
    cdef int i, j, k
    cdef double total
    for i in range(rows):
        for j in range(i + 1):
            total = noise[i * rows + j] if noise != NULL else 0
            for k in range(n):
                total += AP[i * n + k] * A[j * n + k]
            result[i * rows + j] = result[j * rows + i] = total


cdef inline void transform(int rows, int n, const double* A, const double* P, const double* noise,
                           double* result) noexcept nogil:
    """result = A P A' + noise. `noise` may be NULL, and `result` may be `P` or `noise`."""
    cdef double AP[MAX_STATE * MAX_STATE]
    multiply(rows, n, n, A, P, AP)
    add_congruence(rows, n, A, AP, noise, result)


cdef inline bint factorise(int n, const double* A, double* L) noexcept nogil:
    """Cholesky's A = L L' in the lower triangle, with reciprocals on the diagonal. False unless A is definite."""
    cdef int i, j, k
    cdef double total
    for i in range(n):
        for j in range(i + 1):
            total = A[i * n + j]
            for k in range(j):
                total -= L[i * n + k] * L[j * n + k]
            if j < i:
                L[i * n + j] = total * L[j * n + j]
            elif 0 < total < INFINITY:
                L[i * n + i] = 1 / sqrt(total)
            else:
                return False
    return True


cdef inline void solve(int n, int columns, const double* L, double* B) noexcept nogil:
    """B = inverse(A) B, where L is from `factorise(A)`."""
    cdef int i, j, k
    for i in range(n):
        for k in range(i):
            for j in range(columns):
                B[i * columns + j] -= L[i * n + k] * B[k * columns + j]
        for j in range(columns):
            B[i * columns + j] *= L[i * n + i]
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            for j in range(columns):
                B[i * columns + j] -= L[k * n + i] * B[k * columns + j]
        for j in range(columns):
            B[i * columns + j] *= L[i * n + i]


cdef inline double mahalanobis2(int n, const double* L, const double* residual) noexcept nogil:
    """residual' inverse(A) residual, where L is from `factorise(A)`."""
    cdef double white[MAX_STATE]
    cdef double total = 0, value
    cdef int i, k
    for i in range(n):
        value = residual[i]
        for k in range(i):
            value -= L[i * n + k] * white[k]
        white[i] = value * L[i * n + i]
        total += white[i] * white[i]
    return total


cdef inline double log_peak(int n, const double* L) noexcept nogil:
    """The log density of a Gaussian at its mean, where L is from `factorise` of its covariance."""
    cdef double product = 1
    cdef int i
    for i in range(n):
        product *= L[i * n + i]
    return log(product) - 0.5 * n * log(2 * M_PI)


cdef inline void repair(int n, double* P) noexcept nogil:
    """Makes a finite covariance semi-definite again: variances keep their size, and correlations shrink as needed."""
    cdef double trial[MAX_STATE * MAX_STATE]
    cdef double L[MAX_STATE * MAX_STATE]
    cdef double loss = 1e-12
    cdef int i, j
    while True:
        for i in range(n):
            P[i * n + i] = fabs(P[i * n + i])
            for j in range(i):
                P[i * n + j] = P[j * n + i] = (1 - loss) * 0.5 * (P[i * n + j] + P[j * n + i])
        memcpy(trial, P, n * n * sizeof(double))
        for i in range(n):
            trial[i * n + i] += 1e-300  # a state that is known exactly is no fault
        if loss == 1 or factorise(n, trial, L):
            return
        loss = min(loss * 10, 1.0)


cdef inline void propagate(int n, double* P, const double* F, const double* Q) noexcept nogil:
    """The covariance's prediction, for a caller that moves the state by its own function with Jacobian F."""
    transform(n, n, F, P, Q, P)


cdef inline void predict(int n, double* x, double* P, const double* F, const double* Q) noexcept nogil:
    """The prediction under a linear model."""
    cdef double before[MAX_STATE]
    memcpy(before, x, n * sizeof(double))
    multiply(n, n, 1, F, before, x)
    propagate(n, P, F, Q)


cdef inline Fit _innovate(int n, int m, double* P, const double* residual, const double* H, const double* R,
                          double* HP, double* L) noexcept nogil:
    cdef double S[MAX_MEASUREMENT * MAX_MEASUREMENT]
    cdef double distance2
    cdef int attempt
    for attempt in range(2):
        multiply(m, n, n, H, P, HP)
        add_congruence(m, n, H, HP, R, S)
        if factorise(m, S, L):
            distance2 = mahalanobis2(m, L, residual)
            if isfinite(distance2):
                return Fit(distance2, log_peak(m, L) - 0.5 * distance2, False)
            break
        repair(n, P)
    return Fit(INFINITY, -INFINITY, False)


cdef inline Fit assess(int n, int m, double* P, const double* residual, const double* H,
                       const double* R) noexcept nogil:
    """How well a measurement fits, without using it. P changes only if it needs repair."""
    cdef double HP[MAX_MEASUREMENT * MAX_STATE]
    cdef double L[MAX_MEASUREMENT * MAX_MEASUREMENT]
    return _innovate(n, m, P, residual, H, R, HP, L)


cdef inline Fit update(int n, int m, double* x, double* P, const double* residual, const double* H, const double* R,
                       double gate2) noexcept nogil:
    """Uses a measurement, unless it is not finite or its squared distance exceeds `gate2` (INFINITY: no gate).

    `residual` is the measurement less its prediction, H (m, n) the prediction's Jacobian and R (m, m) the noise.
    """
    cdef double HP[MAX_MEASUREMENT * MAX_STATE]
    cdef double gain[MAX_MEASUREMENT * MAX_STATE]  # K'
    cdef double L[MAX_MEASUREMENT * MAX_MEASUREMENT]
    cdef bint carefully = False
    cdef int i, k
    L[0] = 0  # only to quiet the compiler
    cdef Fit fit = _innovate(n, m, P, residual, H, R, HP, L)
    if fit.distance2 > gate2 or fit.distance2 == INFINITY:
        return fit
    memcpy(gain, HP, m * n * sizeof(double))
    solve(m, n, L, gain)
    for k in range(m):
        carefully |= _is_overwhelming(R[k * m + k] * L[k * m + k] * L[k * m + k])
        for i in range(n):
            x[i] += gain[k * n + i] * residual[k]
    _shrink(n, m, P, H, R, HP, gain, carefully)
    fit.used = True
    return fit


cdef inline double update_covariance(int n, double* P, const double* H, double noise, double* gain) noexcept nogil:
    """The covariance's share of a scalar update, for states that share one P: the caller adds gain * residual to each.

    Returns the residual's variance. If that is not positive and finite, the gain is zero and P stays.
    """
    cdef double HP[MAX_STATE]
    cdef double variance
    cdef int i
    multiply(1, n, n, H, P, HP)
    add_congruence(1, n, H, HP, &noise, &variance)
    if not 0 < variance < INFINITY:
        memset(gain, 0, n * sizeof(double))
        return variance
    for i in range(n):
        gain[i] = HP[i] / variance
    _shrink(n, 1, P, H, &noise, HP, gain, _is_overwhelming(noise / variance))
    return variance


cdef inline void _shrink(int n, int m, double* P, const double* H, const double* R, const double* HP,
                         const double* gain, bint carefully) noexcept nogil:
    """P = (I - K H) P, or `carefully` Joseph's form, which stays definite when the first cancels most of its digits.

    With A = (I - K H) P, Joseph's form is A - K (H A' - R K'), which takes n²m operations instead of n³.
    """
    cdef double excess[MAX_MEASUREMENT * MAX_STATE]
    cdef double RK[MAX_MEASUREMENT * MAX_STATE]
    cdef bint negative = False
    cdef int i, j, k
    _subtract_product(n, m, HP, gain, P)  # now A'
    if carefully:
        multiply(m, n, n, H, P, excess)
        multiply(m, m, n, R, gain, RK)
        for k in range(m * n):
            excess[k] -= RK[k]
        _subtract_product(n, m, gain, excess, P)
    for i in range(n):
        negative |= P[i * n + i] < 0
        for j in range(i):
            P[i * n + j] = P[j * n + i] = 0.5 * (P[i * n + j] + P[j * n + i])
    if negative:
        repair(n, P)


cdef inline bint _is_overwhelming(double noise_share) noexcept nogil:
    """Whether a measurement whose noise is this share of its residual's variance cancels four digits of P."""
    return noise_share < 1e-4


cdef inline void _subtract_product(int n, int m, const double* A, const double* B, double* P) noexcept nogil:
    """P -= A' B, for A and B of shape (m, n)."""
    cdef int i, j, k
    cdef double total
    for i in range(n):
        for j in range(n):
            total = P[i * n + j]
            for k in range(m):
                total -= A[k * n + i] * B[k * n + j]
            P[i * n + j] = total
