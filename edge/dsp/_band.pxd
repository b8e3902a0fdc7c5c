"""The shape of an ISVMD mode in a spectrum of magnitudes. Frequencies are in bins."""

from libc.math cimport INFINITY, ceil, fabs, sqrt


cdef struct Band:
    Py_ssize_t bins
    bint circular  # a complex signal's spectrum wraps around
    double period  # in bins; infinite if it does not
    double quadratic  # 4α, per bin squared
    double linear  # β, per bin
    double width  # from a mode's centre to where it passes half, in bins


cdef inline Band make_band(Py_ssize_t bins, bint circular, double step, double alpha, double beta) noexcept nogil:
    """`step` is a bin's width in cycles a sample."""
    cdef double width = min(0.5 / (sqrt(alpha) * step), <double>bins)
    return Band(bins, circular, bins if circular else INFINITY, 4 * alpha * step * step, beta * step, width)


cdef inline double cut_at(const Band* band, double distance, double peak) noexcept nogil:
    """The L1 term's soft threshold, which scales with the mode's peak."""
    return band.linear * peak * distance


cdef inline double gain_at(const Band* band, double distance) noexcept nogil:
    """The L2 term's Wiener filter."""
    return 1 / (1 + band.quadratic * distance * distance)


cdef inline double shrink(const Band* band, double magnitude, double distance, double peak) noexcept nogil:
    """The mode update."""
    return max(magnitude - cut_at(band, distance, peak), 0.0) * gain_at(band, distance)


cdef inline double distance_to(const Band* band, double centre, int index) noexcept nogil:
    cdef double distance = fabs(index - centre)
    return min(distance, band.period - distance)


cdef inline Py_ssize_t fold(const Band* band, Py_ssize_t index) noexcept nogil:
    """The bin that holds `index`, which may lie up to one spectrum outside."""
    if index < 0:
        return index + band.bins if band.circular else min(-index, band.bins - 1)
    if index >= band.bins:
        return index - band.bins if band.circular else max(2 * band.bins - 2 - index, 0)
    return index


cdef inline double peak_near(const Band* band, const double* magnitude, double centre) noexcept nogil:
    cdef Py_ssize_t reach = min(<Py_ssize_t>ceil(band.width), band.bins // 2), index
    cdef double peak = 0
    if 0 <= centre < band.bins:
        for index in range(<Py_ssize_t>centre - reach, <Py_ssize_t>centre + reach + 1):
            peak = max(peak, magnitude[fold(band, index)])
    return peak
