"""Forecasts for all tracks in one call."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t

from noctule.edge.core.tracks import Forecasts

from noctule.edge.forecasting cimport _clock, _models, _track
from noctule.edge.forecasting._corrector cimport Corrector
from noctule.firmware_bridge cimport _arrays
from noctule.firmware_bridge._arrays cimport as_doubles, as_ids, doubles, new_doubles

cdef double FIRST_INTERVAL_S = 0.1  # until a second sample tells
cdef double SAME_TIME_S = 1e-6
cdef double LONGEST_INTERVAL_S = 1e6
cdef double LONGEST_ADVANCE = 1e3  # units; no track outlasts so long a silence
cdef double NEW_RATE = 3  # filters start afresh when their unit of time changes by this factor
cdef double FARTHEST_M = 1e12
cdef double ERRORS_TO_ASK = 5  # the ELM's unit is the size of the bank's errors, so some must have been seen
cdef double UNKNOWN_HEIGHT_RATIO = 100  # of the vertical variance to the horizontal


cdef inline bint _has_height(const double* measured, const double* covariance) noexcept:
    """A sensor without height gives zero, or a guess that it does not trust."""
    return measured[2] != 0 and covariance[14] < UNKNOWN_HEIGHT_RATIO * (covariance[0] + covariance[7])


cdef class _Slot:
    cdef int64_t id
    cdef _track.Track track


cdef class Engine:
    cdef _models.Models models
    cdef _clock.Clock clock
    cdef double fixed_step_s
    cdef double t
    cdef bint started
    cdef list slots  # in the order of the latest rows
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
        self.models.steps, self.fixed_step_s, self.corrector, self.slots = steps, step_s, corrector, []
        _models.define(&self.models, table)
        _models.retime(&self.models, FIRST_INTERVAL_S, step_s or FIRST_INTERVAL_S)

    def __dealloc__(self):
        PyMem_Free(self.models.outlooks)

    @property
    def step_s(self):
        return self.models.step_s

    def step(self, double t, ids, measured, int dimensions=3):
        """Forecasts from measured positions (N, 3) alone."""
        if not 0 < dimensions <= 3:
            raise ValueError("the number of dimensions is out of range")
        return self._step(t, as_ids(ids), as_doubles(measured), dimensions, NULL, NULL)

    def follow(self, double t, table):
        """Forecasts that continue a tracker's estimates."""
        ids, states, covariances = as_ids(table.ids), as_doubles(table.states), as_doubles(table.covariances)
        return self._step(t, ids, as_doubles(table.measured_m), 0, doubles(states, len(ids), 6),
                          doubles(covariances, len(ids), 6, 6))

    cdef object _step(self, double t, ids, measured_m, int dimensions, const double* states,
                      const double* covariances):
        cdef Py_ssize_t count = len(ids), steps = self.models.steps, row
        cdef const double* measured = doubles(measured_m, count, 3)
        cdef _track.Track* track
        cdef double* step_s
        cdef double* positions
        cdef double* spreads
        if not isfinite(t):
            raise ValueError("the time is out of range")
        cdef double elapsed_s = self._move_to(t)
        self._keep(_arrays.ids(ids), count)
        forecasts = Forecasts(
            new_doubles(&step_s, count), new_doubles(&positions, count, steps, 3),
            new_doubles(&spreads, count, steps, 3, 3),
        )
        for row in range(count):
            if states != NULL:
                dimensions = 3 if _has_height(measured + 3 * row, covariances + 36 * row) else 2
            self._observe(self._track_at(row), measured + 3 * row, dimensions)
        if self.corrector is not None:
            self._correct()
        for row in range(count):
            track, step_s[row] = self._track_at(row), self.models.step_s
            _track.write_path(track, &self.models, positions, spreads)
            if states != NULL:
                _track.follow_tracker(track, &self.models, t, elapsed_s, states + 6 * row, covariances + 36 * row,
                                      positions, spreads)
            if track.measured_s == t:
                _track.promise(track, &self.models, t)
            positions, spreads = positions + 3 * steps, spreads + 9 * steps
        return forecasts

    cdef inline _track.Track* _track_at(self, Py_ssize_t row) noexcept:
        return &(<_Slot> self.slots[row]).track

    cdef double _move_to(self, double t):
        """Times the models for a sample at `t`, and returns the time since the last."""
        cdef double elapsed_s = t - self.t if self.started else 0
        cdef double unit_s = self.models.unit_s
        cdef _Slot slot
        self.t, self.started = t, True
        if SAME_TIME_S < elapsed_s < LONGEST_INTERVAL_S and _clock.tick(&self.clock, elapsed_s):
            _models.retime(&self.models, self.clock.interval_s, self.fixed_step_s or self.clock.interval_s)
            if not 1 / NEW_RATE < self.models.unit_s / unit_s < NEW_RATE:
                for slot in self.slots:
                    slot.track.bank.samples *= slot.track.bank.samples == 1  # one sample suits any rate
        if 0 <= elapsed_s < LONGEST_ADVANCE * self.models.unit_s:
            _models.elapse(&self.models, elapsed_s)
        else:
            self.slots = []
        return elapsed_s

    cdef _keep(self, const int64_t* ids, Py_ssize_t count):
        """Puts the slots in the order of these tracks, and frees all others."""
        cdef Py_ssize_t row = 0
        cdef _Slot slot
        while row < min(count, len(self.slots)) and (<_Slot> self.slots[row]).id == ids[row]:
            row += 1
        if row == count == len(self.slots):
            return
        before, kept = {slot.id: slot for slot in self.slots}, {}
        for row in range(count):
            slot = kept[ids[row]] = before.get(ids[row]) or _Slot.__new__(_Slot)
            slot.id = ids[row]
        if len(kept) != count:
            raise ValueError("two tracks have the same id")
        self.slots = list(kept.values())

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

    cdef _correct(self):
        """Runs the ELM for the tracks that were just measured, as many at a time as it takes."""
        cdef list ready = [], batch
        cdef Py_ssize_t first, row
        cdef _Slot slot
        for slot in self.slots:
            if slot.track.measured_s == self.t and slot.track.bank.last_step.count >= ERRORS_TO_ASK:
                ready.append(slot)
        for first in range(0, len(ready), self.corrector.rows):
            batch = ready[first : first + self.corrector.rows]
            for row, slot in enumerate(batch):
                self.corrector.ask(row, &slot.track, &self.models, self.t)
            self.corrector.run(len(batch))
            for row, slot in enumerate(batch):
                self.corrector.apply(row, &slot.track.latest, self.corrector.share())
