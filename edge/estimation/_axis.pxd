"""Linear motion along one axis: the transition F and the process noise Q for a step of `dt` seconds.

Each is the exact solution for continuous white noise of the given density, so two short steps equal one long one.
"""

from libc.math cimport exp


cdef inline void constant_velocity(double dt, double density, double* F, double* Q) noexcept nogil:
    """2 x 2 for position and velocity; `density` of the acceleration in m²/s³."""
    F[0], F[1], F[2], F[3] = 1, dt, 0, 1
    Q[3] = density * dt
    Q[1] = Q[2] = Q[3] * dt / 2
    Q[0] = Q[3] * dt * dt / 3


cdef inline void constant_acceleration(double dt, double density, double* F, double* Q) noexcept nogil:
    """3 x 3 for position, velocity and acceleration; `density` of the jerk in m²/s⁵."""
    F[0], F[1], F[2] = 1, dt, dt * dt / 2
    F[3], F[4], F[5] = 0, 1, dt
    F[6], F[7], F[8] = 0, 0, 1
    Q[8] = density * dt
    Q[5] = Q[7] = Q[8] * dt / 2
    Q[4] = Q[8] * dt * dt / 3
    Q[2] = Q[6] = Q[4] / 2
    Q[1] = Q[3] = Q[8] * dt * dt * dt / 8
    Q[0] = Q[8] * dt * dt * dt * dt / 20


cdef inline void singer(double dt, double memory_s, double variance, double* F, double* Q) noexcept nogil:
    """3 x 3, for an acceleration of the given `variance` that fades over `memory_s` (Singer, 1970)."""
    cdef double u = dt / memory_s, e = exp(-u), m = memory_s
    F[0], F[1], F[2] = 1, dt, m * m * (u - 1 + e)
    F[3], F[4], F[5] = 0, 1, m * (1 - e)
    F[6], F[7], F[8] = 0, 0, e
    if u < 0.02:  # the closed forms below cancel to u⁵, so short steps take their series
        constant_acceleration(dt, 2 * variance / m, F, Q)
        F[2] *= 1 - u / 3 + u * u / 12
        F[5] *= 1 - u / 2 + u * u / 6
        F[8] = e
        Q[0] *= 1 - 5 * u / 9 + 25 * u * u / 126
        Q[1] = Q[3] = Q[1] * (1 - 2 * u / 3 + 5 * u * u / 18)
        Q[2] = Q[6] = Q[2] * (1 - u + 11 * u * u / 20)
        Q[4] *= 1 - 3 * u / 4 + 7 * u * u / 20
        Q[5] = Q[7] = Q[5] * (1 - u + 7 * u * u / 12)
        Q[8] *= 1 - u + 2 * u * u / 3
        return
    Q[0] = variance * m * m * m * m * (1 - e * e + 2 * u + 2 * u * u * u / 3 - 2 * u * u - 4 * u * e)
    Q[1] = Q[3] = variance * m * m * m * (u - 1 + e) * (u - 1 + e)
    Q[2] = Q[6] = variance * m * m * (1 - e * e - 2 * u * e)
    Q[4] = variance * m * m * (4 * e - 3 - e * e + 2 * u)
    Q[5] = Q[7] = variance * m * (1 - e) * (1 - e)
    Q[8] = variance * (1 - e * e)
