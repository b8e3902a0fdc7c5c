"""Gives each track that a frame saw a verdict: the log odds that its points come from a target, and not from a ghost.

A perceptron runs here. Any other model reads a window of each track's features through a runtime,
for all tracks in one call, and may place the body's centre too. The guard falls back from either to a rule.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memmove

from noctule.edge.inference._dense cimport dense, rectify
from noctule.edge.tracking cimport _features
from noctule.edge.tracking._evidence cimport DOMINANCE, FEATURE_COUNT, is_same_step

cdef enum:
    WIDTH = 32

PERCEPTRON_WIDTH = WIDTH
PERCEPTRON_SIZE = (FEATURE_COUNT + 1) * WIDTH + (WIDTH + 1) * WIDTH + WIDTH + 1
MAX_ROWS = MAX_TARGETS

cdef double MAX_LOG_ODDS = 7
cdef double RULE_LOG_ODDS = 3, RULE_PER_DOMINANCE = 5


@cython.final
cdef class Classifier:
    """Serves one tracker. Without a `guard`, it has only the rule; with one, it needs `layers` or a `model`.

    `layers` are a perceptron's three, each with a row of weights for each input and then one of biases.
    """

    def __init__(self, Guard guard=None, layers=None, model=None, int length=1, double step_s=INFINITY):
        self.guard, self.model, self.length, self.step_s = guard, model, length, step_s
        self.windows = np.zeros((MAX_TARGETS, length, FEATURE_COUNT), np.float32)
        if guard is None:
            return
        if model is None:
            self.layers = layers
            fits = len(self.layers) == PERCEPTRON_SIZE
        else:
            self.inputs, self.log_odds = model.inputs["window"], model.outputs["log_odds"]
            self.centres_m = model.outputs.get("centre", np.zeros((MAX_TARGETS, 2), np.float32))
            shapes = np.shape(self.inputs), np.shape(self.log_odds), np.shape(self.centres_m)
            fits = shapes == (np.shape(self.windows), (MAX_TARGETS, 1), (MAX_TARGETS, 2))
        if not fits or guard.features != FEATURE_COUNT:
            raise ValueError("its tensors are not those of a classifier")

    cdef int judge(self, TrackList* tracks, const Sensor* sensor) except -1:
        cdef Target* waiting[MAX_TARGETS]
        cdef Target* target
        cdef const Stamp* stamp
        cdef const float* newest
        cdef bint due = False
        cdef int i, count = 0
        for i in range(tracks.count):
            target = tracks.targets[i]
            if not target.on_trial:
                continue
            if not tracks.rejects_ghosts or sensor.gives_echoes or _features.is_wanted_scenery(sensor, target):
                _set_verdict(target, MAX_LOG_ODDS)
                continue
            if target.evidence.reviewed_s < tracks.t:
                continue
            stamp = self.note(tracks, sensor, target)
            newest = self.window_of(tracks, target) + (self.length - 1) * FEATURE_COUNT
            if self.guard is None or not self.guard.accept(self.guard.rows_in_range(newest, 1)):
                _set_verdict(target, _by_rule(target))
            elif self.model is None:
                _set_verdict(target, _by_perceptron(&self.layers[0], newest))
            else:
                waiting[count] = target
                count += 1
                due |= not is_same_step(tracks.t, stamp.answered_s, self.step_s)
        return self._ask_model(tracks, sensor, waiting, count) if due else 0

    cdef float* window_of(self, const TrackList* tracks, const Target* target) noexcept nogil:
        return &self.windows[target - &tracks.storage[0], 0, 0]

    cdef Stamp* note(self, const TrackList* tracks, const Sensor* sensor, const Target* target) noexcept nogil:
        """A window ends with the present features. Its earlier rows lie `step_s` apart, or repeat the first."""
        cdef Stamp* stamp = &self.stamps[target - &tracks.storage[0]]
        cdef float* window = self.window_of(tracks, target)
        cdef int row, earlier = (self.length - 1) * FEATURE_COUNT
        if earlier and not is_same_step(tracks.t, stamp.stepped_s, self.step_s):
            memmove(window, window + FEATURE_COUNT, earlier * sizeof(float))
            stamp.stepped_s = tracks.t
        _features.describe(tracks, sensor, target, window + earlier)
        if stamp.serial != target.serial:
            stamp[0] = Stamp(target.serial, tracks.t, -INFINITY)
            for row in range(self.length - 1):
                memcpy(window + row * FEATURE_COUNT, window + earlier, FEATURE_COUNT * sizeof(float))
        return stamp

    cdef int _ask_model(self, const TrackList* tracks, const Sensor* sensor, Target** waiting, int count) except -1:
        cdef Target* target
        cdef double out[2]
        cdef int row
        for row in range(count):
            memcpy(&self.inputs[row, 0, 0], self.window_of(tracks, waiting[row]),
                   self.length * FEATURE_COUNT * sizeof(float))
        self.model.run(count)
        for row in range(count):
            target = waiting[row]
            self.stamps[target - &tracks.storage[0]].answered_s = tracks.t
            _set_verdict(target, self.log_odds[row, 0])
            if isfinite(self.centres_m[row, 0] + self.centres_m[row, 1]):
                _features.outward(sensor, target.motion.x, out)
                target.to_centre[0] = out[0] * self.centres_m[row, 0] - out[1] * self.centres_m[row, 1]
                target.to_centre[1] = out[1] * self.centres_m[row, 0] + out[0] * self.centres_m[row, 1]
        return 0


cdef inline void _set_verdict(Target* target, double log_odds) noexcept nogil:
    target.verdict = min(max(log_odds if isfinite(log_odds) else _by_rule(target), -MAX_LOG_ODDS), MAX_LOG_ODDS)
    target.to_centre[0] = target.to_centre[1] = 0


cdef inline double _by_rule(const Target* target) noexcept nogil:
    """The classical estimate: a ghost has fewer points than some track that is no further away."""
    return RULE_LOG_ODDS - RULE_PER_DOMINANCE * target.evidence.means[<int> DOMINANCE]


cdef inline double _by_perceptron(const float* weights, const float* features) noexcept nogil:
    cdef float first[WIDTH]
    cdef float second[WIDTH]
    cdef float log_odds
    dense(features, FEATURE_COUNT, weights, WIDTH, first, WIDTH)
    rectify(first, WIDTH)
    weights += (FEATURE_COUNT + 1) * WIDTH
    dense(first, WIDTH, weights, WIDTH, second, WIDTH)
    rectify(second, WIDTH)
    dense(second, WIDTH, weights + (WIDTH + 1) * WIDTH, 1, &log_odds, 1)
    return log_odds
