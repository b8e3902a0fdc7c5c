"""Track-to-track association: the log-likelihood ratio that two sources' tracks are one target, not neighbours.

Tracks of like sensors and like accuracy are one for as long as they agree. Otherwise the vaguer track would agree with
any stranger, so the evidence is summed, as in a sequential probability ratio test. Radio errors last until the target
has moved on, so evidence counts by the distance covered, not by the time.
"""

cimport cython
from libc.math cimport M_PI, exp, log, sqrt

from noctule.edge.fusion._local cimport RECEIVER

cdef double SIZE_M = 0.3, SIZE_S = 0.1  # sensors see different sides of a target, and fast ones are large
cdef double GAIT_MPS = 0.3, GAIT_SHARE = 0.15  # by which two filters' velocities differ, beyond their covariances
cdef double WORST = -8.0  # that one sample can say
cdef double GATE = 13.8  # chi-squared, 99.9% in two dimensions

cdef double ALIKE_GATE = 16.0  # chi-squared of position and velocity, 99.7%
cdef double ALIKE_RATIO = 25.0  # of the variances
cdef double ALIKE_MEMORY_S = 0.5
cdef double ALIKE_LEAVE = -4.0

cdef double STRANGER_M2 = 100.0  # of ground for each other target
cdef double INDEPENDENT_M = 1.5, INDEPENDENT_S = 1.0  # between independent samples; both must have passed
cdef double MEMORY = 12.0  # samples
cdef double PATH_MEMORY_S = 20.0
cdef double SUREST = 8.0  # radar tracks swap people now and then, so old evidence must not outweigh the new
cdef double JOIN = 3.0, LEAVE = -1.0
cdef double LOYALTY = 2.0  # by which a rival must be better
cdef double ALIKE_FIRST = 1e3  # or a vague track could tie together two radars' tracks of different people


@cython.no_gc  # no track refers to its pairs
cdef class Pair:
    cdef void begin(self, LocalTrack first, LocalTrack second):
        self.first, self.second = (second, first) if first.path_tests is None else (first, second)
        if self.first.path_tests is not None and first.kind != second.kind:
            self.path_test = self.first.path_tests(self.first.local_id)

    cdef void update(self, double t, double elapsed_s):
        cdef LocalTrack a = self.first, b = self.second
        cdef double speed2 = max(a.speed2, b.speed2)
        cdef double size_m2 = SIZE_M**2 + SIZE_S**2 * speed2, area_m2
        cdef double distance2 = _distance2(a, b, 0, size_m2 + a.bias_m2 + b.bias_m2, &area_m2)
        cdef double ratio = (a.variance_m2 + a.bias_m2 + size_m2) / (b.variance_m2 + b.bias_m2 + size_m2)
        cdef double velocity2, weight
        cdef double evidence = _velocity_evidence(a, b, &velocity2) - distance2 / 2
        if not self.started or not self._joined():
            self.alike = a.kind == b.kind and 1 / ALIKE_RATIO < ratio < ALIKE_RATIO
        if self.alike:
            weight = 1 - exp(-elapsed_s / ALIKE_MEMORY_S) if self.started else 1
            self.score += weight * (max((ALIKE_GATE - distance2 - velocity2) / 2, WORST) - self.score)
        elif self.path_test is not None:
            evidence = self.path_test.weigh(t, (b.state[0], b.state[1]), (a.state[0], a.state[1]))
            self.score = min(max(self.score * exp(-elapsed_s / PATH_MEMORY_S) + evidence, WORST), SUREST)
        else:
            if distance2 > GATE:
                weight = elapsed_s / INDEPENDENT_S
            elif a.coasts() or b.coasts():
                weight = 0
            else:
                weight = elapsed_s * min(sqrt(speed2) / INDEPENDENT_M, 1 / INDEPENDENT_S)
            weight = min(weight, 1.0)
            self.score += weight * (max(evidence + log(STRANGER_M2 / area_m2), WORST) - self.score / MEMORY)
        self.started = True
        self.priority = self.score + LOYALTY * self._joined() + ALIKE_FIRST * self.alike

    cdef bint joins(self) noexcept:
        if self._joined():
            return self.score > (ALIKE_LEAVE if self.alike else LEAVE)
        return self.score > (0 if self.alike else JOIN) and not (self.first.coasts() or self.second.coasts())

    cdef bint _joined(self) noexcept:
        return self.first.group is not None and self.first.group is self.second.group


cdef bint may_pair(LocalTrack first, LocalTrack second):
    """A source has one track of a target, and a target has one tag. A receiver's name is only that of its port."""
    if first.source == second.source:
        return False
    if first.name is None or second.name is None or first.kind == RECEIVER or second.kind == RECEIVER:
        return True
    return first.name == second.name


cdef double _velocity_evidence(LocalTrack a, LocalTrack b, double* distance2) noexcept:
    """A stranger would head anywhere at a like speed. So two targets that stand still give none."""
    cdef double stranger2 = (a.speed2 + b.speed2) / 2, same_area, other_area
    cdef double gait2 = GAIT_MPS**2 + GAIT_SHARE**2 * stranger2
    cdef double other = _distance2(a, b, 3, gait2 + stranger2, &other_area)
    distance2[0] = _distance2(a, b, 3, gait2, &same_area)
    return (other - distance2[0]) / 2 + log(other_area / same_area)


cdef double _distance2(LocalTrack a, LocalTrack b, int first, double added_variance, double* area) noexcept:
    """The squared Mahalanobis distance on two axes from `first`, and the area over which its Gaussian spreads."""
    cdef int at = 7 * first
    cdef double xx = a.covariance[at] + b.covariance[at] + added_variance
    cdef double xy = a.covariance[at + 1] + b.covariance[at + 1]
    cdef double yy = a.covariance[at + 7] + b.covariance[at + 7] + added_variance
    cdef double x = a.state[first] - b.state[first], y = a.state[first + 1] - b.state[first + 1]
    cdef double determinant = max(xx * yy - xy * xy, added_variance**2)
    area[0] = 2 * M_PI * sqrt(determinant)
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant
