"""Radar ego-velocity: the sensor's velocity in its own axes, from the Doppler of whatever stands still.

A still point's Doppler is minus that velocity along the line of sight. Each point is either such ground or an outlier,
and the fit is expectation-maximisation under a Gaussian prior, with a kernel that narrows from pass to pass.
"""

from libc.math cimport INFINITY, M_PI, fabs, log, rint, sqrt
from libc.string cimport memcpy

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._space cimport add_outer, dot, subtract

cdef enum:
    MAX_RAYS = 32
    MAX_VISITS = 128  # points of a frame that are looked at


cdef struct Radar:
    double azimuth_noise_rad, elevation_noise_rad, doppler_variance
    double doppler_span_mps  # after which Doppler repeats; infinite if it does not
    double beam_variance  # of the elevation, where that is not measured


cdef struct Ray:
    double direction[3]
    double azimuth_error[3]  # what one sigma of each angle does to the direction
    double elevation_error[3]
    double doppler, variance  # the variance is that which does not come from those two


cdef struct Scan:
    Ray rays[MAX_RAYS]
    int count
    bint has_elevation, has_doppler
    double doppler_span_mps


cdef struct Velocity:
    double mean[3]
    double covariance[9]


cdef struct GroundFit:
    Velocity velocity
    double log_odds  # that there is ground with this prior, against none
    double surprise2  # squared Mahalanobis distance from the prior
    double ground_share


cdef inline void select_rays(Scan* scan, const Radar* radar, const double* rows, Py_ssize_t count,
                             const double* velocity, double phase) noexcept nogil:
    """Keeps points that lie well apart, so that a target has about one vote however many points it gives.

    They are visited in golden-ratio steps from `phase`, as radars sort their points by range or by Doppler.
    """
    cdef double MIN_RANGE_M = 0.5, MAX_VALUE = 1e8  # nearer points are the vehicle itself
    cdef double MIN_SPACING_M = 1.0, SPACING_PER_RANGE = 0.12, GOLDEN = 0.6180339887498949
    cdef float x[MAX_RAYS]
    cdef float y[MAX_RAYS]
    cdef float z[MAX_RAYS]
    cdef float px, py, pz, spacing2
    cdef const double* row
    cdef double range2
    cdef int i, near, kept = 0
    cdef const double* chosen[MAX_RAYS]
    cdef Py_ssize_t visit, index = <Py_ssize_t> (phase * count), stride = _coprime(<Py_ssize_t> (GOLDEN * count), count)
    scan.has_elevation, scan.has_doppler, scan.doppler_span_mps = False, False, radar.doppler_span_mps
    for visit in range(min(count, MAX_VISITS)):
        index += stride - (count if index + stride >= count else 0)
        row = rows + 5 * index
        range2 = dot(row, row)
        if not (MIN_RANGE_M**2 < range2 < MAX_VALUE**2 and fabs(row[3]) < MAX_VALUE):
            continue
        px, py, pz, spacing2, near = row[0], row[1], row[2], max(MIN_SPACING_M**2, SPACING_PER_RANGE**2 * range2), 0
        for i in range(kept):
            near += (x[i] - px) * (x[i] - px) + (y[i] - py) * (y[i] - py) + (z[i] - pz) * (z[i] - pz) < spacing2
        if not near:
            x[kept], y[kept], z[kept], chosen[kept] = px, py, pz, row
            scan.has_elevation |= row[2] != 0
            scan.has_doppler |= row[3] != 0
            kept += 1
            if kept == MAX_RAYS:
                break
    scan.count = kept
    for i in range(kept):
        _set_ray(&scan.rays[i], radar, chosen[i], scan.has_elevation, velocity)


cdef inline Py_ssize_t _coprime(Py_ssize_t least, Py_ssize_t count) noexcept nogil:
    """The first number from `least` on that shares no factor with `count`."""
    cdef Py_ssize_t a, b
    while True:
        a, b = count, least
        while b:
            a, b = b, a % b
        if a == 1:
            return least
        least += 1


cdef inline void _set_ray(Ray* ray, const Radar* radar, const double* row, bint has_elevation,
                          const double* velocity) noexcept nogil:
    cdef double inverse = 1 / sqrt(dot(row, row))
    cdef double x = row[0] * inverse, y = row[1] * inverse, z = row[2] * inverse, level2 = x * x + y * y + 1e-12
    cdef double tilt = radar.elevation_noise_rad / sqrt(level2) if has_elevation else 0
    ray.direction = [x, y, z]
    ray.azimuth_error = [y * radar.azimuth_noise_rad, -x * radar.azimuth_noise_rad, 0]
    ray.elevation_error = [-x * z * tilt, -y * z * tilt, level2 * tilt]
    ray.doppler = row[3]
    ray.variance = radar.doppler_variance + (0 if has_elevation else radar.beam_variance * velocity[2] ** 2)


