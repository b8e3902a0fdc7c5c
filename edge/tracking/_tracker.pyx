"""The multi-target tracker's frame step."""

from noctule.firmware_bridge.errors import NoctuleError

from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdlib cimport calloc, free

from noctule.edge.estimation cimport _imm, _table
from noctule.edge.estimation._imm cimport Mixture
from noctule.edge.estimation._motion cimport Estimate
from noctule.edge.estimation._timeline cimport LATE, RESTARTED, TOO_LATE, Arrival, Timeline, arrive, seconds
from noctule.edge.tracking cimport _clutter, _existence, _features, _management, _room, _sensor, _target
from noctule.edge.tracking._association cimport Association, associate
from noctule.edge.tracking._classifier cimport Classifier
from noctule.edge.tracking._clutter cimport Clutter
from noctule.edge.tracking._confirmation cimport choose_for_trial, confirm, split_pairs
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._steadiness cimport Steadiness, find_stirring
from noctule.edge.tracking._target cimport Target
from noctule.edge.tracking._track_list cimport MAX_TRACKS, TrackList, models_of
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, length, new_doubles

cdef double HEADING_SIGMA_RAD = 0.0349  # 2 degrees


cdef struct State:
    Timeline timeline
    Sensor sensor
    Clutter clutter
    Steadiness steadiness
    Association association
    TrackList tracks


cdef class TrackerKernel:
    cdef State* state
    cdef readonly Classifier classifier
    cdef readonly object corrector  # of a moving sensor's pose; None until it first moves
    cdef public double heading_sigma_rad  # what the corrector expects of the compass
    cdef bint corrects_pose

    def __cinit__(self):
        self.state = <State*> calloc(1, sizeof(State))  # pages that a small scene never touches take no memory
        if self.state == NULL:
            raise MemoryError

    def __init__(self, settings, Classifier classifier not None):
        self.classifier = classifier
        self.state.timeline.max_late_s = settings.max_late_s
        _sensor.configure(&self.state.sensor, settings)
        _management.configure(&self.state.tracks, settings)
        self.corrects_pose, self.heading_sigma_rad = settings.correct_pose, HEADING_SIGMA_RAD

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
            if pose is not None and self.corrects_pose and (self.state.sensor.flying or self.corrector is not None):
                self._correct_pose(time_s, points, pose)
            _sensor.read_points(&self.state.sensor, time_s, rows, count)
            self._step(time_s, arrival)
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
            self._step(time_s, arrival)
        return self._tracks(self.state.tracks.t, arrival != TOO_LATE and arrival != LATE)

    def coast(self, t):
        """The tracks at a time for which no frame came. A frame from before `t` may still follow."""
        cdef double time_s = seconds(t)
        _management.expire(&self.state.tracks, time_s)
        return self._tracks(max(time_s, self.state.tracks.t), False)

    def remember(self):
        """What it has learned of its room, for `recall` in a later run at the same place."""
        cdef double* rows
        places = new_doubles(&rows, _room.PLACE_COUNT, 4)
        _room.write_places(&self.state.tracks.room, rows)
        return {"places": places[places[:, 1:].any(axis=1)]}

    def recall(self, arrays):
        places = as_doubles(arrays.get("places", ()))
        if places.ndim != 2 or places.shape[1] != 4 or not ((places >= 0) & (places < 2.0**32)).all():
            raise ValueError("a room's places are rows of a key and three amounts")
        _room.read_places(&self.state.tracks.room, doubles(places, len(places), 4), len(places))

    def evidence(self):
        """For training, of the tracks that the last frame judged: rows of x, y, outward x and y, verdict; windows."""
        cdef const TrackList* tracks = &self.state.tracks
        cdef const Target* target
        cdef double* row
        cdef int i, count = 0
        for i in range(tracks.count):
            count += tracks.targets[i].on_trial
        rows, places = new_doubles(&row, count, 5), []
        for i in range(tracks.count):
            target = tracks.targets[i]
            if target.on_trial:
                row[0], row[1], row[4] = target.motion.x[0], target.motion.x[1], target.verdict
                _features.outward(&self.state.sensor, target.motion.x, row + 2)
                row += 5
                self.classifier.note(tracks, &self.state.sensor, target)
                places.append(target - &tracks.storage[0])
        return rows, self.classifier.windows.base.take(places, axis=0)

    cdef int _step(self, double t, Arrival arrival) except -1:
        cdef State* state = self.state
        if arrival == LATE:
            _step_back(state, state.tracks.t - t)
            return 0
        if arrival == RESTARTED:
            state.tracks.count, state.tracks.t = 0, -INFINITY
        cdef double dt = t - state.tracks.t if isfinite(state.tracks.t) else 0
        with nogil:
            _follow(state, t, dt)
        self.classifier.judge(&state.tracks, &state.sensor)
        _conclude(state, dt)
        return 0

    cdef Arrival _arrive(self, double t, pose) except *:
        _sensor.place(&self.state.sensor, pose, False)
        return arrive(&self.state.timeline, self.state.tracks.t - t)

    cdef int _correct_pose(self, double t, points, pose) except -1:
        cdef Sensor* sensor = &self.state.sensor
        if self.corrector is None:
            from noctule.edge.pose._correction import PoseCorrector

            self.corrector = PoseCorrector(sqrt(sensor.noise.azimuth), sqrt(sensor.noise.elevation),
                                           sqrt(sensor.doppler_variance), sqrt(12 * sensor.beam_variance),
                                           sensor.max_doppler_mps, self.heading_sigma_rad)
        return _sensor.place(sensor, self.corrector.correct(t, points, pose, sensor.doppler_bin_mps), True)

    cdef object _tracks(self, double t, bint measured):
        cdef const Target* shown[MAX_TRACKS]
        cdef const TrackList* tracks = &self.state.tracks
        cdef const Target* target
        cdef Estimate motion
        cdef int row, rows = _list_shown(self.state, shown)
        cdef _table.Columns columns
        cdef double* existence
        table = _table.new_table(&columns, rows)
        table.existence = new_doubles(&existence, rows)
        for row in range(rows):
            target = shown[row]
            existence[row] = _existence.probability(_existence.log_odds_at(tracks, target, t))
            _motion_at(tracks, target, t, &motion)
            motion.x[0] += target.to_centre[0]
            motion.x[1] += target.to_centre[1]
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


