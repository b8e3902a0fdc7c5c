"""The learned filter's bookkeeping for all tracks: their windows, the corrections, and when to trust them."""

import numpy as np

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memmove

from noctule.edge.inference._guard cimport Guard
from noctule.edge.inference._window cimport (
    FEATURES, MAX_LENGTH, MIN_LENGTH, Frame, Sample, Scale, Vector, describe, frame_of, read_scale, to_world,
)


cdef struct TrackWindow:
    int64_t id
    int count
    bint proposed  # whether the model gave `proposal` for the newest sample
    Vector proposal
    Sample* samples  # the oldest first


cdef inline double miss2(Vector start, const Sample* before, const Sample* now) noexcept nogil:
    """How far a measurement falls from where `start` and the filter's velocity led, squared."""
    cdef double dt = now.t - before.t
    cdef double east = start.x + before.velocity.x * dt - now.measured.x
    cdef double north = start.y + before.velocity.y * dt - now.measured.y
    return east * east + north * north


cdef class Windows:
    cdef TrackWindow* tracks  # the first `live` follow the rows of the latest table
    cdef Sample* store
    cdef int length, capacity, live, pending
    cdef Scale scale
    cdef bint has_spread
    cdef float[:, :, ::1] features, corrections
    cdef float[:, ::1] spreads
    cdef int[::1] rows  # the table's row for each row of the model
    cdef readonly Guard guard

    def __cinit__(self, model, properties):
        self.features, self.corrections = model.inputs["window"], model.outputs["correction"]
        self.capacity, self.length = self.features.shape[0], min(self.features.shape[1], MAX_LENGTH + 1)
        self.has_spread = "spread" in model.outputs
        self.spreads = model.outputs["spread"] if self.has_spread else np.zeros((self.capacity, 2), np.float32)
        self.guard = Guard(*model.input_range("window"), trusted=False)
        if (
            not MIN_LENGTH <= self.length <= MAX_LENGTH
            or not self.features.shape[2] == self.guard.features == FEATURES
            or np.shape(self.corrections) != (self.capacity, self.length, 2)
            or np.shape(self.spreads) != (self.capacity, 2)
        ):
            raise ValueError(f"it must take {MIN_LENGTH} to {MAX_LENGTH} measurements, and correct each")
        self.scale = read_scale(properties)
        self.rows = np.zeros(self.capacity, np.intc)
        # Twice the capacity, so that a table of new tracks fits beside those about to be forgotten.
        self.tracks = <TrackWindow*> PyMem_Calloc(2 * self.capacity, sizeof(TrackWindow))
        self.store = <Sample*> PyMem_Calloc(2 * self.capacity * self.length, sizeof(Sample))
        if not self.tracks or not self.store:
            raise MemoryError
        for slot in range(2 * self.capacity):
            self.tracks[slot].samples = self.store + <Py_ssize_t> slot * self.length

    def __dealloc__(self):
        PyMem_Free(self.tracks)
        PyMem_Free(self.store)

    def gather(self, double t, table, const double[:] sensor_m):
        cdef const int64_t[:] ids = table.ids
        cdef const double[:, :] states = table.states, measured = table.measured_m
        cdef Py_ssize_t count = ids.shape[0]
        if not count == states.shape[0] == measured.shape[0] or states.shape[1] != 6 or measured.shape[1] != 3:
            raise ValueError("the table's columns differ in shape")
        if sensor_m.shape[0] < 2:
            raise ValueError("the sensor's position needs east and north")
        cdef int row, served = min(count, self.capacity)
        cdef Sample sample
        sample.t, sample.sensor = t, Vector(sensor_m[0], sensor_m[1])
        with nogil:
            self.pending = 0
            for row in range(served):
                self.move_to_row(ids[row], row)
                sample.measured = Vector(measured[row, 0], measured[row, 1])
                sample.filtered = Vector(states[row, 0], states[row, 1])
                sample.velocity = Vector(states[row, 3], states[row, 4])
                if self.append(&self.tracks[row], &sample) and self.feed(&self.tracks[row]):
                    self.rows[self.pending] = row
                    self.pending += 1
            self.live = served
        return self.pending

    def apply(self, double[:, ::1] states, double[:, :, ::1] covariances):
        if self.live > min(states.shape[0], covariances.shape[0]) or not (
            states.shape[1] == covariances.shape[1] == covariances.shape[2] == 6
        ):
            raise ValueError("not the table that was gathered")
        cdef int index, row
        with nogil:
            for index in range(self.pending):
                row = self.rows[index]
                self.correct(index, &self.tracks[row], &states[row, 0], &covariances[row, 0, 0])
            self.pending = 0

    cdef void move_to_row(self, int64_t id, int row) noexcept nogil:
        """Tables keep their order, so the search usually ends at once."""
        cdef int slot = row
        while slot < self.live and self.tracks[slot].id != id:
            slot += 1
        if slot >= self.live:
            self.tracks[slot].id, self.tracks[slot].count, self.tracks[slot].proposed = id, 0, False
            self.live = slot + 1
        self.tracks[row], self.tracks[slot] = self.tracks[slot], self.tracks[row]

    cdef bint append(self, TrackWindow* track, const Sample* sample) noexcept nogil:
        """Whether the sample is a new measurement that leaves the window full."""
        if not isfinite(sample.t + sample.measured.x + sample.measured.y):
            return False
        if track.count and sample.t <= track.samples[track.count - 1].t:
            return False
        if track.proposed:
            self.compare(track.proposal, &track.samples[track.count - 1], sample)
            track.proposed = False
        if track.count == self.length:
            track.count -= 1
            memmove(track.samples, track.samples + 1, track.count * sizeof(Sample))
        track.samples[track.count] = sample[0]
        track.count += 1
        return track.count == self.length

    cdef void compare(self, Vector proposal, const Sample* before, const Sample* now) noexcept nogil:
        """Judges both estimates by the next measurement, whose noise neither has seen."""
        self.guard.compare(miss2(proposal, before, now), miss2(before.filtered, before, now))

    cdef bint feed(self, const TrackWindow* track) noexcept nogil:
        """Describes a window in the model's next row, and says whether training saw its like."""
        cdef float* features = &self.features[self.pending, 0, 0]
        describe(track.samples, self.length, &self.scale, features)
        return self.guard.rows_in_range(features, self.length) or self.guard.accept(False)

    cdef void correct(self, int index, TrackWindow* track, double* state, double* covariance) noexcept nogil:
        cdef int last = self.length - 1
        cdef const Sample* newest = &track.samples[last]
        cdef Frame frame = frame_of(newest, &self.scale)
        cdef Vector shift = to_world(&frame, Vector(self.corrections[index, last, 0], self.corrections[index, last, 1]))
        cdef Vector spread = Vector(self.spreads[index, 0], self.spreads[index, 1])
        if not isfinite(shift.x + shift.y + spread.x + spread.y):
            self.guard.accept(False)
            return
        track.proposal, track.proposed = Vector(newest.measured.x + shift.x, newest.measured.y + shift.y), True
        if not self.guard.accept(True):
            return
        state[0], state[1] = track.proposal.x, track.proposal.y
        if spread.x > 0 and spread.y > 0:
            set_spread(covariance, to_world(&frame, Vector(spread.x, 0)), to_world(&frame, Vector(0, spread.y)))


cdef void set_spread(double* covariance, Vector along, Vector across) noexcept nogil:
    """Replaces the horizontal position's part of a 6 x 6 covariance. Its old ties to the rest no longer hold."""
    cdef int axis, other
    for axis in range(2):
        for other in range(2, 6):
            covariance[6 * axis + other] = covariance[6 * other + axis] = 0
    covariance[0] = along.x * along.x + across.x * across.x
    covariance[1] = covariance[6] = along.x * along.y + across.x * across.y
    covariance[7] = along.y * along.y + across.y * across.y
