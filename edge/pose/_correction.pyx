"""Corrects a moving radar's attitude and velocity by the Doppler of still ground.

The pose predicts the sensor's velocity in its own axes, and the ground measures it. An error-state Kalman filter
shares the difference among the compass, the mount and the reported velocity. If a frame fits badly, a sudden fault in
each of them is tried, and so is a large moving thing in place of the ground. The most probable account is kept.
"""

from noctule.edge.measurements import SensorPose

from libc.math cimport INFINITY, M_PI, NAN, cos, exp, fabs, fmod, isnan, sin, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._soundness cimport is_covariance
from noctule.edge.estimation._space cimport add_block, add_outer, cross, dot, subtract
from noctule.edge.pose._ego_velocity cimport (
    GroundFit, Radar, Scan, Velocity, fit_ground, residual, select_rays,
)
from noctule.edge.pose._pose_errors cimport (
    HEADING, MOUNT, STATES, VELOCITY, Errors, Fault, Hypothesis, Reported, heading_of, heading_variance_of,
    predict_velocity, read_pose, turn_attitude, update, widen,
)
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, new_doubles

cdef int YAW = 5 * 9 + 5  # in a pose's covariance
cdef double DEGREE = M_PI / 180
cdef double MAX_SPEED_MPS = 1e4
cdef double HEADING_WALK_RAD = 0.3 * DEGREE  # in one second
cdef double MAX_ADDED_YAW_RAD = 0.5 * DEGREE  # a tracker takes it as noise, which a steady error is not
cdef double MOUNT_SIGMA_RAD = 1.5 * DEGREE
cdef double ELEVATION_BIAS_RAD = 1.0 * DEGREE  # of the radar's own angles, which no averaging tells from a tilt
cdef double VELOCITY_SIGMA_MPS = 0.1, VELOCITY_MEMORY_S = 5.0
cdef double SLOW_MPS = 1.0  # below it, the velocity's direction says little of the heading
cdef double MEMORY_S = 30.0  # of a fault, and of the last sight of ground
cdef double MOVER_SIGMA_MPS = 5.0, MOVER_CLIMB_SIGMA_MPS = 0.3
cdef double LEAST_MOVER_LOG_ODDS = -10, MOST_MOVER_LOG_ODDS = 4
cdef double STEADY_MPS = 0.6  # what the measured velocity may change by, without a manoeuvre
cdef double MIN_LOG_ODDS = 2.0  # that a frame shows ground: three points far apart, or more among outliers
cdef double GOOD_SHARE = 0.6, GOOD_SURPRISE2 = 9.0  # a fit within both is not questioned
cdef double SEARCH_STEP_RAD = 5 * DEGREE
cdef int MIN_RAYS_FOR_FAULT = 6  # fewer cannot outweigh the odds against one
cdef int SEARCH_STEPS = 12  # to either side
cdef Fault[3] FAULTS = [
    Fault(-4, 15 * DEGREE, 0, 0),
    Fault(-5, 0, 0, 0.6),
    Fault(-7, 30 * DEGREE, 6 * DEGREE, 0.4),
]


