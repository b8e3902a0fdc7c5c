"""Forecasts for all tracks in one call. Each keeps its own clock, and does its work only when it has a new sample."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from noctule.edge.core.tracks import Forecasts

from noctule.edge.estimation._space cimport dot
from noctule.edge.forecasting cimport _bank, _features, _history, _track
from noctule.edge.forecasting._gate cimport Gate, adopt
from noctule.edge.forecasting._site cimport Site, State
from noctule.firmware_bridge cimport _arrays
from noctule.firmware_bridge._arrays cimport as_doubles, as_ids, doubles, new_doubles

cdef int MOST_STEPS = 200
cdef double FIRST_INTERVAL_S = 0.1  # until a second sample tells
cdef double FIRST_SPEED_MPS = 10, FIRST_NOISE_M = 0.1  # the doubt after a single sample
cdef double SAME_TIME_S = 1e-3
cdef double FARTHEST_M = 1e11
cdef double OVERDUE_S = 0.5, OVERDUE_INTERVALS = 2.5  # after both, a track is coasting
cdef double LONGEST_UNIT_S = 5  # the gate knows no slower sensors, so a tracker does better for them
cdef double CATCHING_UP_S = 1  # a tracker that saw a target before it reported it knows more for so long
cdef int SAMPLES_TO_SET_HORIZON = 4
# Learning is the dearest step, so a track gives 8 samples a horizon when it has little company, and 4 in a crowd.
cdef double DENSEST = 1 / 8.0, SPARSEST = 1 / 4.0, SPACING_PER_TRACK = 1 / 20.0
cdef double SHORTEST_HORIZON_S = 3  # a shorter one gives no more samples a second


cdef class _Slot:
    cdef int64_t id
    cdef _track.Track track
    cdef float* hidden  # the ELM's activations for each pending forecast

    def __dealloc__(self):
        PyMem_Free(self.hidden)


cdef class Engine:
    cdef Gate gate
    cdef Site site
    cdef State own_state
    cdef State* state  # the site's, if there is one
    cdef int steps
    cdef double step_s, least_step_s, t
    cdef list slots  # in the order of the latest rows
    cdef _features.Mover* movers
    cdef Py_ssize_t capacity
    cdef public tuple own_forecast  # a track's id and its source's `ahead`, for the next call only

    def __cinit__(self, Gate gate not None, Site site, int steps, double step_s, double least_step_s):
        """A `step_s` of 0 follows each track's own interval, from `least_step_s` up. `site` may be None."""
        if not (0 < steps <= MOST_STEPS and step_s >= 0 and least_step_s >= 0):
            raise ValueError("the steps are out of range")
        self.gate, self.site, self.slots, self.t = gate, site, [], -INFINITY
        self.steps, self.step_s, self.least_step_s = steps, step_s, least_step_s
        self.state = &self.own_state if site is None else &site.state
        if not self.state.horizon_s:
            self.state.horizon_s = steps * (step_s or least_step_s)

    def __dealloc__(self):
        PyMem_Free(self.movers)

    def step(self, double t, ids, measured):
        """Forecasts from measured positions (N, 3) alone."""
        return self._step(t, as_ids(ids), as_doubles(measured), NULL, NULL, NULL)

    def follow(self, double t, table):
        """Forecasts of a tracker's tracks."""
        ids, states, covariances = as_ids(table.ids), as_doubles(table.states), as_doubles(table.covariances)
        coasting_s = as_doubles(table.coasting_s)
        return self._step(t, ids, as_doubles(table.measured_m), doubles(states, len(ids), 6),
                          doubles(covariances, len(ids), 6, 6), doubles(coasting_s, len(ids)))

    cdef object _step(self, double t, ids, measured_m, const double* states, const double* covariances,
                      const double* coasting_s):
        cdef Py_ssize_t count = len(ids), row
        cdef const double* measured = doubles(measured_m, count, 3)
        cdef const double* state = NULL
        cdef const double* covariance = NULL
        cdef double* step_s
        cdef double* positions
        cdef double* regions
        cdef list fresh = []
        if not isfinite(t):
            raise ValueError("the time is out of range")
        if t < self.t:
            self.slots = []
        self.t = t
        self._match(_arrays.ids(ids), count)
        for row in range(count):
            if states != NULL:
                state, covariance = states + 6 * row, covariances + 36 * row
            if self._observe(self.slots[row], measured + 3 * row, state, covariance,
                             0 if states == NULL else coasting_s[row]):
                fresh.append(row)
        self.own_forecast = None
        if fresh and self.state.horizon_s:
            self._consult_site(fresh, count)
        forecasts = Forecasts(
            new_doubles(&step_s, count), new_doubles(&positions, count, self.steps, 3),
            new_doubles(&regions, count, self.steps, 3, 3),
        )
        for row in range(count):
            if states != NULL:
                state, covariance = states + 6 * row, covariances + 36 * row
            step_s[row] = self._write(self._track_at(row), state, covariance, positions + 3 * self.steps * row,
                                      regions + 9 * self.steps * row)
        return forecasts

    cdef inline _track.Track* _track_at(self, Py_ssize_t row) noexcept:
        return &(<_Slot> self.slots[row]).track

    cdef _match(self, const int64_t* ids, Py_ssize_t count):
        """Puts the slots in the order of these tracks, and frees all others."""
        cdef Py_ssize_t row = 0
        cdef _Slot slot
        cdef void* movers
        while row < min(count, len(self.slots)) and (<_Slot> self.slots[row]).id == ids[row]:
            row += 1
        if row == count == len(self.slots):
            return
        if count > self.capacity:
            movers = PyMem_Realloc(self.movers, count * sizeof(_features.Mover))
            if movers == NULL:
                raise MemoryError
            self.movers, self.capacity = <_features.Mover*> movers, count
        before, slots = {slot.id: slot for slot in self.slots}, []
        for row in range(count):
            slot = before.pop(ids[row], None)
            if slot is None:
                slot = _Slot.__new__(_Slot)
                slot.id, slot.track.interval_s, slot.track.updated_s = ids[row], FIRST_INTERVAL_S, -INFINITY
            slots.append(slot)
        self.slots = slots

    cdef bint _observe(self, _Slot slot, const double* position, const double* state, const double* covariance,
                       double coasting_s) except -1:
        """Takes a measured position, or for want of any, the tracker's new estimate. Returns whether the ELM is due."""
        cdef _track.Track* track = &slot.track
        cdef bint measured = _is_place(position), is_news = self.t - coasting_s > track.updated_s + SAME_TIME_S
        cdef int place
        if is_news:
            track.updated_s = self.t - coasting_s
        if state != NULL and not (_is_place(state) and _is_place(state + 3)):
            track.bank.samples = 0
            return False
        if not measured:
            if state == NULL or not is_news or (track.bank.measured and not self._is_overdue(track)):
                return False
            position = state
        if not _bank.update(&track.bank, self.t, position, state, measured):
            return False
        if track.bank.samples == 1:
            track.history.count, track.waiting, track.kept_s = 0, 0, -INFINITY
            track.caught_up_s = self.t + (CATCHING_UP_S if state != NULL and dot(state + 3, state + 3) else 0)
        if track.bank.clock.count:
            track.interval_s = track.bank.clock.interval_s
        if not self.state.horizon_s and track.bank.samples >= SAMPLES_TO_SET_HORIZON:
            self.state.horizon_s = self.steps * track.interval_s
        self.gate.forecast(&track.bank, &track.belief, &track.path)
        if self.own_forecast is not None and self.own_forecast[0] == slot.id and state != NULL:
            adopt(&track.path, track.bank.origin, state, self.own_forecast[1], self.steps * self._step_s(track))
        _history.remember(&track.history, self.t, position, self.state.horizon_s)
        while (place := _track.settle(track, self.state)) >= 0:
            if track.pending[place].outcome.sound:
                self.site.learn(slot.hidden + place * self.site.units, &track.pending[place].outcome,
                                track.pending[place].weight)
        if not track.bank.due:  # the corrections and the region's scale hold until the next one is
            return False
        _track.prepare(track, self.state, covariance)
        return track.bank.samples > 1 and track.interval_s < 1.01 * self.state.horizon_s

    cdef inline double _step_s(self, const _track.Track* track) noexcept:
        return self.step_s or max(track.interval_s, self.least_step_s)

    cdef inline bint _is_overdue(self, const _track.Track* track) noexcept:
        return self.t - track.bank.t > max(OVERDUE_S, OVERDUE_INTERVALS * track.interval_s)

    cdef _consult_site(self, list fresh, Py_ssize_t count):
        """Runs the ELM for the rows that are due, and queues their forecasts to be judged."""
        cdef Site site = self.site
        cdef double horizon_s = self.state.horizon_s
        cdef double spacing = min(max(len(fresh) * SPACING_PER_TRACK, DENSEST), SPARSEST)
        cdef Py_ssize_t first = 0, rows, row, own
        cdef _track.Track* track
        if site is None:
            for own in fresh:
                _track.keep(self._track_at(own), 0.97 * DENSEST * horizon_s)
            return
        self._locate_all(count)
        if isnan(site.state.centre[0]):
            memcpy(site.state.centre, self._track_at(fresh[0]).bank.origin, sizeof(site.state.centre))
        while (rows := min(len(fresh) - first, site.features.shape[0])) > 0:
            for row in range(rows):
                own = fresh[first + row]
                track = self._track_at(own)
                _features.describe(&track.bank, &track.path, &track.history, horizon_s, site.state.centre, self.movers,
                                   count, own, track.latest.outcome.spread_m, &site.features[row, 0])
                if site.windows is not None:
                    _features.write_window(&track.bank, &track.history, horizon_s, &site.windows[row, 0, 0])
            site.run(rows)
            for row in range(rows):
                self._take_answer(self.slots[fresh[first + row]], row, spacing)
            first += rows

    cdef void _locate_all(self, Py_ssize_t count) noexcept:
        cdef _track.Track* track
        cdef Py_ssize_t row, i
        for row in range(count):
            track = self._track_at(row)
            if track.bank.samples < 2 or self._is_overdue(track):
                self.movers[row].position, self.movers[row].velocity = [NAN, NAN], [0, 0]
                continue
            _features.locate(&track.bank, &track.path, self.state.horizon_s, self.movers + row)
            for i in range(2):
                self.movers[row].position[i] += (self.t - track.bank.t) * self.movers[row].velocity[i]

    cdef _take_answer(self, _Slot slot, Py_ssize_t row, double spacing):
        cdef _track.Pending* latest = &slot.track.latest
        cdef int units = self.site.units
        if slot.hidden == NULL:
            slot.hidden = <float*> PyMem_Malloc(_track.PENDING * units * sizeof(float))
            if slot.hidden == NULL:
                raise MemoryError
        latest.outcome.used, latest.weight = self.site.answer(row, &latest.outcome), (spacing / DENSEST) ** 0.5
        cdef int place = _track.keep(&slot.track, 0.97 * spacing * max(self.state.horizon_s, SHORTEST_HORIZON_S))
        if place >= 0:
            self.site.note_flow(&latest.outcome, latest.mean[0])
            memcpy(slot.hidden + place * units, &self.site.hidden[row, 0], units * sizeof(float))

    cdef double _write(self, const _track.Track* track, const double* state, const double* covariance,
                       double* positions, double* regions) noexcept:
        """Returns the step."""
        cdef double step_s = self._step_s(track)
        cdef double still[6]
        cdef double doubt[36]
        cdef int i
        cdef bint is_new = track.bank.samples < 2 or self.t < track.caught_up_s
        if state != NULL and (is_new or self._is_overdue(track) or track.interval_s > LONGEST_UNIT_S):
            _track.write_line(state, covariance, step_s, self.steps, positions, regions)
        elif track.bank.samples < 2:
            memset(doubt, 0, sizeof(doubt))
            for i in range(3):
                still[i], still[3 + i] = track.bank.origin[i], 0
                doubt[7 * i], doubt[7 * (3 + i)] = FIRST_NOISE_M**2, FIRST_SPEED_MPS**2
            _track.write_line(still, doubt, step_s, self.steps, positions, regions)
        else:
            _track.write_path(track, self.t - track.bank.t, step_s, self.steps, self.state.horizon_s or 1, covariance,
                              positions, regions)
        return step_s


cdef inline bint _is_place(const double* position) noexcept:
    return fabs(position[0]) + fabs(position[1]) + fabs(position[2]) < 2 * FARTHEST_M
