cdef enum:
    MAX_TONES = 32
    BASELINE_SIDE = 3  # fixed tones on each side of 0 Hz
    MAX_ATOMS = MAX_TONES + 2 * BASELINE_SIDE + 1
    MAX_COLUMNS = 2 * MAX_ATOMS  # each tone is a cosine and a sine


cdef struct PhasorSums:  # sums of exp(i δ θ), and of that times θ and θ², over the kept samples
    double complex order[3]


cdef class ToneProjection:
    cdef readonly int count  # of tones, without the baseline
    cdef readonly double unexplained  # the residual's energy, on the scale of its periodogram's peaks
    cdef readonly Py_ssize_t kept  # samples not blanked
    cdef readonly object residual, bridged  # (antennas, samples); blanked samples hold 0, and the model
    cdef int fixed, antennas, components
    cdef Py_ssize_t samples, padded, edge_count
    cdef double energy  # of the kept samples
    cdef PhasorSums at_zero
    cdef double cells[MAX_ATOMS]  # the baseline's frequencies, then the tones'
    cdef double projected_at[MAX_ATOMS]
    cdef double power[MAX_ATOMS]  # what the residual's periodogram would show there without this tone
    cdef double spread[MAX_ATOMS]  # variance of the frequency, for unit noise
    cdef double complex half_step[MAX_ATOMS]
    cdef double* gram[3]  # products of the columns, times 1, θ and θ²
    cdef double* factor
    cdef double* work
    cdef double* coupling
    cdef double* hessian
    cdef double step[MAX_TONES]
    cdef const double[:, ::1] signal
    cdef double[:, ::1] residual_view, bridged_view, model, amplitudes, matrices
    cdef double[:, :, ::1] planes, projections  # the kept signal and θ times it; their products with each column
    cdef unsigned char[::1] blanked
    cdef double[::1] edges  # θ where each run of kept samples starts and ends
    cdef double complex[:, ::1] edge_phasors

    cdef load(self)
    cdef void project_atom(self, int atom) noexcept nogil
    cdef inline PhasorSums moments(self, int row, int column, bint summed) noexcept nogil
    cdef void fill_grams(self, int size) noexcept nogil
    cdef void fit_amplitudes(self) noexcept nogil
    cdef void add_normal_equations(self, int antenna) noexcept nogil
    cdef bint find_step(self) noexcept nogil
    cdef double noise_variance(self) noexcept nogil
    cdef void weigh_tones(self) noexcept nogil
    cdef void subtract(self) noexcept nogil
