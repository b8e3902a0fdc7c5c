"""What a node learns of its site: how the gate's forecasts miss at each place, and where it has seen enough to say.

The ELM has two output layers. That of the units which see the place corrects east and north, as a kerb or a door does;
that of the others corrects along and across the path. They share each error, as in a decoupled Kalman filter.
"""

from libc.math cimport cbrt, exp, floor, hypot, isfinite, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from noctule.edge.estimation._fast cimport clip
from noctule.edge.forecasting._elm cimport MOST_UNITS
from noctule.edge.forecasting._features cimport COUNT, FACING, WINDOW

cdef double MEMORY = 30000  # samples
cdef double RECENT = 300, LASTING = 3000  # samples over which the ELM's gain is averaged
cdef double CHANGED = 0.12  # the site has changed if the recent gain is so far below the lasting one
cdef double ROUNDING_M = 0.02, ROUNDING_SHARE = 0.05  # errors below these count by their square
cdef double WORST_SURPRISE = 8  # a squared error counts as at most this many expected ones
cdef double TYPICAL_SQUARE = 0.6  # in variances; the tails are heavy, so most errors lie well inside a 95% region
cdef double REGION_STEP = 0.25
cdef float LOG_REGION_LIMIT = 1.5
cdef int VISITS_TO_KNOW = 2

cdef enum:
    CELL_BITS = 16
    CELLS = 1 << CELL_BITS  # places share them through a hash, so a site may have any size and shape
    CELLS_FADED = 2  # for each sample
    FLOW_BITS = 9

OUTPUT_COUNT, CHECK_COUNT = OUTPUTS, CHECKS
ROUNDING = ROUNDING_M, ROUNDING_SHARE


