"""What the filters know of a site. Positions are relative to its centre, so that single precision holds them."""

cdef enum:
    SEATS = 16


cdef struct Seat:  # an anchor, as it was when it last heard a tag
    void* anchor  # only ever compared
    double t, silent_s  # that time, and the silence before it (infinite for a newcomer)
    double x, y, rise2, exponent, shadow2


cdef struct Audience:  # the anchors that heard a tag last
    int count
    Seat seats[SEATS]


cdef class Anchor:
    cdef public double x, y
    cdef public double rise2  # squared height above the tags, plus the squared near distance
    cdef public double power_dbm, exponent
    cdef public double scatter2, shadow2  # variances in dB²: from packet to packet, and lasting
    cdef const float[:, :, ::1] cells  # of the radio map
    cdef double west, south, cells_per_m

    cdef const float* cell(self, double x, double y) noexcept nogil


cdef class Field:
    cdef public double west, south, east, north
    cdef public double speed_mps, course_s  # a tag's typical speed, and the time for which it keeps a course
    cdef public double shadow_m, shadow_s  # how far and how long a shadow persists
    cdef public double caution  # discounts packets in proportion to the shadows' share of their error
    cdef public double power_variance, exponent_variance  # of a new tag, about the anchors' laws
    cdef public double reference_db  # 10 log10 of the distance at which those two errors are independent


cdef int admit(Audience* audience, Anchor anchor, double t) noexcept nogil
cdef void add_steady_error(Field field, const Audience* audience, const double* state,
                           double* covariance) noexcept nogil
cdef int check_row(double[:, ::1] states, double[:, :, ::1] covariances, Py_ssize_t row) except -1