cdef class PoseCorrector:
    cdef Radar radar
    cdef Errors errors
    cdef double t, phase
    cdef bint has_elevation
    cdef double ground_s  # when the ground was last seen,
    cdef double ground_mps[3]  # the velocity that it showed,
    cdef double ground_speed_mps  # and the speed reported then
    cdef double velocity_variance  # of the reported velocity's slow error, on each axis
    cdef double pending_variance  # of the heading, if the velocity's error across the course is really that
    cdef double heading_distance2  # the most that the heading's error has lately stood out from its doubt
    cdef double doppler_variance, nominal_variance
    cdef readonly double heading_rad  # the latest correction, clockwise
    cdef readonly double heading_variance  # of the steady error that remains, beyond the pose's own covariance

    def __init__(self, double azimuth_noise_rad, double elevation_noise_rad, double doppler_noise_mps,
                 double beam_rad, double max_doppler_mps=INFINITY, double heading_sigma_rad=2 * DEGREE):
        self.radar = Radar(azimuth_noise_rad, elevation_noise_rad, 0, 2 * max_doppler_mps, beam_rad**2 / 12)
        self.doppler_variance = doppler_noise_mps**2
        self.reset(heading_sigma_rad)

    def reset(self, double heading_sigma_rad):
        """Forgets what was learnt, and expects a compass of this accuracy."""
        memset(&self.errors, 0, sizeof(Errors))
        self.t, self.ground_s, self.phase = NAN, -INFINITY, 0
        self.heading_rad = self.heading_distance2 = self.velocity_variance = self.pending_variance = 0
        self.heading_variance = self.nominal_variance = heading_sigma_rad**2

    def correct(self, double t, points, pose, double doppler_step_mps=0):
        """A better pose for this frame of (N, 5) points. The given one must be finite."""
        points = as_doubles(points)
        held = as_doubles(pose.rotation), as_doubles(pose.velocity_mps), as_doubles(pose.covariance)
        cdef const double* rows = doubles(points, len(points), 5)
        cdef const double* stated = doubles(held[2], 81)
        cdef double* rotation
        cdef double* velocity
        cdef double* covariance
        cdef double predicted[3]
        cdef Reported reported
        cdef Hypothesis best
        cdef Scan scan
        read_pose(&reported, doubles(held[0], 9), doubles(held[1], 3), stated)
        corrected = SensorPose(pose.position_m, new_doubles(&rotation, 3, 3), new_doubles(&velocity, 3),
                               new_doubles(&covariance, 9, 9))
        self._advance(t, &reported)
        best.errors = self.errors
        predict_velocity(&best, &reported, best.errors.x, predicted)
        self.radar.doppler_variance = max(self.doppler_variance, doppler_step_mps**2 / 12)
        self.phase = fmod(self.phase + 0.37, 1)
        select_rays(&scan, &self.radar, rows, len(points), predicted, self.phase)
        if not (scan.has_doppler or doppler_step_mps > 0):  # some firmware writes zero for "unknown"
            scan.count = 0
        fit_ground(&scan, &best.prior, predicted, _spread(&best.prior), &best.fit)
        if best.fit.ground_share < GOOD_SHARE or best.fit.surprise2 > GOOD_SURPRISE2:
            self._question(&best, &scan, &reported)
        if best.fit.log_odds > MIN_LOG_ODDS:
            update(&best)
            self.errors, self.has_elevation = best.errors, scan.has_elevation
            self.ground_s, self.ground_mps = t, best.fit.velocity.mean
            self.ground_speed_mps = _speed(&reported)
        else:
            best.fit.velocity = best.prior
            add_block(best.fit.velocity.covariance, reported.jitter, 3, -1)
        memcpy(covariance, stated, 81 * sizeof(double))
        self._set_rotation(&reported, rotation, covariance)
        if _set_velocity(&best.fit.velocity, rotation, velocity, covariance) and self.heading_variance >= 0:
            return corrected
        self.reset(sqrt(self.nominal_variance))  # only an absurd pose leads here
        return pose

    cdef void _advance(self, double t, const Reported* reported) noexcept:
        cdef double* P = self.errors.P
        cdef const double* velocity = reported.velocity
        cdef const double* error = &self.errors.x[VELOCITY]
        cdef double dt = fabs(t - self.t), kept = exp(-dt / VELOCITY_MEMORY_S), faded = exp(-dt / MEMORY_S)
        cdef double variance
        cdef int i, j
        self.t = t
        if isnan(dt):
            widen(&self.errors, reported, Fault(0, sqrt(self.nominal_variance), MOUNT_SIGMA_RAD, VELOCITY_SIGMA_MPS))
            return
        self.heading_distance2 *= faded
        # Unobserved, the heading becomes as doubtful as the compass was at first, and no more.
        variance = heading_variance_of(&self.errors, reported)
        P[0] += max(min(HEADING_WALK_RAD**2 * dt, self.nominal_variance - variance), 0)
        # The process noise adapts. The velocity's error along the course shows how good that velocity is, and an error
        # across the course that is much larger must be the heading's.
        cdef double speed2 = velocity[0] ** 2 + velocity[1] ** 2 + 1e-12
        cdef double across2 = (velocity[0] * error[1] - velocity[1] * error[0]) ** 2 / speed2
        cdef double moving = speed2 / (speed2 + SLOW_MPS**2)
        cdef double along2 = error[0] ** 2 + error[1] ** 2 - across2 * (1 - (1 - moving) ** 2)
        self.velocity_variance = max(VELOCITY_SIGMA_MPS**2, faded * self.velocity_variance, along2 / 2)
        cdef double stated = (reported.jitter[0] + reported.jitter[4] + reported.jitter[8]) / 3
        cdef double implied_rad2 = moving**2 * across2 / speed2
        P[0] += implied_rad2 * _shrinkage(across2 / self.velocity_variance) * min(dt, 1.0)
        self.pending_variance = implied_rad2 * min(2 * VELOCITY_SIGMA_MPS**2 / stated, 1.0)
        for i in range(VELOCITY, STATES):
            self.errors.x[i] *= kept
            for j in range(STATES):
                P[STATES * i + j] *= kept
                P[STATES * j + i] *= kept
            variance = self.velocity_variance if i < VELOCITY + 2 else VELOCITY_SIGMA_MPS**2
            P[STATES * i + i] += (1 - kept**2) * variance

    cdef void _question(self, Hypothesis* best, const Scan* scan, const Reported* reported) noexcept:
        """Puts a fault in the place of a poor fit, or discards the fit if the points are those of one moving thing."""
        if scan.count < MIN_RAYS_FOR_FAULT:
            return
        cdef Hypothesis faultless = best[0]
        cdef Velocity prior = faultless.prior
        cdef GroundFit mover
        cdef int i
        _try_faults(best, &faultless, scan, reported)
        if best.fit.log_odds <= MIN_LOG_ODDS:
            return
        for i in range(3):
            add_outer(prior.covariance, reported.rotation + 3 * i,
                      (MOVER_SIGMA_MPS if i < 2 else MOVER_CLIMB_SIGMA_MPS) ** 2)
        fit_ground(scan, &prior, best.fit.velocity.mean, 1, &mover)
        # A fault makes the pose jump, and a moving thing the measured velocity. But what stays for long is the ground.
        cdef double jump2 = max(_distance2(mover.velocity.mean, self.ground_mps),
                                _distance2(best.fit.velocity.mean, self.ground_mps))
        cdef double expected2 = STEADY_MPS**2 + 4 * (_speed(reported) - self.ground_speed_mps) ** 2
        cdef double suspicion = 1 - exp(-jump2 / expected2)
        suspicion *= exp(-fabs(self.t - self.ground_s) / MEMORY_S)
        mover.log_odds += LEAST_MOVER_LOG_ODDS + suspicion * (MOST_MOVER_LOG_ODDS - LEAST_MOVER_LOG_ODDS)
        if mover.log_odds > best.fit.log_odds:
            best[0] = faultless
            best.fit.log_odds = -INFINITY

    cdef void _set_rotation(self, const Reported* reported, double* rotation, double* covariance) noexcept:
        """Applies each angle only so far as it stands out from its own error, so that a good pose is left alone."""
        cdef const double* x = self.errors.x
        cdef double heading_rad = heading_of(x, reported), variance = heading_variance_of(&self.errors, reported)
        if heading_rad**2 > self.heading_distance2 * variance and variance > 0:
            self.heading_distance2 = heading_rad**2 / variance
        cdef double heading_share = _shrinkage(self.heading_distance2), mount_share = 0
        cdef double added_variance = heading_share * min(variance, MAX_ADDED_YAW_RAD**2)
        cdef double mount[9]
        cdef double factor[9]
        cdef double mount_rad[3]
        cdef int i
        memset(mount, 0, sizeof(mount))
        add_block(mount, &self.errors.P[STATES * MOUNT + MOUNT], STATES, 1)
        for i in range(3):
            mount[4 * i] += ELEVATION_BIAS_RAD**2
        # Without elevations, the state of the mount only tells where in the beam the ground lies.
        if self.has_elevation and _ekf.factorise(3, mount, factor):
            mount_share = _shrinkage(_ekf.mahalanobis2(3, factor, x + MOUNT))
        for i in range(3):
            mount_rad[i] = mount_share * x[MOUNT + i]
        turn_attitude(reported.rotation, heading_share * heading_rad, mount_rad, rotation)
        covariance[YAW] += added_variance
        self.heading_rad = -heading_share * heading_rad
        self.heading_variance = variance - added_variance + ((1 - heading_share) * heading_rad) ** 2
        self.heading_variance += self.pending_variance


