"""The motion models. After position and velocity their states hold:

    CV              nothing
    CA, SINGER, CS  the acceleration on each axis
    CT              the turn rate about the vertical
    CTA             the turn rate, its rate of change, and a horizontal acceleration that turns with the target

`noise_scale` scales the process noise of linear motion, and leaves that of turning alone.
"""

from libc.math cimport INFINITY, M_PI, cos, fabs, sin, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _axis, _ekf

KINDS = {"cv": CV, "ca": CA, "singer": SINGER, "cs": CS, "ct": CT, "cta": CTA}

cdef double SMALL_ANGLE = 1e-4
cdef double CONSTRAINT_REPEATS = 40  # the constraint's error is much the same for about so many steps
cdef double MAX_TURN_VARIANCE = 0.1  # rad² a step
cdef double CS_LIMIT_SIGMAS = 3  # the largest acceleration of the "current statistical" model
cdef double CS_MIN_HEADROOM = 0.1


cdef struct Vector:
    double x, y


cdef Model make_model(settings, int axes) except *:
    cdef Model model
    model.kind = KINDS[settings.kind]
    model.axes = axes
    model.size = 2 * axes + (0 if model.kind == CV else 1 if model.kind == CT else 4 if model.kind == CTA else axes)
    model.velocity_density = settings.velocity_walk_mps**2
    model.acceleration_density = settings.acceleration_walk_mps2**2
    model.turn_density = settings.turn_walk_radps**2
    model.turn_acceleration_density = settings.turn_acceleration_walk_radps2**2
    model.vertical_share = settings.vertical_ratio**2
    model.memory_s = settings.memory_s
    model.acceleration_variance = settings.acceleration_mps2**2
    model.turn_variance = settings.turn_radps**2
    model.turn_acceleration_variance = settings.turn_acceleration_radps2**2
    return model


cdef int shared_size(const Model* first, const Model* second) noexcept nogil:
    """How many leading entries mean the same in two models' states."""
    return min(first.size, second.size) if _turns(first) == _turns(second) else 2 * first.axes


cdef void extend(const Model* model, const Estimate* motion, double noise_scale, Estimate* estimate) noexcept nogil:
    """Starts a model's estimate from position and velocity alone."""
    cdef int i, n = model.size, known = 2 * model.axes
    memset(estimate, 0, sizeof(Estimate))
    for i in range(known):
        estimate.x[i] = motion.x[i]
        memcpy(&estimate.P[i * n], &motion.P[i * known], known * sizeof(double))
    for i in range(known, n):
        estimate.P[i * n + i] = noise_scale * model.acceleration_variance
    if _turns(model):
        estimate.P[known * (n + 1)] = model.turn_variance
    if model.kind == CTA:
        estimate.P[(known + 1) * (n + 1)] = model.turn_acceleration_variance


cdef void advance(const Model* model, Estimate* estimate, double dt, double noise_scale, double* F) noexcept nogil:
    """The prediction. Leaves its Jacobian in F, for the smoother."""
    cdef double Q[MAX_SIZE * MAX_SIZE]
    cdef int axis, n = model.size
    memset(F, 0, n * n * sizeof(double))
    memset(Q, 0, n * n * sizeof(double))
    for axis in range(model.axes):
        _advance_axis(model, estimate.x, axis, dt, noise_scale * (model.vertical_share if axis == 2 else 1), F, Q)
    if _turns(model):
        _turn(model, estimate.x, dt, noise_scale, F, Q)
    if model.kind == CTA:
        _add_second_order(model, estimate.P, dt, Q)
    if n == 6:  # the commonest sizes as constants, so that the compiler unrolls their loops
        _ekf.propagate(6, estimate.P, F, Q)
    elif n == 9:
        _ekf.propagate(9, estimate.P, F, Q)
    elif n == 4:
        _ekf.propagate(4, estimate.P, F, Q)
    else:
        _ekf.propagate(n, estimate.P, F, Q)


cdef void inflate(const Model* model, Estimate* estimate, double factor) noexcept nogil:
    """Scales the covariance of linear motion. That of turning may only grow, and no further than at the start."""
    cdef double scales[MAX_SIZE]
    cdef int i, j, n = model.size, w = 2 * model.axes
    for i in range(n):
        scales[i] = sqrt(factor)
    if _turns(model):
        scales[w] = sqrt(max(min(factor, model.turn_variance / estimate.P[w * (n + 1)]), 1.0))
    if model.kind == CTA:
        scales[w + 1] = sqrt(max(min(factor, model.turn_acceleration_variance / estimate.P[(w + 1) * (n + 1)]), 1.0))
    for i in range(n):
        for j in range(n):
            estimate.P[i * n + j] *= scales[i] * scales[j]


