"""The ELM's place in a forecast: it corrects the bank's last step, as far as its recent record allows."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

import numpy as np

from noctule.edge.estimation._space cimport dot, out_of_frame
from noctule.edge.forecasting cimport _features
from noctule.edge.forecasting._fading cimport clip
from noctule.edge.forecasting._learner cimport MAX_HIDDEN, agree, best_share

cdef double RECORD_MEMORY = 1000  # forecasts
cdef double TRUST = 30
cdef double FAMILIARITY_MEMORY = 50  # forecasts
cdef double TYPICAL_SQUARE = 3  # of an error in units of the scales; larger ones count for less than their square
cdef double WILDEST = 100  # an output beyond it comes from a broken model


cdef class Corrector:
    def __init__(self, run, features, answers, hidden, low, high, Learner learner=None):
        """`run(n)` makes the first n rows of `answers` and `hidden` from those of `features`, or of `windows`.

        The features that the kernel fills come first in a row. `low` and `high` bound the familiar ones.
        """
        self.run, self.learner = run, learner
        self.features, self.answers, self.hidden, self.low, self.high = features, answers, hidden, low, high
        self.rows, columns = features.shape
        if (
            columns < _features.FEATURES
            or self.rows == 0
            or (answers.shape, len(hidden), len(low), len(high)) != ((self.rows, 3), self.rows, columns, columns)
            or hidden.shape[1] > MAX_HIDDEN
            or (learner is not None and learner.size != hidden.shape[1])
        ):
            raise ValueError("the shapes do not match")
        self.windows = np.zeros((self.rows, 3, _features.WINDOW))
        self.bases = np.zeros((self.rows, 4, 3))

    cpdef double share(self) noexcept:
        """The part of the correction that is used. It reaches 0 where the whole would do worse than the bank."""
        return clip(2 * best_share(&self.agreement, TRUST) - 1, 0, 1)

    cdef void ask(self, Py_ssize_t row, Track* track, const Models* models, double t) noexcept nogil:
        """Also fills `bases[row]`: the bank's forecast in the world, then the world vector of each unit answer."""
        cdef Promise* latest = &track.latest
        cdef int axis, i
        _features.describe(
            &track.bank, &track.history, models, &latest.bank, t, &self.features[row, 0],
            <double[_features.WINDOW]*> &self.windows[row, 0, 0], latest.scales,
        )
        out_of_frame(latest.frame, latest.bank.mean, latest.origin, &self.bases[row, 0, 0])
        for axis in range(3):
            for i in range(3):
                self.bases[row, 1 + axis, i] = latest.scales[axis] * latest.frame[3 * axis + i]
        latest.asked = True

    cdef void apply(self, Py_ssize_t row, Promise* latest, double share) noexcept nogil:
        cdef int axis
        latest.asked = self._is_familiar(row)
        self.unfamiliar += ((not latest.asked) - self.unfamiliar) / FAMILIARITY_MEMORY
        if not latest.asked:
            return
        for axis in range(3):
            latest.answer[axis] = latest.trained_answer[axis] = self.answers[row, axis]
        if self.learner is not None:
            memcpy(latest.hidden, &self.hidden[row, 0], self.learner.size * sizeof(float))
            self.learner.add_answer(latest.hidden, latest.answer)
        for axis in range(3):
            latest.correction[axis] = share * latest.scales[axis] * latest.answer[axis]

    cdef void learn(self, const Promise* due, const double* errors) noexcept nogil:
        """`errors` are the bank's, for a forecast that the ELM was asked about."""
        cdef double wanted[3]
        cdef double change[3]
        cdef double scale2 = dot(due.scales, due.scales), weight
        cdef int axis
        for axis in range(3):
            wanted[axis] = errors[axis] / due.scales[axis] - due.trained_answer[axis]
            change[axis] = due.scales[axis] * due.answer[axis]
        weight = 3 / sqrt(scale2 * (scale2 + dot(errors, errors)))
        agree(&self.agreement, weight * dot(errors, change), weight * dot(change, change), RECORD_MEMORY)
        if self.learner is not None:
            self.learner.learn(due.hidden, wanted, 1 / sqrt(1 + dot(wanted, wanted) / TYPICAL_SQUARE))

    cdef bint _is_familiar(self, Py_ssize_t row) noexcept nogil:
        """Also false where anything is not a number."""
        cdef bint familiar = True
        cdef Py_ssize_t i
        for i in range(self.features.shape[1]):
            familiar &= (self.low[i] <= self.features[row, i]) & (self.features[row, i] <= self.high[i])
        for i in range(3):
            familiar &= fabs(self.answers[row, i]) < WILDEST
        for i in range(self.hidden.shape[1]):
            familiar &= fabs(self.hidden[row, i]) < WILDEST
        return familiar
