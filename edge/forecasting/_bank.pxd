from noctule.edge.forecasting._clock cimport Clock

cdef enum:
    STRAIGHT = 4  # constant-velocity filters come first
    FILTERS = 9  # then those of a coordinated turn, whose acceleration turns with the path
    TRACKER = 9
    MOVING = 10
    STAY = 10
    RETURN = 11
    EXPERTS = 12
    TRIALS = 6
    RECORDS = 4  # kinds of error that are kept for each expert
    MOTION = (RECORDS + 1) * MOVING  # where an axis's features go on, after those and the best gains
    AXIS_FEATURES = MOTION + MOVING + (MOVING - STRAIGHT) + EXPERTS
    SHARED_FEATURES = 2 * MOVING + 2 * (MOVING - STRAIGHT) + 8
    FEATURES = 3 * AXIS_FEATURES + SHARED_FEATURES


cdef struct Trial:  # the experts' states some steps ago, by which their longer forecasts are judged
    double t
    double states[MOVING][4][3]


cdef struct Record:  # running means of one expert's errors, on one axis of the frame
    float trial_recent, trial_lasting  # squared, with the best gain
    float agreement, power  # of error times regressor, and of the squared regressor


cdef struct Bank:
    Clock clock
    int samples
    bint tracked, measured  # whether the latest sample came with a tracker's state, and from a measurement
    bint flat  # whether its height has never changed
    bint doubted  # whether the sample before was skipped as an outlier
    double started_s, t, unit_s
    double origin[3]  # the latest sample
    double frame[9]  # along, across and above the path
    double states[EXPERTS][4][3]  # position, velocity, acceleration and jerk, each in the world's axes
    double P[FILTERS][9]  # shared by the axes, in units of the measurement noise
    double recent[3][MOVING]  # mean squared innovations on each axis of the frame
    double lasting[3][MOVING]
    Trial trials[TRIALS]
    int trials_made, trials_judged
    Record records[3][MOVING]
    double velocity[3]  # a rough one, which points the frame


cdef struct Experts:  # in the bank's frame, from its origin, in metres and units of time
    float offset[3][EXPERTS]
    float velocity[3][EXPERTS]
    float acceleration[3][EXPERTS]
    float jerk[3][EXPERTS]
    float scale  # the size of recent innovations
    float speed


cdef bint update(Bank* bank, double t, const double* position, const double* state, bint measured) noexcept nogil
cdef void describe(const Bank* bank, Experts* experts, float* features) noexcept nogil