cdef void constrain(const Model* model, Estimate* estimate) noexcept nogil:
    """Tells CTA that its acceleration lies along its velocity, by measuring their cross product as zero.

    A vector held so, unlike a signed magnitude, stays regular while the heading is unknown or the speed passes zero.
    """
    if model.kind != CTA:
        return
    cdef int n = model.size, v = model.axes, a = n - 2
    cdef double* x = estimate.x
    cdef double* P = estimate.P
    cdef double H[MAX_SIZE]
    cdef double residual = x[v + 1] * x[a] - x[v] * x[a + 1]
    # The variance of the product of the errors, which the linearisation leaves out.
    cdef double noise = CONSTRAINT_REPEATS * _horizontal_variance(P, n, v) * _horizontal_variance(P, n, a)
    memset(H, 0, sizeof(H))
    H[v], H[v + 1], H[a], H[a + 1] = x[a + 1], -x[a], -x[v + 1], x[v]
    _ekf.update(n, 1, x, P, &residual, H, &noise, INFINITY)


cdef inline bint _turns(const Model* model) noexcept nogil:
    return model.kind == CT or model.kind == CTA


cdef inline void _advance_axis(const Model* model, double* x, int axis, double dt, double scale, double* F,
                               double* Q) noexcept nogil:
    """Fills one axis of F and Q, and moves the state on it unless `_turn` will."""
    cdef double f[9]
    cdef double q[9]
    cdef int axes = model.axes
    cdef double* along = x + axis
    _axis.constant_velocity(dt, scale * model.velocity_density, f, q)
    _spread(model, axis, 2, f, q, F, Q)
    if model.kind == CV or _turns(model):
        if model.kind == CV or axis == 2:
            along[0] += dt * along[axes]
        return
    if model.kind == CA:
        _axis.constant_acceleration(dt, scale * model.acceleration_density, f, q)
    elif model.kind == SINGER:
        _axis.singer(dt, model.memory_s, scale * model.acceleration_variance, f, q)
    else:
        _axis.singer(dt, model.memory_s, _current_variance(scale * model.acceleration_variance, along[2 * axes]), f, q)
    _spread(model, axis, 3, f, q, F, Q)
    if model.kind == CS:  # the acceleration fades towards its present estimate, so its mean stays
        _axis.constant_acceleration(dt, 0, f, q)
    along[0] += f[1] * along[axes] + f[2] * along[2 * axes]
    along[axes] += f[5] * along[2 * axes]
    along[2 * axes] *= f[8]


cdef inline double _current_variance(double variance, double acceleration) noexcept nogil:
    """Zhou and Kumar (1984): a Rayleigh density between the present acceleration and the largest."""
    cdef double limit = CS_LIMIT_SIGMAS * sqrt(variance)
    cdef double headroom = max(limit - fabs(acceleration), CS_MIN_HEADROOM * limit)
    return (4 - M_PI) / M_PI * headroom * headroom


cdef inline void _spread(const Model* model, int axis, int order, const double* f, const double* q, double* F,
                         double* Q) noexcept nogil:
    cdef int i, j, place
    for i in range(order):
        for j in range(order):
            place = (i * model.axes + axis) * model.size + j * model.axes + axis
            F[place] = f[i * order + j]
            Q[place] += q[i * order + j]


