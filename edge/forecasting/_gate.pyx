"""A mixture of experts: a small GRU weighs the bank's experts, for each axis and lead, and sizes the region."""

cimport cython
from libc.math cimport M_LOG2E, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport clip, exp2_fast, log2_fast
from noctule.edge.estimation._space cimport into_frame, out_of_frame
from noctule.edge.forecasting._bank cimport AXIS_FEATURES, MOVING, OFFSET, Experts, describe, project
from noctule.edge.inference._dense cimport dense, rectify

cdef enum:
    LANES = 24  # every layer's width is a multiple

cdef float[LEADS] LEAD_UNITS = [0, 1, 2, 4, 8, 16, 32, 64]
cdef double LONGEST_LEAD_S = 20, HEADING_S = 0.7, HEADING_M = 0.1
cdef float STILL_SHARE = 0.01, STILL_M = 1e-4  # motion that is steadier than this goes on exactly as it is
cdef float SPREAD_SHARE = 0.02, SPREAD_M = 1e-3  # with the innovations, these are the unit of the region
cdef int OWN_STEPS = 16
cdef float[KNOTS][LEADS] BLENDS = [  # the share of each knot in each lead
    [1, 1, 0.5, 0, 0, 0, 0, 0], [0, 0, 0.5, 1, 0.5, 0, 0, 0], [0, 0, 0, 0, 0.5, 1, 0.5, 0], [0, 0, 0, 0, 0, 0, 0.5, 1]
]
cdef float[TERMS - 1] USUAL_GAINS = [1, 1, 1, 0, 0]
cdef float[TERMS - 1][LEADS] REACHES  # how far each term carries; an acceleration fades within a second or so
cdef float VELOCITY_PLAY = 0.3
for _lead, _units in enumerate(LEAD_UNITS):
    _bend = _units**2 / (2 + (_units / 6) ** 1.5)
    for _term, _reach in enumerate((_units, _bend, _bend * _units / (3 + (_units / 10) ** 2), _units, _bend)):
        REACHES[_term][_lead] = _reach

# For training.
LAYERS = ENCODED, MEMORY, DECODED
TABLES = LEAD_UNITS, BLENDS, USUAL_GAINS, REACHES
CONSTANTS = LONGEST_LEAD_S, STILL_SHARE, STILL_M, SPREAD_SHARE, SPREAD_M, VELOCITY_PLAY


@cython.final
cdef class Gate:
    def __init__(self, const float[::1] weights):
        if weights.shape[0] * sizeof(float) != sizeof(Weights):
            raise ValueError("the gating network has the wrong number of weights")
        memcpy(&self.weights, &weights[0], sizeof(Weights))

    cdef void forecast(self, const Bank* bank, Belief* belief, Path* path) noexcept nogil:
        cdef Experts experts
        cdef int axis
        project(bank, &experts)
        if bank.due:
            _step(&self.weights, bank, &experts, belief)
        for axis in range(2 if bank.flat else 3):
            _blend(&experts, axis, &belief.answers[axis], path.mean[axis], path.sigma[axis])
        if bank.flat:
            memset(path.mean[2], 0, sizeof(path.mean[2]))
            memcpy(path.sigma[2], path.sigma[1], sizeof(path.sigma[2]))
        path.unit_s, path.leads = bank.unit_s, LEADS
        while path.leads > 3 and LEAD_UNITS[path.leads - 1] * bank.unit_s > LONGEST_LEAD_S:
            path.leads -= 1
        _face_forward(path, bank.frame)


cdef void _step(const Weights* weights, const Bank* bank, const Experts* experts, Belief* belief) noexcept nogil:
    cdef float features[FEATURES]
    cdef float joined[ENCODED + MEMORY]
    cdef float news[3][MEMORY]  # for the reset gate, the update gate and the candidate
    cdef float past[3][MEMORY]
    cdef float decoded[DECODED]
    cdef float candidate
    cdef int axis, i
    if bank.samples == 1:
        memset(belief.memory, 0, sizeof(belief.memory))
    describe(bank, experts, features)
    dense(features, FEATURES, weights.encoder[0], ENCODED, joined, LANES)
    rectify(joined, ENCODED)
    dense(joined, ENCODED, weights.from_input[0], 3 * MEMORY, news[0], LANES)
    dense(belief.memory, MEMORY, weights.from_memory[0], 3 * MEMORY, past[0], LANES)
    for i in range(MEMORY):
        candidate = 2 * _sigmoid(2 * (news[2][i] + _sigmoid(news[0][i] + past[0][i]) * past[2][i])) - 1
        joined[ENCODED + i] = candidate + _sigmoid(news[1][i] + past[1][i]) * (belief.memory[i] - candidate)
    memcpy(belief.memory, joined + ENCODED, sizeof(belief.memory))
    dense(joined, ENCODED + MEMORY, weights.decoder[0], DECODED, decoded, LANES)
    rectify(decoded, DECODED)
    for axis in range(2 if bank.flat else 3):
        dense(decoded, DECODED, weights.answers[axis][0], ANSWERS, <float*> &belief.answers[axis], LANES)
        _interpret(&belief.answers[axis], experts, features + axis * AXIS_FEATURES, weights.direct)


