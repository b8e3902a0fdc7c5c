"""Tells echoes from the tones that a radar makes itself. Those get a margin of 0. Frequencies are in cells."""

from libc.math cimport INFINITY, fabs

cdef double PROMINENCE = 3.0  # an echo's amplitude over the lowest point between it and the leakage
cdef double LEAKAGE_GAP_CELLS = 3.0  # or a stretch this wide without a tone, if the fit is good and the margin over:
cdef double BEYOND_DOUBT = 10.0
cdef double SIDEBAND = 0.4  # of an echo's amplitude, one cell away: what an uneven sweep or gain spreads around it
cdef double IMAGE_REJECTION = 2.0  # an echo's amplitude over that at its negative frequency

USABLE_SPAN = 0.9  # of the complex sample rate; beyond, a radar's IF filter cuts off


def drop_leakage(
    double[::1] margins, const double[::1] cells, const double[::1] magnitude, double leakage_cells, bint is_clean
):
    """Leakage reaches from 0 Hz to the first clear break in the spectrum."""
    cdef Py_ssize_t count = one_each(margins, cells, cells), tone
    cdef double edge = leakage_cells, before = -INFINITY
    while edge > before:
        before = edge
        for tone in range(count):
            if edge < cells[tone] < edge + LEAKAGE_GAP_CELLS:
                edge = cells[tone]
    for tone in range(count):
        # Very strong leakage fills the valley with its sidelobes, so a gap between tones may have to do.
        if cells[tone] < leakage_cells or not (
            (is_clean and margins[tone] > BEYOND_DOUBT and cells[tone] > edge) or is_prominent(magnitude, cells[tone])
        ):
            margins[tone] = 0


def drop_sidebands(double[::1] margins, const double[::1] cells, const double[::1] powers):
    cdef Py_ssize_t count = one_each(margins, cells, powers), tone, other
    for tone in range(count):
        for other in range(count):
            if powers[tone] < powers[other] and (
                powers[tone] * (cells[tone] - cells[other]) ** 4 < SIDEBAND * SIDEBAND * powers[other]
            ):
                margins[tone] = 0


def drop_images(double[::1] margins, const double[::1] cells, const double[::1] powers, double samples):
    """Unequal I and Q mirror each echo to its negative frequency, and a spur lies at both."""
    cdef Py_ssize_t count = one_each(margins, cells, powers), tone, other
    cdef double end = USABLE_SPAN * samples, mirror
    for tone in range(count):
        mirror = 0
        for other in range(count):
            if other != tone and fabs(samples - cells[tone] - cells[other]) < 1:
                mirror = max(mirror, powers[other])
        if cells[tone] >= end or powers[tone] <= IMAGE_REJECTION**2 * mirror:
            margins[tone] = 0


cdef bint is_prominent(const double[::1] magnitude, double cell) noexcept nogil:
    cdef double valley = INFINITY
    cdef Py_ssize_t index
    if not 0 <= cell + 0.5 < magnitude.shape[0]:
        return False
    cdef Py_ssize_t peak = <Py_ssize_t>(cell + 0.5)
    for index in range(peak):
        valley = min(valley, max(magnitude[index], magnitude[index + 1]))  # a single null is no valley
    return magnitude[peak] > PROMINENCE * valley


cdef Py_ssize_t one_each(double[::1] margins, const double[::1] cells, const double[::1] powers) except -1:
    if not margins.shape[0] == cells.shape[0] == powers.shape[0]:
        raise ValueError("one value a tone")
    return margins.shape[0]