cdef void _turn(const Model* model, double* x, double dt, double noise_scale, double* F, double* Q) noexcept nogil:
    """Horizontal motion along the heading of the step's middle: CT on its exact chord, CTA by the midpoint rule."""
    cdef int n = model.size, v = model.axes, w = 2 * model.axes, a = w + 2
    cdef bint speeds_up = model.kind == CTA
    cdef double change = x[w + 1] if speeds_up else 0
    cdef Vector acceleration = Vector(x[a], x[a + 1]) if speeds_up else Vector(0, 0)
    cdef double half = x[w] * dt / 2 + change * dt * dt / 8, whole = x[w] * dt + change * dt * dt / 2
    cdef Vector to_middle = Vector(cos(half), sin(half)), to_end = Vector(cos(whole), sin(whole))
    cdef double chord = 1, chord_slope = 0
    if not speeds_up and fabs(half) > SMALL_ANGLE:
        chord = to_middle.y / half
        chord_slope = (to_middle.x - chord) / half
    cdef Vector arc = _rotate(to_middle, (x[v] + acceleration.x * dt / 2) * dt,
                              (x[v + 1] + acceleration.y * dt / 2) * dt)
    cdef Vector velocity = _rotate(to_end, x[v] + acceleration.x * dt, x[v + 1] + acceleration.y * dt)

    _put_rotation(F, n, 0, v, to_middle, chord * dt)
    _put_rotation(F, n, v, v, to_end, 1)
    _put_column(F, n, 0, w, arc, chord_slope * dt / 2, chord * dt / 2)
    _put_column(F, n, v, w, velocity, 0, dt)
    F[w * n + w] = 1
    x[0], x[1] = x[0] + chord * arc.x, x[1] + chord * arc.y
    x[v], x[v + 1] = velocity.x, velocity.y
    if speeds_up:
        acceleration = _rotate(to_end, acceleration.x, acceleration.y)
        _put_rotation(F, n, 0, a, to_middle, dt * dt / 2)
        _put_rotation(F, n, v, a, to_end, dt)
        _put_rotation(F, n, a, a, to_end, 1)
        _put_column(F, n, a, w, acceleration, 0, dt)
        _put_column(F, n, 0, w + 1, arc, 0, dt * dt / 8)
        _put_column(F, n, v, w + 1, velocity, 0, dt * dt / 2)
        _put_column(F, n, a, w + 1, acceleration, 0, dt * dt / 2)
        F[w * n + w + 1], F[(w + 1) * (n + 1)] = dt, 1
        x[w], x[a], x[a + 1] = x[w] + change * dt, acceleration.x, acceleration.y
        _add_process_noise(F, Q, n, w + 1, model.turn_acceleration_density * dt)
        _add_process_noise(F, Q, n, a, noise_scale * model.acceleration_density * dt)
        _add_process_noise(F, Q, n, a + 1, noise_scale * model.acceleration_density * dt)
    _add_process_noise(F, Q, n, w, model.turn_density * dt)


cdef inline void _add_second_order(const Model* model, const double* P, double dt, double* Q) noexcept nogil:
    """An uncertain vector turned by an uncertain angle errs by their product, which the Jacobian leaves out.

    With this noise, which fades as the filter settles, a model without any other stays consistent.
    """
    cdef int axis, n = model.size, v = model.axes, a = n - 2
    cdef double angle_variance = min(P[2 * v * (n + 1)] * dt * dt, MAX_TURN_VARIANCE)
    for axis in range(2):
        Q[(v + axis) * (n + 1)] += angle_variance * _horizontal_variance(P, n, v)
        Q[(a + axis) * (n + 1)] += 2 * angle_variance * _horizontal_variance(P, n, a)


cdef inline double _horizontal_variance(const double* P, int n, int first) noexcept nogil:
    return P[first * (n + 1)] + P[(first + 1) * (n + 1)]


cdef inline Vector _rotate(Vector by, double x, double y) noexcept nogil:
    return Vector(by.x * x - by.y * y, by.y * x + by.x * y)


cdef inline void _put_rotation(double* F, int n, int row, int column, Vector by, double scale) noexcept nogil:
    F[row * n + column] = F[(row + 1) * n + column + 1] = scale * by.x
    F[row * n + column + 1], F[(row + 1) * n + column] = -scale * by.y, scale * by.y


cdef inline void _put_column(double* F, int n, int row, int column, Vector vector, double stretch,
                             double turn) noexcept nogil:
    """The derivative of a vector that stretches and turns at the given rates."""
    F[row * n + column] = stretch * vector.x - turn * vector.y
    F[(row + 1) * n + column] = stretch * vector.y + turn * vector.x


cdef inline void _add_process_noise(const double* F, double* Q, int n, int entry, double variance) noexcept nogil:
    """A random walk of one entry, by the trapezoid rule: half before the step and half after."""
    cdef int i, j
    if variance > 0:
        for i in range(n):
            for j in range(n):
                Q[i * n + j] += variance / 2 * F[i * n + entry] * F[j * n + entry]
        Q[entry * (n + 1)] += variance / 2
