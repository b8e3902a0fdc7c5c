"""Finds ISVMD's modes, one at a time (equations 13 to 19 of the RBMO-ISVMD-ELM paper).

A mode's update only ever scales a spectrum's bins by real factors, so everything here works on magnitudes.
Frequencies are in bins.
"""

from libc.math cimport NAN, ceil, fabs, floor
from libc.string cimport memcpy

from noctule.edge.dsp._band cimport Band, distance_to, fold, make_band, peak_near, shrink
from noctule.edge.dsp._spectra cimport SKIRT_MARGIN, hann_skirt, median
from noctule.firmware_bridge._arrays cimport doubles, length, new_doubles

cdef int MAX_ITERATIONS = 100
cdef double REACH_WIDTHS = 4.0  # beyond this, a bin's weight in the centre is under 0.4%
cdef double MAIN_LOBE_BINS = 2.0  # of the Hann taper
cdef double DYNAMIC_RANGE = 1e-4  # a mode is no weaker than this beside the strongest
cdef double TREND_RANGE = 1e-2  # a fitted line takes up to this much from the sidelobes of other modes
cdef double ROUNDING = 1e-10


cdef struct Span:
    int first, end


cdef inline Py_ssize_t reach_of(const Band* band) noexcept nogil:
    return min(<Py_ssize_t>ceil(REACH_WIDTHS * band.width), (band.bins - 1) // 2)


cdef double settle(const Band* band, const double* residual, Py_ssize_t start, double tolerance) noexcept nogil:
    """Alternates the mode's update with that of its centre, until the centre converges."""
    cdef Py_ssize_t reach = reach_of(band), index
    cdef Py_ssize_t first = start - reach, last = start + reach
    cdef double centre = start, power, total, moment
    if not band.circular:
        first, last = max(first, 0), min(last, band.bins - 1)
    for _ in range(MAX_ITERATIONS):
        total = moment = 0
        for index in range(first, last + 1):
            power = shrink(band, residual[fold(band, index)], fabs(index - centre), residual[start])
            power *= power
            total += power
            moment += power * (index - centre)
        if not total > 0:
            break
        centre += moment / total
        if fabs(moment) < tolerance * total:
            break
    return centre - band.bins * floor(centre / band.bins)


cdef void subtract_mode(const Band* band, double* residual, double* limits, Span span, double centre,
                        double peak) noexcept nogil:
    """Takes a mode out of the residual. Later modes keep off its band, and must clear its skirt."""
    cdef double claimed = max(band.width, MAIN_LOBE_BINS), distance, spread, left
    cdef int index
    for index in range(span.first, span.end):
        distance = distance_to(band, centre, index)
        spread = SKIRT_MARGIN * peak * hann_skirt(distance)
        left = residual[index] - shrink(band, residual[index], distance, peak)
        residual[index] = left if (distance > claimed) & (left > spread) else 0.0
        limits[index] += spread


cdef Py_ssize_t strongest_peak(
    const Band* band, const double* magnitude, const double* residual, const double* limits, Span span
) noexcept nogil:
    """The peak of the spectrum of which most is left, or -1 if none clears its detection limit."""
    cdef Py_ssize_t index, best = -1
    for index in range(span.first, span.end):
        if residual[index] > limits[index] and (best < 0 or residual[index] > residual[best]):
            if magnitude[index] >= max(magnitude[fold(band, index - 1)], magnitude[fold(band, index + 1)]):
                best = index
    return best


cdef Span span_above(const Band* band, const double* magnitude, double level) noexcept nogil:
    """All the bins that a mode which starts above `level` can reach."""
    cdef Py_ssize_t first = 0, end = band.bins, reach = reach_of(band)
    while first < end and not magnitude[first] > level:
        first += 1
    while first < end and not magnitude[end - 1] > level:
        end -= 1
    if band.circular and (first < reach or end + reach > band.bins):
        return Span(0, band.bins)
    return Span(max(first - reach, 0), min(end + reach, band.bins))


cdef Py_ssize_t extract(
    const Band* band, const double* magnitude, double trend, double threshold, double tolerance,
    double* residual, double* limits, double* centres, Py_ssize_t limit,
) noexcept nogil:
    """Takes modes out one at a time, until what is left is noise."""
    cdef Py_ssize_t count = 0, start
    cdef double level, peak = 0
    cdef int index
    for index in range(<int>band.bins):
        peak = max(peak, magnitude[index])
    memcpy(residual, magnitude, band.bins * sizeof(double))
    level = max(threshold * median(residual, band.bins), DYNAMIC_RANGE * peak, ROUNDING)
    cdef Span span = span_above(band, magnitude, level)
    for index in range(span.first, span.end):
        residual[index] = magnitude[index]
        limits[index] = level + SKIRT_MARGIN * min(trend, TREND_RANGE * peak) * hann_skirt(distance_to(band, 0, index))
    if trend > max(level, TREND_RANGE * peak, peak_near(band, magnitude, 0)):
        subtract_mode(band, residual, limits, span, 0, peak_near(band, magnitude, 0))
        centres[0], count = 0, 1
    while count < limit:
        start = strongest_peak(band, magnitude, residual, limits, span)
        if start < 0:
            break
        centres[count] = settle(band, residual, start, tolerance)
        subtract_mode(band, residual, limits, span, centres[count], residual[start])
        residual[start] = 0
        count += 1
    return count


cdef void sort_ascending(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t placed, index
    for placed in range(1, count):
        index = placed
        while index and values[index] < values[index - 1]:
            values[index], values[index - 1] = values[index - 1], values[index]
            index -= 1


def find_centres(spectra, trends, Py_ssize_t samples, double alpha, double beta, double threshold, double tolerance,
                 Py_ssize_t max_modes):
    """Each row's mode centres in cycles a sample, ascending, and padded with NaN to the longest row.

    A row holds the magnitudes of a Hann-tapered series scaled to about 1. It gets a mode at 0 if its entry in `trends`
    clears the detection limit, which is `threshold` times the median bin, and outweighs what else lies near 0.
    """
    cdef Py_ssize_t rows = length(spectra, 0), bins = length(spectra, 1), row, mode, count, longest = 0
    if bins < 2 or max_modes < 1 or samples < bins or not alpha > 0:
        raise ValueError("inconsistent arguments")
    cdef const double* magnitudes = doubles(spectra, rows, bins)
    cdef const double* heights = doubles(trends, rows)
    cdef Band band = make_band(bins, bins == samples, 1.0 / samples, alpha, beta)
    cdef double* centres
    cdef double* work
    held = new_doubles(&work, 2 * bins + rows * max_modes)
    centres = work + 2 * bins
    with nogil:
        for row in range(rows):
            count = extract(&band, magnitudes + row * bins, heights[row], threshold, tolerance * samples,
                            work, work + bins, centres, max_modes)
            for mode in range(count):
                centres[mode] = centres[mode] / samples - (band.circular and 2 * centres[mode] > bins)
            for mode in range(count, max_modes):
                centres[mode] = NAN
            sort_ascending(centres, count)
            longest, centres = max(longest, count), centres + max_modes
    found = new_doubles(&centres, rows, longest)
    for row in range(rows):
        memcpy(centres + row * longest, work + 2 * bins + row * max_modes, longest * sizeof(double))
    return found