cdef inline double _shrinkage(double distance2) noexcept nogil:
    """The share to keep of an estimate at this squared Mahalanobis distance from zero: none near it, all far away."""
    cdef double THRESHOLD2 = 1.5**2
    return 1 - (THRESHOLD2 / distance2) ** 2 if distance2 > THRESHOLD2 else 0


cdef inline double _distance2(const double* a, const double* b) noexcept nogil:
    cdef double gap[3]
    subtract(a, b, gap)
    return dot(gap, gap)


cdef inline double _speed(const Reported* reported) noexcept nogil:
    return sqrt(dot(reported.velocity, reported.velocity))


cdef inline double _spread(const Velocity* velocity) noexcept nogil:
    """About the variance along a ray."""
    return (velocity.covariance[0] + velocity.covariance[4] + velocity.covariance[8]) / 3


cdef void _try_faults(Hypothesis* best, const Hypothesis* faultless, const Scan* scan,
                      const Reported* reported) noexcept nogil:
    """Replaces the hypothesis of no fault by a more probable one, if there is one."""
    cdef Hypothesis trial
    cdef double about[STATES]
    cdef double start[3]
    cdef double speed2 = dot(reported.velocity, reported.velocity), slack_variance
    cdef Fault fault
    cdef double turn_rad = _search_heading(scan, reported, faultless.prior.mean)
    for fault in FAULTS:
        trial.errors = faultless.errors
        widen(&trial.errors, reported, fault)
        memcpy(about, trial.errors.x, sizeof(about))
        about[HEADING] += turn_rad if fault.heading_rad else 0
        predict_velocity(&trial, reported, about, start)
        slack_variance = _spread(&faultless.prior) + fault.velocity_mps**2 + speed2 * fault.mount_rad**2 / 3
        fit_ground(scan, &trial.prior, start, slack_variance + speed2 * SEARCH_STEP_RAD**2 / 12, &trial.fit)
        trial.fit.log_odds += fault.log_odds
        if trial.fit.log_odds > max(best.fit.log_odds, MIN_LOG_ODDS):
            best[0] = trial


