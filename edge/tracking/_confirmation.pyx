"""Confirms the tentative tracks that have proved themselves, unless they are ghosts or parts of other tracks.

A tentative track that continues a lost track takes over its id.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from noctule.edge.estimation._space cimport add_block, subtract
from noctule.edge.estimation cimport _ekf, _imm
from noctule.edge.tracking cimport _target
from noctule.edge.tracking._ghosts cimport could_be_ghost, outshines
from noctule.edge.tracking._track_list cimport MAX_TARGETS, MAX_TRACKS, MOVING_HITS, remove
from noctule.edge.tracking._target cimport Target

cdef double MIN_AGE_S = 0.149, OUTSHONE_AGE_S = 1
cdef double FIRST_CREDIT_S = 0.3
cdef double PART_DISTANCE2 = 9
cdef double GHOST_MEMORY_S = 0.3, MAX_GHOST_GAIN = 0.2, GHOST_LIMIT = 0.2
cdef double RETURN_DISTANCE2 = 14, JUST_LOST_S = 1
cdef double RETURN_SHARE = 0.55  # of the score and of its points
cdef double STRAYING_MPS = 0.5, STRAYING_MPS2 = 2  # a hidden target may turn or set off, beyond what its filter expects


cdef void confirm(TrackList* tracks, const Sensor* sensor) noexcept nogil:
    cdef Target* tentative
    cdef int lost, i = 0
    cdef bint just_lost
    while i < tracks.count:
        tentative = tracks.targets[i]
        i += 1
        if tentative.id or not tentative.seen or tentative.hits == 1:
            continue
        _judge_ghost(tracks, sensor, tentative)
        if tentative.score < RETURN_SHARE * tracks.confirm_score:
            continue
        lost = _find_lost(tracks, tentative)
        if not (_is_proven(tracks, tentative) or (lost >= 0 and _is_awaited(tracks.targets[lost], tentative))):
            continue
        just_lost = lost >= 0 and _was_just_lost(tracks, tracks.targets[lost], tentative)
        if not just_lost and _is_suspect(tracks, sensor, tentative):
            continue
        if lost < 0 and _count_tracks(tracks) == MAX_TRACKS:
            tracks.refused_tracks += 1
        else:
            _promote(tracks, tentative, lost)
            i -= 0 <= lost < i


cdef void split_pairs(TrackList* tracks) noexcept nogil:
    """Two people who came into view together begin as one track."""
    cdef Target* track
    cdef Target* other
    cdef int i
    for i in range(tracks.count):
        track = tracks.targets[i]
        if track.id and track.seen and _target.is_pair(track):
            if tracks.count < MAX_TARGETS and _count_tracks(tracks) < MAX_TRACKS:
                other = tracks.targets[tracks.count]
                tracks.count += 1
                other[0] = track[0]
                other.id, other.born_s = 0, tracks.t
                _target.take_side(track, 1)
                _target.take_side(other, -1)
                _imm.start(&tracks.track_bank, &track.mixture, &track.motion, _target.noise_scale(track))
                _promote(tracks, other, _find_lost(tracks, other))
            return  # indices may have moved; another pair can wait a frame


cdef void _promote(TrackList* tracks, Target* tentative, int lost) noexcept nogil:
    """Gives it a new id, or that of the lost track at that index, which it replaces."""
    tentative.credit_s = FIRST_CREDIT_S + min(tracks.t - tentative.born_s, MOVING_HITS * tracks.interval_s)
    if lost < 0:
        tracks.last_id += 1
        tentative.id = tracks.last_id
    else:
        tentative.id = tracks.targets[lost].id
        tentative.credit_s += tracks.targets[lost].credit_s
        tentative.travelled |= tracks.targets[lost].travelled
        remove(tracks, lost)
    _imm.start(&tracks.track_bank, &tentative.mixture, &tentative.motion, _target.noise_scale(tentative))


cdef inline int _count_tracks(const TrackList* tracks) noexcept nogil:
    cdef int i, count = 0
    for i in range(tracks.count):
        count += tracks.targets[i].id != 0
    return count


cdef inline bint _is_proven(const TrackList* tracks, const Target* tentative) noexcept nogil:
    return (tentative.score >= tracks.confirm_score and tentative.moving_hits == MOVING_HITS
            and (tentative.shape.vehicle or tracks.t - tentative.born_s > MIN_AGE_S))


cdef inline void _judge_ghost(const TrackList* tracks, const Sensor* sensor, Target* tentative) noexcept nogil:
    cdef double gain = max(min(tracks.interval_s / GHOST_MEMORY_S, MAX_GHOST_GAIN), 1.0 / (tentative.hits - 1))
    cdef bint explained = False
    cdef int i
    for i in range(tracks.count):
        if tracks.targets[i].hits >= tentative.hits and could_be_ghost(sensor, tentative, tracks.targets[i]):
            explained = True
            break
    tentative.ghostliness += gain * (explained - tentative.ghostliness)


cdef bint _is_suspect(const TrackList* tracks, const Sensor* sensor, const Target* tentative) noexcept nogil:
    cdef bint young = tracks.t - tentative.born_s < OUTSHONE_AGE_S
    cdef const Target* track
    cdef int i
    for i in range(tracks.count):
        track = tracks.targets[i]
        if track.id and track.seen:
            if _target.includes(track, tentative, PART_DISTANCE2) or (young and outshines(sensor, track, tentative)):
                return True
    return tentative.ghostliness > GHOST_LIMIT


cdef inline bint _is_awaited(const Target* track, const Target* tentative) noexcept nogil:
    """A target that comes out of cover as strong as it went in need not prove itself again."""
    return track.travelled and tentative.shape.count > RETURN_SHARE * track.shape.count


cdef inline bint _was_just_lost(const TrackList* tracks, const Target* track, const Target* tentative) noexcept nogil:
    return (tracks.t - track.plainly_seen_s < JUST_LOST_S
            and _target.distance2(track, tentative.motion.x) < PART_DISTANCE2)


cdef int _find_lost(const TrackList* tracks, const Target* tentative) noexcept nogil:
    """The index of the likeliest track that went unseen as the tentative track appeared, or -1."""
    cdef double fit, best_fit = -INFINITY
    cdef int i, best = -1
    for i in range(tracks.count):
        if tracks.targets[i].id and tracks.targets[i].plainly_seen_s < min(tentative.born_s + MIN_AGE_S, tracks.t):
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
    cdef const double* velocity = &track.motion.x[3]
    if not _target.could_move_at(tentative, velocity[0], velocity[1], STRAYING_MPS + STRAYING_MPS2 * unseen_s):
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