cdef class Site:
    def __init__(self, run, features, hidden, windows, Guard guard, int place_units, double ridge, double cell_m,
                 bint learns, list recorded=None):
        """`run(rows)` fills rows of `hidden` from those of `features`, and of `windows` unless that is None.

        `recorded` gets the time, hidden activations, spread and errors of each sample, which tuning learns from.
        """
        if not (features.shape[1] >= COUNT and guard.features == COUNT and 0 < len(features) == len(hidden)):
            raise ValueError("the buffers have the wrong shape")
        if hidden.shape[1] > MOST_UNITS:
            raise ValueError(f"an ELM has up to {MOST_UNITS} hidden units")
        if windows is not None and windows.shape != (len(features), 2, WINDOW):
            raise ValueError("the windows have the wrong shape")
        self.run, self.features, self.hidden, self.windows = run, features, hidden, windows
        self.guard, self.cell_m, self.learns, self.recorded = guard, cell_m, learns, recorded
        self.units = hidden.shape[1]
        self.by_place = OutputLayer(place_units, OUTPUTS, ridge)
        self.by_motion = OutputLayer(self.units - place_units, OUTPUTS, ridge)
        self.visits = np.zeros(CELLS, np.uint8)
        self.flows = np.zeros((1 << FLOW_BITS, 3 + 2 * CHECKS), np.float32)  # a count, and the points of a path
        self.state.centre = [np.nan, np.nan]

    @property
    def samples(self):
        return self.state.samples

    @property
    def horizon_s(self):
        return self.state.horizon_s

    def remember(self):
        cdef double* state = <double*> &self.state
        numbers = [state[i] for i in range(sizeof(State) // sizeof(double))]
        layers = {"place": self.by_place.arrays, "motion": self.by_motion.arrays}
        learnt = {f"{kind}_{name}": array for kind in layers for name, array in layers[kind].items()}
        return learnt | {"visits": np.asarray(self.visits), "flows": np.asarray(self.flows), "state": np.array(numbers)}

    def paths(self):
        """Corrected forecasts (N, CHECKS + 1, 2) from each place and heading; the most trodden first."""
        flows = np.asarray(self.flows)
        flows = flows[np.argsort(-flows[:, 0], kind="stable")[: np.count_nonzero(flows[:, 0] >= VISITS_TO_KNOW)]]
        return flows[:, 1:].reshape(-1, CHECKS + 1, 2) + np.array(self.state.centre)

    def recall(self, arrays, double shortest, double longest):
        """The engine's horizon may be between these shares of the memory's."""
        own = self.remember()
        for name, array in own.items():
            found = arrays.get(name)
            if found is None or (found.shape, found.dtype) != (array.shape, array.dtype):
                raise ValueError(f"its array '{name}' is missing, or of another size")
            if not -1e12 < found.min() <= found.max() < 1e12:
                raise ValueError(f"its array '{name}' is out of range")
        least = min(arrays["place_diagonal"].min(), arrays["motion_diagonal"].min())
        if not (least > 0 and arrays["state"][0] >= 1e-6 and min(arrays["state"][[3, 8]]) >= 0):
            raise ValueError("its numbers are out of range")
        if self.state.horizon_s and not shortest <= self.state.horizon_s / arrays["state"][0] <= longest:
            raise ValueError(f"it was learnt for forecasts of {arrays['state'][0]:g} s")
        for name, array in own.items():
            array[...] = arrays[name]
        for i, number in enumerate(own["state"]):
            (<double*> &self.state)[i] = number
        self.guard.trusted = self.state.lasting_gain > 0

    cdef bint answer(self, Py_ssize_t row, Outcome* outcome) noexcept:
        """Fills the outputs for a row that has been run, and tells whether to use them.

        The row's activations are scaled in place, so that an unsure forecast gets a larger correction than a sure one.
        """
        cdef float* hidden = &self.hidden[row, 0]
        cdef float root = cbrt(outcome.spread_m), size = 0
        cdef int places = self.by_place.units, i
        cdef float by_place = root / sqrt(places), by_motion = root / sqrt(self.units - places)
        if self.recorded is None:
            for i in range(self.units):
                hidden[i] *= by_place if i < places else by_motion
        outcome.facing = [self.features[row, FACING], self.features[row, FACING + 1]]
        self._predict(hidden, outcome.facing, outcome.outputs)
        for i in range(OUTPUTS):
            size += outcome.outputs[i]
        for i in range(2 * CHECKS, OUTPUTS):
            outcome.outputs[i] = clip(outcome.outputs[i] / root, -LOG_REGION_LIMIT, LOG_REGION_LIMIT)
        outcome.sound = isfinite(size) and self.guard.rows_in_range(&self.features[row, 0], 1)
        outcome.familiar = outcome.sound and self._cell(outcome.place)[0] >= VISITS_TO_KNOW
        return self.guard.accept(outcome.familiar)

    cdef learn(self, const float* hidden, const Outcome* outcome, double weight):
        """Minimises the mean distance at the horizon, by weighing each sample with the inverse of its error."""
        cdef float outputs[OUTPUTS]
        cdef float errors[OUTPUTS]
        cdef float world_errors[OUTPUTS]
        cdef const float* last = outcome.errors_m[CHECKS - 1]
        cdef int i, check, axis, end
        if self.recorded is not None:
            self.recorded.append((outcome.t, np.array(<float[: self.units]> <float*> hidden), outcome.spread_m,
                                  [outcome.errors_m[i // 2][i % 2] for i in range(2 * CHECKS)], weight))
            return
        cdef double gate_m = hypot(last[0], last[1]), gain
        cdef double own_m = hypot(last[0] - outcome.outputs[2 * CHECKS - 2], last[1] - outcome.outputs[2 * CHECKS - 1])
        if outcome.familiar:
            # Measured against the region too, so that many tiny errors of things that stand still do not decide.
            self.guard.compare(own_m + outcome.spread_m, gate_m + outcome.spread_m)
        if not self.learns:
            return
        self.state.samples += 1
        gain = (gate_m - own_m) / (gate_m + own_m + outcome.spread_m)
        self.state.recent_gain += (gain - self.state.recent_gain) / min(self.state.samples, RECENT)
        self.state.lasting_gain += (gain - self.state.lasting_gain) / min(self.state.samples, LASTING)
        if not self._visit(outcome.place):  # a road that is driven once would only take time, and crowd the memory
            return

        self._predict(hidden, outcome.facing, outputs)
        for i in range(2 * CHECKS):
            errors[i] = outcome.errors_m[i // 2][i % 2] - outputs[i]
        cdef double size_m = hypot(errors[2 * CHECKS - 2], errors[2 * CHECKS - 1])
        cdef double variance, root = cbrt(outcome.spread_m)
        size_m += ROUNDING_M + ROUNDING_SHARE * outcome.spread_m
        for i in range(2 * CHECKS, OUTPUTS):  # a step up the likelihood, with the sample's weight taken out
            end, axis = (i - 2 * CHECKS) // 2, i % 2
            variance = outcome.variances[end][axis] * exp(2 * clip(outputs[i] / root, -3, 3))
            gain = errors[2 * (CHECKS - 1) * end + axis] ** 2 / (variance + outcome.others[end][axis])
            gain = (min(gain, WORST_SURPRISE) - TYPICAL_SQUARE) * variance / (variance + outcome.others[end][axis])
            errors[i] = REGION_STEP * gain * size_m / root if outcome.measured else 0
        _turn(errors, outcome.facing[0], outcome.facing[1], world_errors)
        variance = self.by_place.learn(hidden, world_errors, size_m / weight, MEMORY)
        self.by_motion.learn(hidden + self.by_place.units, errors, variance, MEMORY)
        if self.state.recent_gain < self.state.lasting_gain - CHANGED:
            self.by_place.doubt()
            self.by_motion.doubt()
            self.state.lasting_gain = self.state.recent_gain

    cdef bint _visit(self, const double* place) noexcept:
        """Counts a sample there, and tells whether any came before."""
        cdef unsigned char* visits = self._cell(place)
        cdef bint is_known = visits[0] > 0
        cdef int i
        visits[0] += visits[0] < 255
        for i in range(CELLS_FADED):
            self.visits[(<int64_t> self.state.samples * CELLS_FADED + i) % CELLS] //= 2
        return is_known

    cdef void note_flow(self, const Outcome* outcome, const float* gate_m) noexcept:
        """Keeps a corrected forecast for a ground station to draw, as the latest from its place and heading."""
        cdef float points[CHECKS + 1][2]
        cdef float along, across, east = outcome.facing[0], north = outcome.facing[1]
        cdef double reach_m = self.cell_m / 2
        cdef int check
        points[0] = [outcome.place[0] - self.state.centre[0], outcome.place[1] - self.state.centre[1]]
        for check in range(CHECKS):
            along = gate_m[3 * check] + outcome.outputs[2 * check]
            across = gate_m[3 * check + 1] + outcome.outputs[2 * check + 1]
            points[check + 1][0] = points[0][0] + east * along - north * across
            points[check + 1][1] = points[0][1] + north * along + east * across
        if not (self.learns and outcome.used and 1 < hypot(along, across) < 1e6):  # standing is no path
            return
        cdef uint64_t octant = 4 * (east > 0) + 2 * (north > 0) + (east * east > north * north)
        cdef float* flow = &self.flows[(_hash(outcome.place, reach_m) >> (64 - FLOW_BITS)) ^ octant, 0]
        # Places share a row, and the commonest keeps it, as in Boyer and Moore's majority vote.
        if flow[0] > 0 and hypot(flow[1] - points[0][0], flow[2] - points[0][1]) > 1.5 * reach_m:
            flow[0] -= 1
        else:
            flow[0] = min(flow[0] + 1, <float> 255)
            memcpy(flow + 1, points, sizeof(points))

    cdef void _predict(self, const float* hidden, const float* facing, float* outputs) noexcept:
        cdef float part[OUTPUTS]
        cdef int i
        self.by_place.predict(hidden, part)
        _turn(part, facing[0], -facing[1], outputs)
        self.by_motion.predict(hidden + self.by_place.units, part)
        for i in range(OUTPUTS):
            outputs[i] += part[i]

    cdef unsigned char* _cell(self, const double* place) noexcept:
        return &self.visits[_hash(place, self.cell_m) >> (64 - CELL_BITS)]


cdef inline uint64_t _hash(const double* place, double cell_m) noexcept:
    cdef uint64_t east = <int64_t> floor(place[0] / cell_m), north = <int64_t> floor(place[1] / cell_m)
    return east * 0x9E3779B97F4A7C15ULL + north * 0xC2B2AE3D27D4EB4FULL


cdef inline void _turn(const float* outputs, float cosine, float sine, float* turned) noexcept:
    """Rotates the corrections. The region's scales stay along and across the path."""
    cdef int i
    for i in range(0, 2 * CHECKS, 2):
        turned[i] = cosine * outputs[i] - sine * outputs[i + 1]
        turned[i + 1] = sine * outputs[i] + cosine * outputs[i + 1]
    for i in range(2 * CHECKS, OUTPUTS):
        turned[i] = outputs[i]
