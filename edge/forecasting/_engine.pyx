"""Forecasts for all tracks in one call."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t

import numpy as np

from noctule.edge.forecasting cimport _clock, _models, _track
from noctule.edge.forecasting._corrector cimport Corrector

cdef double FIRST_INTERVAL_S = 0.1  # until a second sample tells
cdef double SAME_TIME_S = 1e-6
cdef double LONGEST_INTERVAL_S = 1e6
cdef double LONGEST_ADVANCE = 1e3  # units; no track outlasts so long a silence
cdef double NEW_RATE = 3  # filters start afresh when their unit of time changes by this factor
cdef double FARTHEST_M = 1e12
cdef double ERRORS_TO_ASK = 5  # the ELM's unit is the size of the bank's errors, so some must have been seen


cdef class _Slot:
    cdef _track.Track track


cdef class Engine:
    cdef _models.Models models
    cdef _clock.Clock clock
    cdef double fixed_step_s
    cdef double t
    cdef bint started
    cdef dict slots
    cdef Corrector corrector

    def __cinit__(self, const double[:, ::1] table, int steps, double step_s, Corrector corrector=None):
        """A `step_s` of 0 follows the input's own interval."""
        if (table.shape[0], table.shape[1]) != (_models.FILTERS, _models.COLUMNS):
            raise ValueError("the table of filters has the wrong shape")
        if not (0 < steps <= _models.MAX_STEPS and 0 <= step_s <= LONGEST_INTERVAL_S):
            raise ValueError("the steps are out of range")
        self.models.outlooks = <_models.Outlook*> PyMem_Malloc((steps + 1) * sizeof(_models.Outlook))
        if self.models.outlooks == NULL:
            raise MemoryError
        self.models.steps, self.fixed_step_s, self.corrector, self.slots = steps, step_s, corrector, {}
        _models.define(&self.models, table)
        _models.retime(&self.models, FIRST_INTERVAL_S, step_s or FIRST_INTERVAL_S)

    def __dealloc__(self):
        PyMem_Free(self.models.outlooks)

    @property
    def step_s(self):
        return self.models.step_s

    def step(self, double t, const int64_t[::1] ids, const double[:, ::1] measured, int dimensions=3,
             const double[:, ::1] states=None, const double[:, :, ::1] covariances=None):
        """Positions (N, steps, 3) and covariances (N, steps, 3, 3). `states` and `covariances` are a tracker's."""
        cdef Py_ssize_t count = ids.shape[0], row
        cdef _Slot slot
        if not isfinite(t) or not 0 < dimensions <= 3:
            raise ValueError("the time or the number of dimensions is out of range")
        if (measured.shape[0], measured.shape[1]) != (count, 3) or not _fits_tracker(count, states, covariances):
            raise ValueError("the shapes do not match")
        cdef double elapsed_s = self._move_to(t)
        cdef list slots = self._keep(ids)
        paths, regions = np.empty((count, self.models.steps, 3)), np.empty((count, self.models.steps, 3, 3))
        cdef double[:, :, ::1] positions = paths
        cdef double[:, :, :, ::1] spreads = regions

        for row in range(count):
            slot = slots[row]
            if states is not None:
                dimensions = 2 if measured[row, 2] == 0 else 3  # a sensor without height gives none
            with nogil:
                self._observe(&slot.track, &measured[row, 0], dimensions)
        if self.corrector is not None:
            self._correct(slots)
        for row in range(count):
            slot = slots[row]
            with nogil:
                _track.write_path(&slot.track, &self.models, &positions[row, 0, 0], &spreads[row, 0, 0, 0])
                if states is not None:
                    _track.follow_tracker(&slot.track, &self.models, t, elapsed_s, &states[row, 0],
                                          &covariances[row, 0, 0], &positions[row, 0, 0], &spreads[row, 0, 0, 0])
                if slot.track.measured_s == t:
                    _track.promise(&slot.track, &self.models, t)
        return paths, regions

    cdef double _move_to(self, double t):
        """Times the models for a sample at `t`, and returns the time since the last."""
        cdef double elapsed_s = t - self.t if self.started else 0
        cdef double unit_s = self.models.unit_s
        cdef _Slot slot
        self.t, self.started = t, True
        if SAME_TIME_S < elapsed_s < LONGEST_INTERVAL_S and _clock.tick(&self.clock, elapsed_s):
            _models.retime(&self.models, self.clock.interval_s, self.fixed_step_s or self.clock.interval_s)
            if not 1 / NEW_RATE < self.models.unit_s / unit_s < NEW_RATE:
                for slot in self.slots.values():
                    slot.track.bank.samples *= slot.track.bank.samples == 1  # one sample suits any rate
        if 0 <= elapsed_s < LONGEST_ADVANCE * self.models.unit_s:
            _models.elapse(&self.models, elapsed_s)
        else:
            self.slots = {}
        return elapsed_s

    cdef list _keep(self, const int64_t[::1] ids):
        """The slots of these tracks. All others are freed."""
        cdef dict kept = {}
        cdef Py_ssize_t row
        for row in range(ids.shape[0]):
            kept[ids[row]] = self.slots.get(ids[row]) or _Slot.__new__(_Slot)
        if len(kept) != ids.shape[0]:
            raise ValueError("two tracks have the same id")
        self.slots = kept
        return list(kept.values())

    cdef void _observe(self, _track.Track* track, const double* position, int dimensions) noexcept nogil:
        cdef const _track.Promise* due
        cdef double errors[3]
        cdef bint measured = fabs(position[0]) + fabs(position[1]) + fabs(position[2]) < FARTHEST_M
        measured = _track.observe(track, &self.models, self.t, position if measured else NULL)
        while measured:
            due = _track.settle(track, &self.models, self.t, dimensions, errors)
            if due == NULL:
                break
            if due.asked:
                self.corrector.learn(due, errors)
        _track.prepare(track, &self.models, self.t)

    cdef _correct(self, list slots):
        """Runs the ELM for the tracks that were just measured, as many at a time as it takes."""
        cdef list ready = [], batch
        cdef Py_ssize_t first, row
        cdef _Slot slot
        for slot in slots:
            if slot.track.measured_s == self.t and slot.track.bank.last_step.count >= ERRORS_TO_ASK:
                ready.append(slot)
        for first in range(0, len(ready), self.corrector.rows):
            batch = ready[first : first + self.corrector.rows]
            for row, slot in enumerate(batch):
                self.corrector.ask(row, &slot.track, &self.models, self.t)
            self.corrector.run(len(batch))
            for row, slot in enumerate(batch):
                self.corrector.apply(row, &slot.track.latest, self.corrector.share())


cdef bint _fits_tracker(Py_ssize_t count, const double[:, ::1] states, const double[:, :, ::1] covariances):
    if states is None or covariances is None:
        return states is None
    return (
        states.shape[0] == covariances.shape[0] == count
        and states.shape[1] == covariances.shape[1] == covariances.shape[2] == 6
    )
