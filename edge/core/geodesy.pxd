cdef class WorldFrame:
    cdef readonly tuple origin  # latitude, longitude, altitude
    cdef double origin_m[3]  # Earth-centred
    cdef double axes[9]  # its east, north and up as rows, likewise


cdef void set_local_axes(double lat, double lon, double* axes) noexcept nogil
cdef void set_earth_centred(const double* up, double alt, double* earth_m) noexcept nogil
cdef void set_radii(double lat, double* radii_m) noexcept nogil
