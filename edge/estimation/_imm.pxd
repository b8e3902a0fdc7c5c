from noctule.edge.estimation._ekf cimport Fit
from noctule.edge.estimation._measurement cimport Measurement
from noctule.edge.estimation._motion cimport MAX_SIZE, Estimate, Model

cdef enum:
    MAX_MODELS = 6


cdef struct ModelSet:
    int count
    int axes
    double dwell_s  # the mean time that a target keeps to one model
    Model models[MAX_MODELS]


cdef struct Mixture:
    double probabilities[MAX_MODELS]
    Estimate estimates[MAX_MODELS]


cdef struct SmootherStep:
    # What the smoother needs of one prediction, for each model.
    double origins[MAX_MODELS][MAX_MODELS]  # the probabilities of the models that came before it
    Estimate before[MAX_MODELS]
    Estimate after[MAX_MODELS]
    double F[MAX_MODELS][MAX_SIZE * MAX_SIZE]


cdef int make_model_set(ModelSet* bank, models, int axes, double dwell_s) except -1
cdef void start(const ModelSet* bank, Mixture* mixture, const Estimate* motion, double noise_scale) noexcept nogil
cdef void predict(const ModelSet* bank, Mixture* mixture, double dt, double noise_scale,
                  SmootherStep* record) noexcept nogil
cdef Fit update(const ModelSet* bank, Mixture* mixture, const Measurement* measurement) noexcept nogil
cdef void inflate(const ModelSet* bank, Mixture* mixture, double factor, SmootherStep* record) noexcept nogil
cdef double velocity_density(const ModelSet* bank, const Mixture* mixture) noexcept nogil
cdef void combine(const ModelSet* bank, const Mixture* mixture, Estimate* motion) noexcept nogil
cdef void smooth(const ModelSet* bank, Mixture* mixture, const SmootherStep* step) noexcept nogil