cdef void _follow(State* state, double t, double dt) noexcept nogil:
    """A frame, up to the classifier's verdicts."""
    cdef TrackList* tracks = &state.tracks
    cdef Sensor* sensor = &state.sensor
    cdef Association* association = &state.association
    cdef int i
    _management.advance(tracks, t)
    find_stirring(&state.steadiness, sensor)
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
    choose_for_trial(tracks)
    _features.note_frame(tracks, sensor)


cdef void _conclude(State* state, double dt) noexcept nogil:
    confirm(&state.tracks, &state.sensor)
    split_pairs(&state.tracks)
    _clutter.learn(&state.clutter, &state.sensor, dt)
    state.sensor.fills_view = _clutter.fills_view(&state.clutter)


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
            _target.update(target, models_of(tracks, target), &state.sensor, state.association.matches[i], age_s)
            target.seen_s = max(target.seen_s, tracks.t - age_s)


cdef int _list_shown(const State* state, const Target** shown) noexcept nogil:
    """The tracks in order of id."""
    cdef const Target* target
    cdef int i, place, count = 0
    for i in range(state.tracks.count):
        target = state.tracks.targets[i]
        if target.reported:
            place = count
            while place > 0 and shown[place - 1].id > target.id:
                shown[place] = shown[place - 1]
                place -= 1
            shown[place] = target
            count += 1
    return count


cdef void _motion_at(const TrackList* tracks, const Target* target, double t, Estimate* motion) noexcept nogil:
    cdef Mixture ahead
    if t == tracks.t or target.held:
        motion[0] = target.motion
    else:
        ahead = target.mixture
        _imm.predict(&tracks.track_models, &ahead, t - tracks.t, target.shape.kind.noise_scale, NULL)
        _imm.combine(&tracks.track_models, &ahead, motion)
