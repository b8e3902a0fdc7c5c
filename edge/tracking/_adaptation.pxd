"""Learns a target's process noise and its sensor's noise from the innovations.

A filter that is tuned right has innovations of the size it expects, and independent ones (Mehra, 1970). So their size
steers both estimates together, and the likeness of each to the last steers their ratio.
"""

from libc.math cimport exp


cdef struct NoiseEstimates:
    double noise_scale  # scales the models' noise
    double noise  # a variance in m², for measurements that state none
    double shares[3]  # of that noise on each measured axis, about one
    double last[3]  # the last innovations, in standard deviations
    double noise_part  # of the last innovations' variance
    int samples


cdef inline void guess_noise(NoiseEstimates* learned, double step2_m2) noexcept nogil:
    """From the first step, which noise and motion share in unknown parts."""
    cdef int i
    learned.noise, learned.samples = _bounded(step2_m2 / 16), 0
    for i in range(3):
        learned.shares[i], learned.last[i] = 1, 0


cdef inline double adapt(NoiseEstimates* learned, int size, const double* innovations, bint process,
                         bint noise) noexcept nogil:
    """Takes innovations in standard deviations. Returns the factor for the filter's covariance."""
    cdef double slowest_gain = 0.02, ratio_gain = 2, share_gain = 0.5, max_share = 100, min_factor = 0.01
    cdef double min_noise_part = 0.05  # less noise than this cannot be told from none, and would be overconfident
    cdef double gain = max(1 / (1 + 0.25 * learned.samples), slowest_gain)
    cdef double power = 0, last_power = 0, likeness = 0, factor, tilt, share
    cdef int i
    for i in range(size):
        power += innovations[i] * innovations[i] / size
        last_power += learned.last[i] * learned.last[i] / size
        likeness += innovations[i] * learned.last[i] / size
        learned.last[i] = innovations[i]
    learned.samples = min(learned.samples + 1, 1 << 20)
    factor = max(1 + gain * (power - 1), min_factor)
    tilt = exp(ratio_gain * gain * 2 * likeness / (power + last_power + 1e-300))
    if process:
        learned.noise_scale = _bounded(learned.noise_scale * factor * tilt)
    if not noise:
        return 1
    for i in range(size):
        share = learned.shares[i] * (1 + share_gain * gain * (innovations[i] ** 2 / (power + 1e-300) - 1))
        learned.shares[i] = min(max(share, 1 / max_share), max_share)
    share = learned.noise
    learned.noise = _bounded(share * factor)
    factor = learned.noise / share
    learned.noise /= min(tilt, max(learned.noise_part / min_noise_part, 1 - gain))
    return factor if process else 1


cdef inline double _bounded(double variance) noexcept nogil:
    return min(max(variance, 1e-12), 1e18)
