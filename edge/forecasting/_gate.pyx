"""A mixture of experts: a small network weighs the bank's experts, for each axis and lead, and sizes the region."""

cimport cython
from libc.math cimport M_LOG2E, pow, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport clip, exp2_fast, log2_fast
from noctule.edge.estimation._space cimport into_frame, out_of_frame
from noctule.edge.forecasting._bank cimport FEATURES, Experts, describe
from noctule.edge.forecasting._dense cimport add_product, rectify

cdef float[LEADS] LEAD_UNITS = [0, 1, 2, 4, 8, 16, 32, 64]
cdef double LONGEST_LEAD_S = 20, HEADING_S = 0.7
cdef float STILL_SHARE = 0.01, STILL_M = 1e-4  # motion that is steadier than this goes on exactly as it is
cdef float SPREAD_SHARE = 0.02, SPREAD_M = 1e-3  # with the innovations, these are the unit of the region
cdef int OWN_STEPS = 16
cdef float DRIFT_SIGMAS = 0.3
cdef float AT_REST_M = 1.1e-6  # the bank's least scale
cdef float[LEADS] BENDS = [0, 0, 0, 0, 0, 0, 0, 0]  # how far an acceleration carries; it fades within a second or so
cdef float[LEADS] TURNS = [0, 0, 0, 0, 0, 0, 0, 0]  # and how far it has turned on the way
for _lead in range(LEADS):
    TURNS[_lead] = LEAD_UNITS[_lead] / (3 + pow(LEAD_UNITS[_lead] / 10, 2))
    BENDS[_lead] = LEAD_UNITS[_lead] ** 2 / (2 + pow(LEAD_UNITS[_lead] / 6, 1.5))

# For training.
LAYERS = FIRST, SECOND
LEAD_TABLE = tuple(LEAD_UNITS), tuple(BENDS), tuple(TURNS)
CONSTANTS = LONGEST_LEAD_S, STILL_SHARE, STILL_M, SPREAD_SHARE, SPREAD_M, DRIFT_SIGMAS


@cython.final
cdef class Gate:
    def __init__(self, const float[::1] weights):
        if weights.shape[0] * sizeof(float) != sizeof(Weights):
            raise ValueError("the gating network has the wrong number of weights")
        memcpy(&self.weights, &weights[0], sizeof(Weights))

    cdef void forecast(self, const Bank* bank, Path* path) noexcept nogil:
        cdef Experts experts
        cdef float features[FEATURES]
        cdef float shared[FIRST]
        cdef float first[FIRST]
        cdef float second[SECOND]
        cdef float answers[ANSWERS][LEADS]
        cdef const float* own
        cdef const float* gains
        cdef int axis, i, k, lead
        describe(bank, &experts, features)
        memset(shared, 0, sizeof(shared))
        add_product(features + 3 * AXIS_FEATURES, SHARED_FEATURES, self.weights.shared[0], FIRST, shared)
        for axis in range(2 if bank.flat else 3):
            for i in range(FIRST):
                first[i] = shared[i] + self.weights.axis[axis][i]
            own = features + axis * AXIS_FEATURES
            add_product(own, AXIS_FEATURES, self.weights.own[0], FIRST, first)
            rectify(first, FIRST)
            memcpy(second, self.weights.second[FIRST], sizeof(second))
            add_product(first, FIRST, self.weights.second[0], SECOND, second)
            rectify(second, SECOND)
            memcpy(answers, self.weights.answers[SECOND], sizeof(answers))
            add_product(second, SECOND, self.weights.answers[0], ANSWERS * LEADS, answers[0])
            for k in range(MOVING):
                for i in range(RECORDS):
                    for lead in range(LEADS):
                        answers[k][lead] += own[i * MOVING + k] * self.weights.direct[i][lead]
            gains = own + RECORDS * MOVING + STRAIGHT
            for k in range(BENDING):
                for lead in range(LEADS):
                    answers[EXPERTS + k][lead] += gains[k] * self.weights.direct[RECORDS][lead]
            _mix(&experts, axis, answers, path.mean[axis], path.sigma[axis])
        if bank.flat:
            memset(path.mean[2], 0, sizeof(path.mean[2]))
            memcpy(path.sigma[2], path.sigma[1], sizeof(path.sigma[2]))
        path.unit_s, path.leads = bank.unit_s, LEADS
        while path.leads > 3 and LEAD_UNITS[path.leads - 1] * bank.unit_s > LONGEST_LEAD_S:
            path.leads -= 1
        _face_forward(path, bank.frame)


