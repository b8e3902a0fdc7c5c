"""Confirms the tentative tracks that have proved themselves, unless they are ghosts or parts of other tracks.

A tentative track that continues a lost track takes over its id.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from noctule.edge.estimation cimport _ekf, _imm
from noctule.edge.estimation._space cimport add_block, subtract
from noctule.edge.tracking cimport _existence, _sensor, _target
from noctule.edge.tracking._evidence cimport inherit
from noctule.edge.tracking._target cimport Target
from noctule.edge.tracking._track_list cimport MAX_TARGETS, MAX_TRACKS, append, remove

cdef double CONFIRMING_LOG_ODDS = 2, RETURNING_LOG_ODDS = 0.5
cdef double LASTING_S = 0.7, LASTING_SHARE = 0.95  # of the frames; ghosts come and go
cdef double OVERLAP_S = 0.15  # a lost track may have had points for so long after its successor began
cdef double RETURN_DISTANCE2 = 14, RETURN_VELOCITY_DISTANCE2 = 6
cdef double RETURN_SHARE = 0.4  # of a lost track's points
cdef double STRAYING_MPS = 0.8, STRAYING_MPS2 = 2  # a hidden target may turn or set off, beyond what its filter expects


cdef void confirm(TrackList* tracks, Sensor* sensor) noexcept nogil:
    """Judges the tracks that this frame saw, once they are halfway to `confirm_score`."""
    cdef Target* target
    cdef int lost, i = 0
    while i < tracks.count:
        target = tracks.targets[i]
        i += 1
        if not (target.seen and target.moved and (target.id or target.score >= tracks.confirm_score / 2)):
            continue
        lost = -1 if target.id else _find_lost(tracks, target)
        target.evidence.awaited = 0 if lost < 0 else _existence.probability(tracks.targets[lost].log_odds)
        _existence.weigh_sighting(tracks, sensor, target)
        if target.id:
            target.reported = target.log_odds > (0 if target.reported else RETURNING_LOG_ODDS)
        elif _is_proven(tracks, target, lost):
            if lost < 0 and _count_tracks(tracks) == MAX_TRACKS:
                tracks.refused_tracks += 1
            else:
                _promote(tracks, target, lost)
                i -= 0 <= lost < i
        if target.reported:
            _sensor.widen_view(sensor, target.motion.x)


cdef void split_pairs(TrackList* tracks) noexcept nogil:
    """Two people who came into view together begin as one track."""
    cdef Target* track
    cdef Target* other
    cdef int i
    for i in range(tracks.count):
        track = tracks.targets[i]
        if track.reported and track.seen and _target.is_pair(track):
            if tracks.count < MAX_TARGETS and _count_tracks(tracks) < MAX_TRACKS:
                other = append(tracks)
                other[0] = track[0]
                other.id, other.serial, other.born_s = 0, tracks.last_serial, tracks.t
                _target.take_side(track, 1)
                _target.take_side(other, -1)
                _imm.start(&tracks.track_models, &track.mixture, &track.motion, track.shape.kind.noise_scale)
                _promote(tracks, other, _find_lost(tracks, other))
            return  # indices may have moved; another pair can wait a frame


cdef void _promote(TrackList* tracks, Target* tentative, int lost) noexcept nogil:
    """Gives it a new id, or that of the lost track at that index, which it replaces."""
    tentative.reported = True
    if lost < 0:
        tracks.last_id += 1
        tentative.id = tracks.last_id
    else:
        tentative.id = tracks.targets[lost].id
        tentative.entered = True
        inherit(&tentative.evidence, &tracks.targets[lost].evidence)
        remove(tracks, lost)
    _imm.start(&tracks.track_models, &tentative.mixture, &tentative.motion, tentative.shape.kind.noise_scale)


cdef inline int _count_tracks(const TrackList* tracks) noexcept nogil:
    cdef int i, count = 0
    for i in range(tracks.count):
        count += tracks.targets[i].id != 0
    return count


cdef inline bint _is_proven(const TrackList* tracks, const Target* tentative, int lost) noexcept nogil:
    """A target that comes out of cover as strong as it went in needs less proof, as does one seen without a break."""
    if lost >= 0 and tentative.shape.count > RETURN_SHARE * tracks.targets[lost].shape.count:
        return tentative.log_odds > RETURNING_LOG_ODDS
    cdef bint lasting = tracks.t - tentative.born_s > LASTING_S and tentative.evidence.slow_detection > LASTING_SHARE
    return (tentative.log_odds > (RETURNING_LOG_ODDS if lasting else CONFIRMING_LOG_ODDS)
            and tentative.score >= tracks.confirm_score)


cdef int _find_lost(const TrackList* tracks, const Target* tentative) noexcept nogil:
    """The index of the likeliest track that went unseen as the tentative track appeared, or -1."""
    cdef double fit, best_fit = -INFINITY
    cdef int i, best = -1
    for i in range(tracks.count):
        if tracks.targets[i].id and tracks.targets[i].plainly_seen_s < min(tentative.born_s + OVERLAP_S, tracks.t):
            fit = _return_fit(tracks, tracks.targets[i], tentative)
            if fit > best_fit:
                best, best_fit = i, fit
    return best


cdef double _return_fit(const TrackList* tracks, const Target* track, const Target* tentative) noexcept nogil:
    cdef double covariance[9]
    cdef double root[9]
    cdef double apart[3]
    cdef double unseen_s = tracks.t - track.plainly_seen_s
    cdef double strayed_m = STRAYING_MPS * min(unseen_s, tracks.coast_s / 2), distance2
    cdef double slack_mps = STRAYING_MPS + STRAYING_MPS2 * unseen_s
    cdef const double* velocity = &track.motion.x[3]
    if _target.velocity_distance2(tentative, velocity[0], velocity[1], slack_mps) > RETURN_VELOCITY_DISTANCE2:
        return -INFINITY
    memcpy(covariance, track.expected.spread, sizeof(covariance))
    add_block(covariance, track.motion.P, 6, 1)
    add_block(covariance, tentative.motion.P, 6, 1)
    covariance[0] += strayed_m**2
    covariance[4] += strayed_m**2
    if not _ekf.factorise(3, covariance, root):
        return -INFINITY
    subtract(tentative.motion.x, track.motion.x, apart)
    distance2 = _ekf.mahalanobis2(3, root, apart)
    return _ekf.log_peak(3, root) - 0.5 * distance2 if distance2 < RETURN_DISTANCE2 else -INFINITY
