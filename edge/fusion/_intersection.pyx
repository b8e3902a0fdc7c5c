"""Covariance intersection, which holds however the tracks' errors are correlated: what they share counts once."""

from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf

cdef double LEAST_VARIANCE = 1e-8
cdef double UNMEASURED_VARIANCE = 1e4  # of a height that a track on a plane gives as exactly zero


cdef double weight_of(LocalTrack track) noexcept:
    return 1 / (track.variance_m2 + track.bias_m2 + LEAST_VARIANCE)


cdef double share_of(LocalTrack track) noexcept:
    """The track's information already falls with its variance, so this is only the part of its error that it counts."""
    return (track.variance_m2 + LEAST_VARIANCE) * weight_of(track)


cdef void intersect(list group, double* state, double* covariance) noexcept:
    """Position and velocity, horizontal and vertical, are weighed apart, so that an error in one moves no other."""
    cdef LocalTrack track = group[0]
    cdef double information[36]
    cdef double joint[36]
    cdef double gain[36]
    cdef double half[36]
    cdef double total = 0, weight
    cdef int i, j, k
    memcpy(state, track.state, sizeof(track.state))
    if len(group) == 1:
        memcpy(covariance, track.covariance, sizeof(track.covariance))
        return
    for track in group:
        total += share_of(track)
    memset(half, 0, sizeof(half))
    for track in group:
        _invert_blocks(track.covariance, information)
        for i in range(36):
            half[i] += share_of(track) / total * information[i]
    _invert_blocks(half, joint)
    memset(covariance, 0, sizeof(joint))
    for track in group:
        weight = share_of(track) / total
        _invert_blocks(track.covariance, information)
        _ekf.multiply(6, 6, 6, joint, information, gain)
        _ekf.multiply(6, 6, 6, gain, track.covariance, half)
        for i in range(6):
            for j in range(6):
                state[i] += weight * gain[6 * i + j] * (track.state[j] - (<LocalTrack> group[0]).state[j])
                for k in range(6):
                    covariance[6 * i + j] += weight * half[6 * i + k] * gain[6 * j + k]


cdef void _invert_blocks(const double* matrix, double* inverse) noexcept:
    cdef int at
    cdef double xx, yy, xy, determinant
    memset(inverse, 0, 36 * sizeof(double))
    for at in (0, 21):
        xx, xy, yy = matrix[at] * (1 + 1e-9) + 1e-18, matrix[at + 1], matrix[at + 7] * (1 + 1e-9) + 1e-18
        determinant = xx * yy - xy * xy
        inverse[at], inverse[at + 7] = yy / determinant, xx / determinant
        inverse[at + 1] = inverse[at + 6] = -xy / determinant
        inverse[at + 14] = 1 / (matrix[at + 14] or UNMEASURED_VARIANCE)
