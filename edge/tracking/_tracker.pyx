"""The multi-target tracker's frame step."""

from noctule.firmware_bridge.errors import NoctuleError

from libc.math cimport INFINITY, isfinite
from libc.stdlib cimport calloc, free

from noctule.edge.estimation cimport _imm, _table
from noctule.edge.tracking cimport _clutter, _management, _sensor, _target
from noctule.edge.tracking._association cimport Association, associate
from noctule.edge.tracking._clutter cimport Clutter
from noctule.edge.tracking._confirmation cimport confirm, split_pairs
from noctule.edge.estimation._imm cimport Mixture
from noctule.edge.estimation._motion cimport Estimate
from noctule.edge.tracking._track_list cimport MAX_TRACKS, TrackList, bank_of
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target
from noctule.edge.estimation._timeline cimport LATE, RESTARTED, TOO_LATE, Arrival, Timeline, arrive, seconds
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, length

cdef double LEAVING_S = 0.5


cdef struct State:
    Timeline timeline
    Sensor sensor
    Clutter clutter
    Association association
    TrackList tracks


cdef class TrackerKernel:
    cdef State* state

    def __cinit__(self):
        self.state = <State*> calloc(1, sizeof(State))  # pages that a small scene never touches take no memory
        if self.state == NULL:
            raise MemoryError

    def __init__(self, settings):
        self.state.timeline.max_late_s = settings.max_late_s
        _sensor.configure(&self.state.sensor, settings)
        _management.configure(&self.state.tracks, settings)

    def __dealloc__(self):
        free(self.state)

    @property
    def counts(self):
        """What was dropped or came late, for the node's health."""
        return {
            "bad_points": self.state.sensor.bad_points,
            "excess_points": self.state.sensor.excess_points,
            "stale_points": self.state.sensor.stale_points,
            "refused_tracks": self.state.tracks.refused_tracks,
            "late_frames": self.state.timeline.late,
            "dropped_frames": self.state.timeline.dropped,
        }

    def update(self, t, points, pose=None):
        """The tracks after a frame of (N, 5) points: x, y, z, Doppler and SNR in the sensor's axes."""
        cdef double time_s = seconds(t)
        points = _rows(points, 5, "points need rows of x, y, z, Doppler and SNR")
        cdef Py_ssize_t count = len(points)
        cdef const double* rows = doubles(points, count, 5)
        cdef Arrival arrival = self._arrive(time_s, pose)
        if arrival != TOO_LATE:
            with nogil:
                _sensor.read_points(&self.state.sensor, time_s, rows, count)
                _step(self.state, time_s, arrival)
        return self._tracks(self.state.tracks.t, arrival != TOO_LATE and arrival != LATE)

    def update_echoes(self, t, echoes, pose=None):
        """The tracks after a frame of echoes. Each echo is a whole target, and still ones are tracked too."""
        cdef double time_s = seconds(t)
        values = _rows(echoes.values, 3, "echoes need rows of range, azimuth and speed")
        variances = _rows(echoes.variances, 3, "echoes need three variances each")
        snr_db = _rows([echoes.snr_db], len(values), "echoes need an SNR each")
        cdef Py_ssize_t count = len(values)
        if not count == len(variances) == snr_db.size:
            raise NoctuleError("echoes need as many variances and SNRs as values")
        cdef Arrival arrival = self._arrive(time_s, pose)
        if arrival != TOO_LATE:
            _sensor.read_echoes(&self.state.sensor, doubles(values, count, 3), doubles(variances, count, 3),
                                doubles(snr_db, count), count)
            with nogil:
                _step(self.state, time_s, arrival)
        return self._tracks(self.state.tracks.t, arrival != TOO_LATE and arrival != LATE)

    def coast(self, t):
        """The tracks at a time for which no frame came. A frame from before `t` may still follow."""
        cdef double time_s = seconds(t)
        _management.expire(&self.state.tracks, time_s)
        return self._tracks(max(time_s, self.state.tracks.t), False)

    cdef Arrival _arrive(self, double t, pose) except *:
        _sensor.place(&self.state.sensor, pose)
        return arrive(&self.state.timeline, self.state.tracks.t - t)

    cdef object _tracks(self, double t, bint measured):
        cdef const Target* shown[MAX_TRACKS]
        cdef const TrackList* tracks = &self.state.tracks
        cdef const Target* target
        cdef Estimate motion
        cdef int row, rows = _list_shown(self.state, shown)
        cdef _table.Columns columns
        table = _table.new_table(&columns, rows)
        for row in range(rows):
            target = shown[row]
            _motion_at(tracks, target, t, &motion)
            _sensor.add_lasting_errors(&self.state.sensor, motion.x, motion.P)
            _table.put(&columns, row, target.id, 3, &motion, t - target.seen_s,
                       <double*> target.measured if measured and target.seen else NULL)
        return table


