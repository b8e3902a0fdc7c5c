from libc.math cimport fabs, remainder

cdef enum:
    MAX_POINTS = 4096
    MAX_CORNERS = 768  # of all zones together
    MAX_SLOTS = 16  # a sensor that reports more points has no slots that could go stale


cdef struct Noise:
    # Variances
    double range, azimuth, elevation


cdef struct Point:
    double position[3]  # in the world
    double direction[3]  # from the sensor
    double range_m
    double doppler  # less the sensor's own speed; NaN if unknown
    double doppler_variance
    double snr_db
    Noise noise
    double still_mps  # the Doppler up to which it may be at rest
    bint still, stirring
    double crowding  # clutter like it, a frame and per m²
    double clutter  # the same, also per m/s if it has Doppler
    double log_clutter
    bint mapped  # whether it lies on a known source of clutter
    int owner  # the index of its target, or -1
    bint tracked  # whether that target is confirmed


cdef struct Corner:
    double x, y
    double low_m, high_m
    int first  # of its zone; the last corner repeats that one


cdef struct Slot:
    double values[4]
    double since_s
    int repeats


cdef struct DopplerSample:
    # The Doppler values of a stretch of frames
    double least_mps  # above zero; infinite if there was none
    bint has_zero
    double since_s
    long long count


cdef struct Sensor:
    # Settings
    Noise noise
    double doppler_variance
    double max_doppler_mps  # infinite if unknown
    double stated_step_mps  # NaN if unknown
    int stated_elevation  # -1 if unknown
    double beam_variance
    double min_range_m, max_range_m
    bint still_targets
    Corner corners[2 * MAX_CORNERS]  # each zone repeats one
    int corner_count
    # As recent frames suggest, unless stated
    DopplerSample recent, earlier
    double doppler_bin_mps  # zero if there are no bins
    bint gives_doppler, gives_zeros, has_azimuth, has_elevation
    double farthest_m, widest, highest, lowest  # the edges of all points; the last three in direction cosines
    bint fills_view  # whether there is enough clutter for those to be the edges of the view
    double widest_target_rad
    Slot slots[MAX_SLOTS]
    # The present frame
    bint gives_echoes
    bint uncertain, flying  # whether the pose has a covariance; that, or a velocity
    double position[3]
    double rotation[9]
    double velocity[3]
    double local_velocity[3]  # in the sensor's axes
    double covariance[81]
    Point points[MAX_POINTS]
    int count
    # Counts
    long long bad_points, excess_points, stale_points


cdef inline double unwrap(const Sensor* sensor, double doppler) noexcept nogil:
    """The alias nearest zero of a Doppler, or of a difference of two."""
    return remainder(doppler, 2 * sensor.max_doppler_mps) if fabs(doppler) > sensor.max_doppler_mps else doppler


cdef int configure(Sensor* sensor, settings) except -1
cdef int place(Sensor* sensor, pose, bint is_checked) except -1
cdef void read_points(Sensor* sensor, double t, const double* rows, Py_ssize_t count) noexcept nogil
cdef void read_echoes(Sensor* sensor, const double* values, const double* variances, const double* snr_db,
                      Py_ssize_t count) noexcept nogil
cdef void add_noise(const Sensor* sensor, const double* position, Noise noise, double* covariance) noexcept nogil
cdef void add_lasting_errors(const Sensor* sensor, const double* position, double* covariance) noexcept nogil
cdef void add_pose_error(const Sensor* sensor, const double* position, int size, double* covariance) noexcept nogil
cdef void widen_view(Sensor* sensor, const double* position) noexcept nogil
cdef bint is_at_edge(const Sensor* sensor, const double* position) noexcept nogil
cdef bint is_in_view(const Sensor* sensor, const double* position) noexcept nogil