cdef inline float _sigmoid(float value) noexcept nogil:
    return 1 / (1 + exp2_fast(<float> -M_LOG2E * value))


cdef void _interpret(Answer* answer, const Experts* experts, const float* errors, const float* direct) noexcept nogil:
    """Turns the network's outputs into shares, gains and scales."""
    cdef float largest[KNOTS]
    cdef float total[KNOTS]
    cdef float unsteady = experts.scale / (experts.scale + STILL_SHARE * experts.speed + STILL_M), log2e = M_LOG2E
    cdef float handicap = log2_fast(unsteady)  # a steady line goes on exactly, as standing still loses its say
    cdef float* shares = &answer.shares[0][0]
    cdef int k, knot, lead
    for k in range(MOVING):
        for knot in range(KNOTS):
            answer.shares[k][knot] += direct[knot] * errors[k]
    for knot in range(KNOTS):
        largest[knot], total[knot] = -1e30, 0
    for k in range(EXPERTS):
        for knot in range(KNOTS):
            answer.shares[k][knot] = log2e * answer.shares[k][knot] + (handicap if k >= MOVING else 0)
            largest[knot] = answer.shares[k][knot] if answer.shares[k][knot] > largest[knot] else largest[knot]
    for k in range(EXPERTS):
        for knot in range(KNOTS):
            answer.shares[k][knot] -= largest[knot]
    for k in range(EXPERTS * KNOTS):
        shares[k] = exp2_fast(shares[k])
    for k in range(EXPERTS):
        for knot in range(KNOTS):
            total[knot] += answer.shares[k][knot]
    for k in range(EXPERTS):
        for knot in range(KNOTS):
            answer.shares[k][knot] /= total[knot]
    cdef float spread = experts.scale + SPREAD_SHARE * experts.speed + SPREAD_M
    for lead in range(LEADS):
        answer.sigma[lead] = spread * (1 + LEAD_UNITS[lead]) * exp2_fast(clip(log2e * answer.sigma[lead], -12, 12))
        answer.gains[0][lead] *= VELOCITY_PLAY * unsteady
    for k in range(TERMS - 1):
        for lead in range(LEADS):
            answer.gains[k][lead] = (USUAL_GAINS[k] + answer.gains[k][lead]) * REACHES[k][lead]


cdef void _face_forward(Path* path, const double* frame) noexcept nogil:
    """Turns the bank's frame about its third axis, as the forecast's heading is steadier than the bank's."""
    cdef int lead = 1, i
    while lead < LEADS - 1 and LEAD_UNITS[lead] * path.unit_s < HEADING_S:
        lead += 1
    cdef double c = path.mean[0][lead] - path.mean[0][0] + HEADING_M, s = path.mean[1][lead] - path.mean[1][0]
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


cdef void _blend(const Experts* experts, int axis, const Answer* answer, float* mean, float* sigma) noexcept nogil:
    cdef float at_knots[KNOTS]
    cdef float at_leads[LEADS]
    cdef int term, k, knot, lead
    memcpy(sigma, answer.sigma, sizeof(answer.sigma))
    for term in range(TERMS):
        memset(at_knots, 0, sizeof(at_knots))
        memset(at_leads, 0, sizeof(at_leads))
        for k in range(EXPERTS):
            for knot in range(KNOTS):
                at_knots[knot] += answer.shares[k][knot] * experts.terms[axis][term][k]
        for knot in range(KNOTS):
            for lead in range(LEADS):
                at_leads[lead] += BLENDS[knot][lead] * at_knots[knot]
        for lead in range(LEADS):
            if term == OFFSET:
                mean[lead] = at_leads[lead]
            else:
                mean[lead] += answer.gains[term - 1][lead] * at_leads[lead]


cdef adopt(Path* path, const double* origin, const double* start, ahead, double horizon_s):
    """Puts a source's own forecast in place of the gate's, east and north, up to a horizon. The region stays.

    `ahead(step_s, steps)` gives displacements (steps, 2) from `start`.
    """
    cdef int stride = 4 if path.unit_s < 0.2 else 1, steps = 1, lead, step, i
    while steps < OWN_STEPS and steps * stride * path.unit_s < horizon_s:
        steps *= 2
    cdef const double[:, :] moves_m = ahead(stride * path.unit_s, steps)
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