cdef object _rows(values, int columns, str need):
    try:
        rows = as_doubles(values)
    except (TypeError, ValueError):
        raise NoctuleError(f"{need}, as numbers") from None
    if length(rows, 1) == columns and length(rows, 2) < 0:
        return rows
    if rows.size:
        raise NoctuleError(f"{need}; got shape {rows.shape}")
    return rows.reshape(0, columns)


cdef void _step(State* state, double t, Arrival arrival) noexcept nogil:
    cdef TrackList* tracks = &state.tracks
    cdef Sensor* sensor = &state.sensor
    cdef Association* association = &state.association
    cdef int i
    if arrival == LATE:
        _step_back(state, tracks.t - t)
        return
    if arrival == RESTARTED:
        tracks.count, tracks.t = 0, -INFINITY
    cdef double dt = t - tracks.t if isfinite(tracks.t) else 0
    _management.advance(tracks, t)
    _clutter.rate(&state.clutter, sensor, tracks.interval_s)
    associate(association, tracks, sensor, 0)
    for i in range(tracks.count):
        tracks.targets[i].seen = False
        if association.matches[i] != NULL:
            _management.hit(tracks, sensor, tracks.targets[i], association.matches[i], association.evidence[i])
    for i in range(association.cluster_count):
        if association.matrix.columns[i].row < 0:
            _management.initiate(tracks, sensor, &association.clusters[i])
    _management.prune(tracks, sensor, dt)
    confirm(tracks, sensor)
    split_pairs(tracks)
    _clutter.learn(&state.clutter, sensor, dt)


cdef void _step_back(State* state, double age_s) noexcept nogil:
    """An out-of-sequence frame corrects the tracks that it sees, and neither starts nor ends any."""
    cdef TrackList* tracks = &state.tracks
    cdef Target* target
    cdef int i
    _clutter.rate(&state.clutter, &state.sensor, tracks.interval_s)
    associate(&state.association, tracks, &state.sensor, age_s)
    for i in range(tracks.count):
        target = tracks.targets[i]
        if state.association.matches[i] != NULL:
            _target.update(target, bank_of(tracks, target), &state.sensor, state.association.matches[i], age_s)
            target.seen_s = max(target.seen_s, tracks.t - age_s)


cdef int _list_shown(const State* state, const Target** shown) noexcept nogil:
    """The tracks in order of id. Those that coast out of view are left out, and keep their id in case they return."""
    cdef bint knows_view = _clutter.fills_view(&state.clutter)
    cdef const Target* target
    cdef int i, place, count = 0
    for i in range(state.tracks.count):
        target = state.tracks.targets[i]
        if target.id and (target.seen or not (knows_view and _is_leaving(&state.sensor, target))):
            place = count
            while place > 0 and shown[place - 1].id > target.id:
                shown[place] = shown[place - 1]
                place -= 1
            shown[place] = target
            count += 1
    return count


cdef inline bint _is_leaving(const Sensor* sensor, const Target* target) noexcept nogil:
    cdef double ahead[3]
    cdef int i
    for i in range(3):
        ahead[i] = target.motion.x[i] + LEAVING_S * (target.motion.x[3 + i] - sensor.velocity[i])
    return not _sensor.has_seen(sensor, ahead)


cdef void _motion_at(const TrackList* tracks, const Target* target, double t, Estimate* motion) noexcept nogil:
    cdef Mixture ahead
    if t == tracks.t or target.held:
        motion[0] = target.motion
    else:
        ahead = target.mixture
        _imm.predict(&tracks.track_bank, &ahead, t - tracks.t, _target.noise_scale(target), NULL)
        _imm.combine(&tracks.track_bank, &ahead, motion)
