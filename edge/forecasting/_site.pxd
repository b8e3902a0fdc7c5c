from noctule.edge.forecasting._elm cimport OutputLayer
from noctule.edge.inference._guard cimport Guard

cdef enum:
    CHECKS = 4  # a forecast is corrected, and later judged, at each quarter of the horizon
    OUTPUTS = 2 * CHECKS + 4  # metres along and across at each; logarithms of the region's scale at the first and last


cdef struct Outcome:  # of one forecast, along and across the path
    double t
    double place[2]
    float errors_m[CHECKS][2]  # of the gate
    float spread_m  # the gate's standard deviation at the horizon
    float variances[2][2]  # the gate's, at the first and last check
    float others[2][2]  # what the tracker's uncertainty and the sensor's noise add to those
    float facing[2]  # the direction "along", east and north
    float outputs[OUTPUTS]  # the ELM's at the time
    bint sound  # whether the ELM was run, on inputs within its range
    bint familiar  # and at a place that it knows
    bint used
    bint measured  # whether the errors are against measurements, and not a tracker's estimates


cdef struct State:
    double horizon_s  # 0 until the first track tells
    double centre[2]
    double samples
    double recent_gain, lasting_gain
    double log_scale[2]  # of the region, at the first and last check
    double judged  # forecasts that have calibrated it


cdef class Site:
    cdef readonly Guard guard
    cdef readonly OutputLayer by_place, by_motion
    cdef readonly int units
    cdef readonly list recorded
    cdef object run
    cdef float[:, ::1] features, hidden
    cdef double[:, :, ::1] windows
    cdef unsigned char[::1] visits
    cdef float[:, ::1] flows
    cdef State state
    cdef double cell_m
    cdef bint learns

    cdef bint answer(self, Py_ssize_t row, Outcome* outcome) noexcept
    cdef learn(self, const float* hidden, const Outcome* outcome, double weight)
    cdef bint _visit(self, const double* place) noexcept
    cdef void note_flow(self, const Outcome* outcome, const float* gate_m) noexcept
    cdef void _predict(self, const float* hidden, const float* facing, float* outputs) noexcept
    cdef unsigned char* _cell(self, const double* place) noexcept