cdef double _search_heading(const Scan* scan, const Reported* reported, const double* velocity) noexcept nogil:
    """The further turn that suits most rays. Wrapped Doppler has false optima, at which a descent would stop."""
    cdef const double* up = reported.rotation + 6
    cdef double aside[3]
    cdef double turned[3]
    cdef double climb = dot(velocity, up), score, best_score = -1, best_rad = 0, angle_rad, miss, c, s
    cdef int step, i
    cross(velocity, up, aside)
    cdef double precision = 1 / (0.5**2 + dot(aside, aside) * SEARCH_STEP_RAD**2)
    for step in range(-SEARCH_STEPS, SEARCH_STEPS + 1):
        angle_rad = step * SEARCH_STEP_RAD
        c, s = cos(angle_rad), sin(angle_rad)
        for i in range(3):
            turned[i] = climb * up[i] + c * (velocity[i] - climb * up[i]) + s * aside[i]
        score = -angle_rad**2  # of equals, the least turn
        for i in range(scan.count):
            miss = residual(scan, &scan.rays[i], turned)
            score += max(1 - miss * miss * precision, 0)
        if score > best_score:
            best_score, best_rad = score, angle_rad
    return best_rad


cdef bint _set_velocity(const Velocity* own, const double* rotation, double* velocity,
                        double* covariance) noexcept nogil:
    """In the world, by the rotation that is reported: so the ground stands still however much of that was applied.

    Returns whether the result is sound.
    """
    cdef double extra[9]
    cdef int i
    _ekf.multiply(3, 3, 1, rotation, own.mean, velocity)
    _ekf.transform(3, 3, rotation, own.covariance, NULL, extra)
    for i in range(9):
        covariance[9 * (6 + i // 3) + 6 + i % 3] += extra[i]
    return dot(velocity, velocity) + extra[0] + extra[4] + extra[8] < MAX_SPEED_MPS**2 and is_covariance(3, extra)
