from noctule.edge.forecasting._bank cimport Bank, Blend
from noctule.edge.forecasting._features cimport History
from noctule.edge.forecasting._learner cimport MAX_HIDDEN, Agreement
from noctule.edge.forecasting._models cimport Models
from noctule.edge.forecasting._region cimport Doubt, Region

cdef enum:
    PENDING = 10


cdef struct Promise:
    # A forecast of the last step, kept until a measurement can judge it. Positions are in `frame`, from `origin`.
    double due_s
    double frame[9]
    double origin[3]
    Blend bank
    double correction[3]  # the ELM's share, as applied
    Doubt doubt
    double anchored[3]  # the forecast, continued from the tracker's position
    double tracker[3]  # the tracker's own

    bint asked  # whether the ELM answered; then its answers are in units of `scales`
    double scales[3]
    double trained_answer[3]
    double answer[3]
    float hidden[MAX_HIDDEN]


cdef struct Track:
    Bank bank
    History history
    double measured_s
    Region region
    Promise latest
    Promise pending[PENDING]
    int oldest, waiting
    double promised_s

    Agreement with_tracker
    double frames  # in which the tracker's velocity was seen
    double velocity[3]
    double agility[9]  # the density of the noise that would explain the changes of that velocity


cdef bint observe(Track* track, const Models* models, double t, const double* position) noexcept nogil
cdef const Promise* settle(Track* track, const Models* models, double t, int dimensions, double* errors) noexcept nogil
cdef void prepare(Track* track, const Models* models, double t) noexcept nogil
cdef void write_path(Track* track, const Models* models, double* positions, double* covariances) noexcept nogil
cdef void follow_tracker(Track* track, const Models* models, double t, double elapsed_s, const double* state,
                         const double* covariance, double* positions, double* covariances) noexcept nogil
cdef void promise(Track* track, const Models* models, double t) noexcept nogil
