"""What the filters know of a site. Positions are relative to its centre, so that single precision holds them."""


cdef struct Sighting:  # an anchor, as it was when it heard a tag
    double x, y, rise2, exponent, shadow2


cdef class Anchor:
    cdef public double x, y
    cdef public double rise2  # squared height above the tags, plus the squared near distance
    cdef public double power_dbm, exponent
    cdef public double scatter2, shadow2  # variances in dB²: from packet to packet, and lasting
    cdef const float[:, :, ::1] cells  # of the radio map
    cdef double west, south, cells_per_m

    cdef const float* cell(self, double x, double y) noexcept nogil
    cdef Sighting sighting(self) noexcept nogil


cdef class Field:
    cdef public double west, south, east, north
    cdef public double speed_mps, course_s  # a tag's typical speed, and the time for which it keeps a course
    cdef public double shadow_m, shadow_s  # how far and how long a shadow persists
    cdef public double caution  # discounts packets in proportion to the shadows' share of their error
    cdef public double power_variance, exponent_variance  # of a new tag, about the anchors' laws
    cdef public double reference_db  # 10 log10 of the distance at which those two errors are independent


cdef void add_steady_error(Field field, const Sighting* sightings, int count, const double* state,
                           double* covariance) noexcept nogil
