"""The slow errors of a reported pose, as the state of a Kalman filter that measures the radar's ego-velocity."""

from libc.math cimport cos, sin
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._space cimport cross, dot, subtract, variance_along
from noctule.edge.pose._ego_velocity cimport GroundFit, Velocity
from noctule.edge.pose.rotations cimport set_turn

cdef enum:
    # The state, as what must be added to the pose
    HEADING = 0  # anticlockwise about the world's vertical
    IRON = 1  # in the sensor's axes; its eastward part adds to the heading, as that of a magnet on board does
    MOUNT = 4  # a rotation vector in the sensor's axes
    VELOCITY = 7  # in the world's
    STATES = 10


cdef struct Fault:
    double log_odds  # against none, in any one frame
    double heading_rad, mount_rad, velocity_mps  # sigmas


cdef struct Errors:
    double x[STATES]
    double P[STATES * STATES]


cdef struct Reported:
    const double* rotation
    const double* velocity
    double heading_row[STATES]  # the heading's whole error is this times the state
    double jitter[9]  # covariance of the velocity in the sensor's axes, from the pose's own


cdef struct Hypothesis:
    Errors errors
    Velocity prior  # in the sensor's axes
    double HP[3 * STATES]
    GroundFit fit


cdef inline void read_pose(Reported* reported, const double* rotation, const double* velocity,
                           const double* covariance) noexcept nogil:
    cdef double LEAST_JITTER_MPS = 0.02  # even if a pose claims none
    cdef double jacobian[3 * 9]
    cdef double axis[3]
    cdef int i
    reported.rotation, reported.velocity = rotation, velocity
    memset(reported.heading_row, 0, sizeof(reported.heading_row))
    reported.heading_row[HEADING] = 1
    memcpy(&reported.heading_row[IRON], rotation, sizeof(axis))
    memset(jacobian, 0, sizeof(jacobian))
    for i in range(3):
        axis = [rotation[i], rotation[3 + i], rotation[6 + i]]
        cross(axis, velocity, &jacobian[9 * i + 3])
        memcpy(&jacobian[9 * i + 6], axis, sizeof(axis))
    _ekf.transform(3, 9, jacobian, covariance, NULL, reported.jitter)
    for i in range(3):
        reported.jitter[4 * i] += LEAST_JITTER_MPS**2


cdef inline double heading_of(const double* x, const Reported* reported) noexcept nogil:
    return x[HEADING] + dot(x + IRON, &reported.heading_row[IRON])


cdef inline double heading_variance_of(const Errors* errors, const Reported* reported) noexcept nogil:
    cdef const double* east = &reported.heading_row[IRON]
    return errors.P[0] + 2 * dot(&errors.P[IRON], east) + variance_along(&errors.P[STATES * IRON + IRON], STATES, east)


cdef inline void widen(Errors* errors, const Reported* reported, Fault fault) noexcept nogil:
    """A mount's yaw acts as the compass's error does, so it is left to that."""
    cdef double IRON_SHARE = 0.3  # of the variance of a compass's error
    cdef const double* up = reported.rotation + 6
    cdef int i, j
    errors.P[0] += (1 - IRON_SHARE) * fault.heading_rad**2
    for i in range(3):
        errors.P[(STATES + 1) * (IRON + i)] += IRON_SHARE * fault.heading_rad**2
        errors.P[(STATES + 1) * (VELOCITY + i)] += fault.velocity_mps**2
        for j in range(3):
            errors.P[STATES * (MOUNT + i) + MOUNT + j] += fault.mount_rad**2 * ((i == j) - up[i] * up[j])


cdef inline void turn_attitude(const double* rotation, double heading_rad, const double* mount_rad,
                               double* turned) noexcept nogil:
    cdef double mount[9]
    cdef double c = cos(heading_rad), s = sin(heading_rad)
    cdef int i
    set_turn(mount_rad, mount)
    _ekf.multiply(3, 3, 3, rotation, mount, turned)
    for i in range(3):
        turned[i], turned[3 + i] = c * turned[i] - s * turned[3 + i], s * turned[i] + c * turned[3 + i]


cdef inline void predict_velocity(Hypothesis* hypothesis, const Reported* reported, const double* about,
                                  double* own) noexcept nogil:
    """The sensor's velocity in its own axes, linearised about the state `about`, at which it is `own`."""
    cdef double rotation[9]
    cdef double H[3 * STATES]
    cdef double world[3]
    cdef double unit[3]
    cdef double* row
    cdef int i, j
    turn_attitude(reported.rotation, heading_of(about, reported), about + MOUNT, rotation)
    for i in range(3):
        world[i] = reported.velocity[i] + about[VELOCITY + i]
    _ekf.multiply(1, 3, 3, world, rotation, own)
    for i in range(3):
        row, unit = &H[STATES * i], [i == 0, i == 1, i == 2]
        for j in range(MOUNT):
            row[j] = (rotation[i] * world[1] - rotation[3 + i] * world[0]) * reported.heading_row[j]
        cross(unit, own, row + MOUNT)
        hypothesis.prior.mean[i] = own[i]
        for j in range(3):
            row[VELOCITY + j] = rotation[3 * j + i]
        for j in range(STATES):
            hypothesis.prior.mean[i] += row[j] * (hypothesis.errors.x[j] - about[j])
    _ekf.multiply(3, STATES, STATES, H, hypothesis.errors.P, hypothesis.HP)
    _ekf.add_congruence(3, STATES, H, hypothesis.HP, reported.jitter, hypothesis.prior.covariance)


cdef inline void update(Hypothesis* hypothesis) noexcept nogil:
    """Carries what the fit learnt of the velocity back to the state, as a smoother's backward step does."""
    cdef double factor[9]
    cdef double transposed[3 * STATES]
    cdef double gain[STATES * 3]
    cdef double change[9]
    cdef double shift[3]
    cdef int i
    _ekf.factorise(3, hypothesis.prior.covariance, factor)
    memcpy(transposed, hypothesis.HP, sizeof(transposed))
    _ekf.solve(3, STATES, factor, transposed)
    subtract(hypothesis.fit.velocity.mean, hypothesis.prior.mean, shift)
    for i in range(3 * STATES):
        gain[i] = transposed[STATES * (i % 3) + i // 3]
    for i in range(STATES):
        hypothesis.errors.x[i] += dot(&gain[3 * i], shift)
    for i in range(9):
        change[i] = hypothesis.fit.velocity.covariance[i] - hypothesis.prior.covariance[i]
    _ekf.transform(STATES, 3, gain, change, hypothesis.errors.P, hypothesis.errors.P)
