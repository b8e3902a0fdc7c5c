"""Makes tracks of the candidates that have proved themselves, unless they are ghosts or parts of other tracks.

A candidate that continues a lost track takes over its id.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from noctule.edge._space cimport add_block, subtract
from noctule.edge.tracking cimport _ekf, _imm, _target
from noctule.edge.tracking._ghosts cimport could_be_ghost, outshines
from noctule.edge.tracking._roster cimport MAX_TARGETS, MAX_TRACKS, MOVING_HITS, remove
from noctule.edge.tracking._target cimport Target

cdef double MIN_AGE_S = 0.149, OUTSHONE_AGE_S = 1
cdef double FIRST_CREDIT_S = 0.3
cdef double PART_DISTANCE2 = 9
cdef double GHOST_MEMORY_S = 0.3, MAX_GHOST_GAIN = 0.2, GHOST_LIMIT = 0.2
cdef double RETURN_DISTANCE2 = 14, JUST_LOST_S = 1
cdef double RETURN_SHARE = 0.55  # of the score and of its points
cdef double STRAYING_MPS = 0.5, STRAYING_MPS2 = 2  # a hidden target may turn or set off, beyond what its filter expects


cdef void confirm(Roster* roster, const Sensor* sensor) noexcept nogil:
    cdef Target* candidate
    cdef int lost, i = 0
    cdef bint just_lost
    while i < roster.count:
        candidate = roster.targets[i]
        i += 1
        if candidate.id or not candidate.seen or candidate.hits == 1:
            continue
        _judge_ghost(roster, sensor, candidate)
        if candidate.score < RETURN_SHARE * roster.confirm_score:
            continue
        lost = _find_lost(roster, candidate)
        if not (_is_proven(roster, candidate) or (lost >= 0 and _is_awaited(roster.targets[lost], candidate))):
            continue
        just_lost = lost >= 0 and _was_just_lost(roster, roster.targets[lost], candidate)
        if not just_lost and _is_suspect(roster, sensor, candidate):
            continue
        if lost < 0 and _count_tracks(roster) == MAX_TRACKS:
            roster.refused_tracks += 1
        else:
            _promote(roster, candidate, lost)
            i -= 0 <= lost < i


cdef void split_pairs(Roster* roster) noexcept nogil:
    """Two people who came into view together begin as one track."""
    cdef Target* track
    cdef Target* other
    cdef int i
    for i in range(roster.count):
        track = roster.targets[i]
        if track.id and track.seen and _target.is_pair(track):
            if roster.count < MAX_TARGETS and _count_tracks(roster) < MAX_TRACKS:
                other = roster.targets[roster.count]
                roster.count += 1
                other[0] = track[0]
                other.id, other.born_s = 0, roster.t
                _target.take_side(track, 1)
                _target.take_side(other, -1)
                _imm.start(&roster.track_bank, &track.mixture, &track.motion, _target.agility(track))
                _promote(roster, other, _find_lost(roster, other))
            return  # indices may have moved; another pair can wait a frame


cdef void _promote(Roster* roster, Target* candidate, int lost) noexcept nogil:
    """Gives it a new id, or that of the lost track at that index, which it replaces."""
    candidate.credit_s = FIRST_CREDIT_S + min(roster.t - candidate.born_s, MOVING_HITS * roster.interval_s)
    if lost < 0:
        roster.last_id += 1
        candidate.id = roster.last_id
    else:
        candidate.id = roster.targets[lost].id
        candidate.credit_s += roster.targets[lost].credit_s
        candidate.travelled |= roster.targets[lost].travelled
        remove(roster, lost)
    _imm.start(&roster.track_bank, &candidate.mixture, &candidate.motion, _target.agility(candidate))


cdef inline int _count_tracks(const Roster* roster) noexcept nogil:
    cdef int i, count = 0
    for i in range(roster.count):
        count += roster.targets[i].id != 0
    return count


cdef inline bint _is_proven(const Roster* roster, const Target* candidate) noexcept nogil:
    return (candidate.score >= roster.confirm_score and candidate.moving_hits == MOVING_HITS
            and (candidate.shape.vehicle or roster.t - candidate.born_s > MIN_AGE_S))


cdef inline void _judge_ghost(const Roster* roster, const Sensor* sensor, Target* candidate) noexcept nogil:
    cdef double gain = max(min(roster.interval_s / GHOST_MEMORY_S, MAX_GHOST_GAIN), 1.0 / (candidate.hits - 1))
    cdef bint explained = False
    cdef int i
    for i in range(roster.count):
        if roster.targets[i].hits >= candidate.hits and could_be_ghost(sensor, candidate, roster.targets[i]):
            explained = True
            break
    candidate.ghostliness += gain * (explained - candidate.ghostliness)


cdef bint _is_suspect(const Roster* roster, const Sensor* sensor, const Target* candidate) noexcept nogil:
    cdef bint young = roster.t - candidate.born_s < OUTSHONE_AGE_S
    cdef const Target* track
    cdef int i
    for i in range(roster.count):
        track = roster.targets[i]
        if track.id and track.seen:
            if _target.includes(track, candidate, PART_DISTANCE2) or (young and outshines(sensor, track, candidate)):
                return True
    return candidate.ghostliness > GHOST_LIMIT


cdef inline bint _is_awaited(const Target* track, const Target* candidate) noexcept nogil:
    """A target that comes out of cover as strong as it went in need not prove itself again."""
    return track.travelled and candidate.shape.count > RETURN_SHARE * track.shape.count


cdef inline bint _was_just_lost(const Roster* roster, const Target* track, const Target* candidate) noexcept nogil:
    return (roster.t - track.plainly_seen_s < JUST_LOST_S
            and _target.distance2(track, candidate.motion.x) < PART_DISTANCE2)


cdef int _find_lost(const Roster* roster, const Target* candidate) noexcept nogil:
    """The index of the likeliest track that went unseen as the candidate appeared, or -1."""
    cdef double fit, best_fit = -INFINITY
    cdef int i, best = -1
    for i in range(roster.count):
        if roster.targets[i].id and roster.targets[i].plainly_seen_s < min(candidate.born_s + MIN_AGE_S, roster.t):
            fit = _return_fit(roster, roster.targets[i], candidate)
            if fit > best_fit:
                best, best_fit = i, fit
    return best


cdef double _return_fit(const Roster* roster, const Target* track, const Target* candidate) noexcept nogil:
    cdef double covariance[9]
    cdef double root[9]
    cdef double apart[3]
    cdef double unseen_s = roster.t - track.plainly_seen_s
    cdef double strayed_m = STRAYING_MPS * min(unseen_s, roster.coast_s / 2), distance2
    cdef const double* velocity = &track.motion.x[3]
    if not _target.could_move_at(candidate, velocity[0], velocity[1], STRAYING_MPS + STRAYING_MPS2 * unseen_s):
        return -INFINITY
    memcpy(covariance, track.expected.spread, sizeof(covariance))
    add_block(covariance, track.motion.P, 6, 1)
    add_block(covariance, candidate.motion.P, 6, 1)
    covariance[0] += strayed_m**2
    covariance[4] += strayed_m**2
    if not _ekf.factorise(3, covariance, root):
        return -INFINITY
    subtract(candidate.motion.x, track.motion.x, apart)
    distance2 = _ekf.mahalanobis2(3, root, apart)
    return _ekf.log_peak(3, root) - 0.5 * distance2 if distance2 < RETURN_DISTANCE2 else -INFINITY
