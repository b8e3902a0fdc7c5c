cdef enum:
    MAX_EXTRAS = 4
    MAX_SIZE = 6 + MAX_EXTRAS

cdef enum Kind:
    CV
    CA
    SINGER
    CS
    CT
    CTA


cdef struct Estimate:
    # Position and velocity on two or three axes, then the model's extras. P is packed for the size in use.
    double x[MAX_SIZE]
    double P[MAX_SIZE * MAX_SIZE]


cdef struct Model:
    Kind kind
    int axes
    int size
    double velocity_density
    double acceleration_density
    double turn_density
    double turn_acceleration_density
    double vertical_share  # of the linear densities
    double memory_s
    double acceleration_variance
    double turn_variance
    double turn_acceleration_variance


cdef Model make_model(settings, int axes) except *
cdef int shared_size(const Model* first, const Model* second) noexcept nogil
cdef void extend(const Model* model, const Estimate* motion, double noise_scale, Estimate* estimate) noexcept nogil
cdef void advance(const Model* model, Estimate* estimate, double dt, double noise_scale, double* F) noexcept nogil
cdef void inflate(const Model* model, Estimate* estimate, double factor) noexcept nogil
cdef void constrain(const Model* model, Estimate* estimate) noexcept nogil
