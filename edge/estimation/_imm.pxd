from noctule.edge.estimation._ekf cimport Fit
from noctule.edge.estimation._measurement cimport Measurement
from noctule.edge.estimation._motion cimport MAX_SIZE, Estimate, Model

cdef enum:
    MAX_MODELS = 6


cdef struct Bank:
    int count
    int axes
    double dwell_s  # the mean time that a target keeps to one model
    Model models[MAX_MODELS]


cdef struct Mixture:
    double probabilities[MAX_MODELS]
    Estimate estimates[MAX_MODELS]


cdef struct Step:
    # What the smoother needs of one prediction, for each model.
    double origins[MAX_MODELS][MAX_MODELS]  # the probabilities of the models that came before it
    Estimate before[MAX_MODELS]
    Estimate after[MAX_MODELS]
    double F[MAX_MODELS][MAX_SIZE * MAX_SIZE]


cdef int make_bank(Bank* bank, models, int axes, double dwell_s) except -1
cdef void start(const Bank* bank, Mixture* mixture, const Estimate* motion, double noise_scale) noexcept nogil
cdef void predict(const Bank* bank, Mixture* mixture, double dt, double noise_scale, Step* record) noexcept nogil
cdef Fit update(const Bank* bank, Mixture* mixture, const Measurement* measurement) noexcept nogil
cdef void inflate(const Bank* bank, Mixture* mixture, double factor, Step* record) noexcept nogil
cdef double velocity_density(const Bank* bank, const Mixture* mixture) noexcept nogil
cdef void combine(const Bank* bank, const Mixture* mixture, Estimate* motion) noexcept nogil
cdef void smooth(const Bank* bank, Mixture* mixture, const Step* step) noexcept nogil
