"""What a vehicle's GPS and compass biases add to the doubt in its targets, however long they have been seen."""

from noctule.edge.estimation._space cimport add_outer, cross, subtract
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, length


def with_biases(table, forecasts, sensor_m, local_axes, double position_variance, angle_variances):
    """New covariances for the table and for the forecasts. The angles are about the columns of `local_axes`."""
    states, sensor_m, local_axes = as_doubles(table.states), as_doubles(sensor_m), as_doubles(local_axes)
    cdef const double* axes = doubles(local_axes, 3, 3)
    own, ahead = as_doubles(table.covariances).copy(), as_doubles(forecasts.covariances).copy()
    cdef Py_ssize_t row, step, count = len(states), steps = length(ahead, 1)
    cdef const double* positions = doubles(states, count, 6)
    cdef const double* sensor = doubles(sensor_m, 3)
    cdef double* covariances = <double*> doubles(own, count, 6, 6)
    cdef double* regions = <double*> doubles(ahead, count, steps, 3, 3)
    cdef double[3] variances = angle_variances
    cdef double bias[9]
    cdef int i
    for row in range(count):
        _bias_at(positions + 6 * row, sensor, axes, position_variance, variances, bias)
        for i in range(9):
            covariances[36 * row + 6 * (i // 3) + i % 3] += bias[i]
            for step in range(steps):
                regions[9 * (steps * row + step) + i] += bias[i]
    return own, ahead


cdef void _bias_at(const double* position, const double* sensor, const double* axes, double position_variance,
                   const double* angle_variances, double* covariance) noexcept nogil:
    cdef double arm[3]
    cdef double axis[3]
    cdef double swing[3]
    cdef int i
    subtract(position, sensor, arm)
    for i in range(9):
        covariance[i] = position_variance if i % 4 == 0 else 0
    for i in range(3):
        axis = [axes[i], axes[3 + i], axes[6 + i]]
        cross(axis, arm, swing)
        add_outer(covariance, swing, angle_variances[i])