cdef void _face_forward(Path* path, const double* frame) noexcept nogil:
    """Turns the bank's frame about its third axis, as the forecast's heading is steadier than the bank's."""
    cdef int lead = 1, i
    while lead < LEADS - 1 and LEAD_UNITS[lead] * path.unit_s < HEADING_S:
        lead += 1
    cdef double c = path.mean[0][lead] - path.mean[0][0] + 1e-6, s = path.mean[1][lead] - path.mean[1][0]
    cdef double length = sqrt(c * c + s * s), along, across
    c, s = (c / length, s / length) if length > 0 else (1.0, 0.0)
    for i in range(3):
        path.frame[i], path.frame[3 + i] = c * frame[i] + s * frame[3 + i], c * frame[3 + i] - s * frame[i]
        path.frame[6 + i] = frame[6 + i]
    for lead in range(LEADS):
        along, across = path.mean[0][lead], path.mean[1][lead]
        path.mean[0][lead], path.mean[1][lead] = c * along + s * across, c * across - s * along
        along, across = path.sigma[0][lead] ** 2, path.sigma[1][lead] ** 2
        path.sigma[0][lead] = sqrt(c * c * along + s * s * across)
        path.sigma[1][lead] = sqrt(s * s * along + c * c * across)


cdef void _mix(const Experts* experts, int axis, float[LEADS]* answers, float* mean, float* sigma) noexcept nogil:
    """`answers` holds each expert's logit, the gains of those that accelerate, a drift, and the region's logarithm."""
    cdef float largest[LEADS]
    cdef float total[LEADS]
    cdef float sums[LEADS]
    cdef float unsteady = experts.scale / (experts.scale + STILL_SHARE * experts.speed + STILL_M)
    cdef float spread = experts.scale + SPREAD_SHARE * experts.speed + SPREAD_M, log2e = M_LOG2E, one = 1
    cdef float drift_sigmas = DRIFT_SIGMAS * unsteady * (experts.scale > AT_REST_M)
    cdef float offset, velocity, acceleration, jerk, bend, handicap
    cdef int k, lead
    for lead in range(LEADS):
        largest[lead], total[lead], sums[lead] = -1e30, 0, 0
    for k in range(EXPERTS):
        handicap = log2_fast(unsteady) if k >= MOVING else 0
        for lead in range(LEADS):
            answers[k][lead] = log2e * answers[k][lead] + handicap
            largest[lead] = answers[k][lead] if answers[k][lead] > largest[lead] else largest[lead]
    for k in range(EXPERTS):
        offset, velocity = experts.offset[axis][k], experts.velocity[axis][k]
        for lead in range(LEADS):
            answers[k][lead] = exp2_fast(answers[k][lead] - largest[lead])
            total[lead] += answers[k][lead]
            sums[lead] += answers[k][lead] * (offset + LEAD_UNITS[lead] * velocity)
    for k in range(STRAIGHT, MOVING):
        acceleration, jerk = experts.acceleration[axis][k], experts.jerk[axis][k]
        for lead in range(LEADS):
            bend = (acceleration + jerk * TURNS[lead]) * BENDS[lead]
            sums[lead] += answers[k][lead] * (one + answers[EXPERTS + k - STRAIGHT][lead]) * bend
    for lead in range(LEADS):
        sigma[lead] = spread * (one + LEAD_UNITS[lead]) * exp2_fast(clip(log2e * answers[ANSWERS - 1][lead], -12, 12))
        mean[lead] = sums[lead] / total[lead] + answers[ANSWERS - 2][lead] * drift_sigmas * sigma[lead]


cdef adopt(Path* path, const double* origin, const double* start, ahead):
    """Puts a source's own forecast in place of the gate's, east and north. The region stays the gate's.

    `ahead(step_s, steps)` gives displacements (steps, 2) from `start`.
    """
    cdef int stride = 4 if path.unit_s < 0.2 else 1, lead, step, i
    cdef const double[:, :] moves_m = ahead(stride * path.unit_s, OWN_STEPS)
    cdef double local[3]
    cdef double point[3]
    for lead in range(1, LEADS):
        step = <int> LEAD_UNITS[lead] // stride - 1
        if 0 <= step < moves_m.shape[0] and moves_m.shape[1] == 2:
            for i in range(3):
                local[i] = path.mean[i][lead]
            out_of_frame(path.frame, local, origin, point)
            point[0], point[1] = start[0] + moves_m[step, 0], start[1] + moves_m[step, 1]
            into_frame(path.frame, point, origin, local)
            for i in range(3):
                path.mean[i][lead] = local[i]


cdef void interpolate(const Path* path, double ahead_s, double* mean, double* sigma) noexcept nogil:
    """The mean velocity is linear between leads, which is exact for a steady acceleration. Past the last, it holds."""
    cdef double ahead = ahead_s / path.unit_s, before, after
    cdef int axis, low = 1
    while low < path.leads - 2 and LEAD_UNITS[low + 1] < ahead:
        low += 1
    cdef double share = min(max(ahead / LEAD_UNITS[low] - 1, 0.0), 1.0)
    cdef double early = (1 - share) * ahead / LEAD_UNITS[low], late = share * ahead / LEAD_UNITS[low + 1]
    for axis in range(3):
        before, after = path.mean[axis][low] - path.mean[axis][0], path.mean[axis][low + 1] - path.mean[axis][0]
        mean[axis] = path.mean[axis][0] + early * before + late * after
        sigma[axis] = early * path.sigma[axis][low] + late * path.sigma[axis][low + 1]
        sigma[axis] += max(1 - ahead, 0.0) * path.sigma[axis][0]