cdef inline double residual(const Scan* scan, const Ray* ray, const double* velocity) noexcept nogil:
    """The ray's Doppler over the ground, as its alias nearest zero."""
    cdef double doppler = ray.doppler + dot(ray.direction, velocity), span = scan.doppler_span_mps
    return doppler - span * rint(doppler / span) if 2 * fabs(doppler) > span else doppler


cdef inline double _prior_odds() noexcept nogil:
    """Of a ray's being ground, where there is some."""
    return 0.3 / 0.7


cdef inline double _ground_odds(const Scan* scan, double residual, double precision) noexcept nogil:
    """Of ground against outlier, for one ray.

    Ground follows Student's t with seven degrees of freedom. Outliers spread evenly over twenty of its sigmas, or over
    all Dopplers if those are fewer: slow targets are common, so even a perfect match says little.
    """
    cdef double PEAK_DENSITY = 0.385, OUTLIER_SIGMAS = 20
    cdef double sigmas2 = scan.doppler_span_mps**2 * precision, tail = 1 + residual * residual * precision * (1.0 / 7)
    tail *= tail
    cdef double outlier_sigmas = sqrt(sigmas2) if sigmas2 < OUTLIER_SIGMAS**2 else OUTLIER_SIGMAS
    return _prior_odds() * PEAK_DENSITY * outlier_sigmas / (tail * tail)


cdef inline bint is_ground(double odds) noexcept nogil:
    return odds > 0.2  # within about 2.7 sigmas


cdef inline double log_odds_of(double product, int count) noexcept nogil:
    """That some of `count` rays are ground, against none, from the product of one plus each ray's odds."""
    return log(product) - count * log(1 + _prior_odds())


cdef inline void fit_ground(const Scan* scan, const Velocity* prior, const double* start, double slack_variance,
                            GroundFit* fit) noexcept nogil:
    """The most probable velocity near `start`, which may be off by the root of `slack_variance`."""
    cdef double SETTLED_VARIANCE = 0.01
    cdef double prior_factor[9]
    cdef double prior_information[9]
    cdef double information[9]
    cdef double factor[9]
    cdef double step[3]
    cdef double offset[3]
    cdef double odds[MAX_RAYS]  # of each ray's being ground
    cdef double* velocity = fit.velocity.mean
    cdef double product = 1
    cdef int i
    fit.log_odds, fit.surprise2, fit.ground_share = -INFINITY, 0, 0
    if not _ekf.factorise(3, prior.covariance, prior_factor):
        return
    _ekf.set_identity(3, prior_information)
    _ekf.solve(3, 3, prior_factor, prior_information)
    memcpy(velocity, start, sizeof(step))
    while True:
        subtract(prior.mean, velocity, offset)
        _ekf.multiply(3, 3, 1, prior_information, offset, step)
        memcpy(information, prior_information, sizeof(information))
        _weigh_rays(scan, velocity, slack_variance, odds, information, step)
        if not _ekf.factorise(3, information, factor):
            return
        if slack_variance == 0:
            fit.surprise2 = _ekf.mahalanobis2(3, prior_factor, offset)
            fit.log_odds = 0.5 * (_ekf.mahalanobis2(3, factor, step) - fit.surprise2)
        _ekf.solve(3, 1, factor, step)
        for i in range(3):
            velocity[i] += step[i]
        if slack_variance == 0:
            break
        slack_variance = slack_variance / 4 if slack_variance > SETTLED_VARIANCE else 0
    _ekf.set_identity(3, fit.velocity.covariance)
    _ekf.solve(3, 3, factor, fit.velocity.covariance)
    for i in range(scan.count):
        product *= 1 + odds[i]
        fit.ground_share += is_ground(odds[i]) / <double> scan.count
    # Laplace's approximation: a wide prior pays for its freedom.
    fit.log_odds += log_odds_of(product, scan.count) + _ekf.log_peak(3, prior_factor) + _ekf.log_peak(3, factor)
    fit.log_odds += 3 * log(2 * M_PI)


cdef inline void _weigh_rays(const Scan* scan, const double* velocity, double slack_variance, double* odds,
                             double* information, double* gradient) noexcept nogil:
    """Adds each ray to the normal equations, by its probability of being ground."""
    cdef const Ray* ray
    cdef double direction[3]
    cdef double miss, sideways, upward, precision, weight
    cdef int i, k
    for i in range(scan.count):
        ray = &scan.rays[i]
        miss = residual(scan, ray, velocity)
        sideways, upward = dot(ray.azimuth_error, velocity), dot(ray.elevation_error, velocity)
        precision = 1 / (ray.variance + sideways * sideways + upward * upward + slack_variance)
        odds[i] = _ground_odds(scan, miss, precision)
        weight = precision * odds[i] / (1 + odds[i])
        for k in range(3):
            # The likeliest true direction. The measured one would bias the fit, as noise in a regressor does.
            direction[k] = ray.direction[k] - miss * precision * (
                sideways * ray.azimuth_error[k] + upward * ray.elevation_error[k]
            )
            gradient[k] -= weight * miss * direction[k]
        add_outer(information, ray.direction, weight)
