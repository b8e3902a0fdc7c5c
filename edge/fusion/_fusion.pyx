"""Groups the sources' local tracks by target, and keeps each group's id."""

from msgspec.structs import replace

from noctule.edge.fusion.reports import Fused
from noctule.edge.core.tracks import TrackTable

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from noctule.edge.fusion._association cimport Pair, may_pair
from noctule.edge.fusion._ghosts cimport Witnesses
from noctule.edge.fusion._intersection cimport intersect, weight_of
from noctule.edge.fusion._local cimport RADAR, RECEIVER, TAG, LocalTrack
from noctule.edge.fusion._neighbours cimport Rank, neighbours, ranked
from noctule.firmware_bridge cimport _arrays
from noctule.firmware_bridge._arrays cimport as_doubles, as_ids, doubles, new_doubles, new_ids

cdef Py_ssize_t MAX_ABSENT = 4096
cdef Py_ssize_t LOPSIDED = 4  # a group this many times larger than another takes it in, which moves fewer tracks
cdef double ORPHAN_S = 0.5  # without a point; a track that then leaves its group has only drifted off
cdef tuple _NO_TRACKS = ([], [])


cdef class Fusion:
    cdef dict sources  # of each, its local ids and their tracks
    cdef dict tracks  # by source and local id
    cdef list pairs  # those of one western track lie together
    cdef dict absent_ids  # of named targets, whose tracks may come back
    cdef Witnesses witnesses
    cdef int64_t last_serial, last_id
    cdef double t
    cdef object only_ids, only_system_ids  # the local ids of a lone source, and the system's for them

    def __cinit__(self):
        self.sources, self.tracks, self.pairs, self.absent_ids = {}, {}, [], {}
        self.witnesses, self.t = Witnesses(), -INFINITY

    def relabel(self, double t, int64_t source, table, dict names):
        """The same as `step` for a lone source, but quicker: its table under the system's ids."""
        cdef LocalTrack track
        cdef int64_t* ids
        cdef Py_ssize_t row
        local_array = as_ids(table.ids)
        cdef const int64_t* now = _arrays.ids(local_array)
        cdef Py_ssize_t count = len(local_array)
        if self.only_ids is None or not _holds(self.only_ids, now, count):
            local_ids = local_array.tolist()
            tracks = self._renew(source, local_ids)
            self._retire({source})
            self.only_ids, self.only_system_ids = local_array.copy(), new_ids(&ids, count)
            for row, track in enumerate(tracks):
                track.group, track.name = [track], names.get(local_ids[row])
                track.system_id = track.system_id or self._new_id()
                ids[row] = track.system_id
        self.t = t
        return table if _holds(self.only_system_ids, now, count) else replace(table, ids=self.only_system_ids.copy())

    def step(self, double t, list reports):
        """Takes every source's tracks at `t`. A source or a track that is left out has ended."""
        cdef LocalTrack track
        cdef double elapsed_s = max(t - self.t, 0.0) if isfinite(self.t) else 0
        cdef list by_report = [self._read(index, report, renews=True) for index, report in enumerate(reports)]
        self._retire({report.source for report in reports})
        self.t, self.only_ids = t, None
        cdef list tracks = [track for own in by_report for track in <list> own]
        cdef list groups = self._group(tracks, self._score(tracks, t, elapsed_s))
        self.witnesses.judge(reports, by_report, elapsed_s)
        groups = [group for group in groups if _is_shown(group)]
        self._identify(groups, tracks)
        return _fused(groups)

    def carry(self, list reports):
        """The latest step's groups from newer reports. It has no effect on later steps."""
        cdef LocalTrack track
        cdef dict groups = {}
        for index, report in enumerate(reports):
            for track in self._read(index, report, renews=False):
                if track.system_id and track.group is not None and _is_shown(track.group):
                    groups.setdefault(track.system_id, []).append(track)
        return _fused(list(groups.values()))

    cdef list _renew(self, source, list local_ids):
        """A source's tracks, with the new ones begun and those left out ended."""
        known_ids, tracks = self.sources.get(source, _NO_TRACKS)
        if local_ids != known_ids:
            tracks = [self.tracks.get((source, each)) or self._begin((source, each)) for each in local_ids]
            for each in set(known_ids).difference(local_ids):
                self._end((source, each))
            self.sources[source] = local_ids, tracks
        return tracks

    cdef void _retire(self, set present):
        for source in [source for source in self.sources if source not in present]:
            for each in set(self.sources.pop(source)[0]):
                self._end((source, each))

    cdef LocalTrack _begin(self, tuple key):
        cdef LocalTrack track = LocalTrack.__new__(LocalTrack)
        self.last_serial += 1
        track.serial, track.source, track.local_id = self.last_serial, key[0], key[1]
        track.system_id, self.tracks[key] = self.absent_ids.pop(key, 0), track
        return track

    cdef void _end(self, tuple key):
        cdef LocalTrack track = self.tracks.pop(key)
        if track.name is not None and track.system_id:
            self.absent_ids[key] = track.system_id
            if len(self.absent_ids) > MAX_ABSENT:
                del self.absent_ids[next(iter(self.absent_ids))]
        track.group = None  # which refers back to it

    cdef int64_t _new_id(self) noexcept:
        self.last_id += 1
        return self.last_id

    cdef list _read(self, Py_ssize_t index, report, bint renews):
        """Unless it `renews` the source's tracks, it takes only those that it knows."""
        table, names, source = report.tracks, report.names, report.source
        held = [as_doubles(each) for each in (table.states, table.covariances, table.measured_m, table.coasting_s)]
        cdef list local_ids = table.ids.tolist(), tracks
        cdef Py_ssize_t row, count = len(local_ids)
        cdef const double* states = doubles(held[0], count, 6)
        cdef const double* covariances = doubles(held[1], count, 6, 6)
        cdef const double* measured = doubles(held[2], count, 3)
        cdef const double* coasting_s = doubles(held[3], count)
        cdef list existence = [1.0] * count if table.existence is None else table.existence.tolist()
        cdef LocalTrack track
        cdef int kind = report.kind
        cdef double bias_m2 = report.bias_m2
        path_tests, report_bit = report.path_tests, (<object> 1) << index
        tracks = self._renew(source, local_ids) if renews else [self.tracks.get((source, each)) for each in local_ids]
        for row, track in enumerate(tracks):
            if track is None:
                continue
            track.report, track.row, track.kind = index, row, kind
            track.name = names.get(track.local_id) if names else None
            track.path_tests, track.group_reports = path_tests, report_bit
            track.coasting_s, track.existence, track.bias_m2 = coasting_s[row], existence[row], bias_m2
            track.read(states + 6 * row, covariances + 36 * row, measured + 3 * row)
        return tracks if renews else [track for track in tracks if track is not None]

    cdef list _score(self, list tracks, double t, double elapsed_s):
        """The pairs that are within each other's reach or in one group, with their evidence brought up to date."""
        cdef LocalTrack track, other
        cdef Pair pair
        cdef Py_ssize_t index
        cdef list near = neighbours(tracks), pairs = []
        for index in range(0, len(near), 2):
            track, other = near[index], near[index + 1]
            pair = self._pair_of(track, other)
            if pair is None:
                pair = self._pair_of(other, track)
            if pair is None:
                pair = Pair.__new__(Pair)
                pair.begin(track, other)
            pair.update(t, elapsed_s)
            pairs.append(pair)
        for track in tracks:
            track.pair_count = 0
        for index in reversed(range(len(pairs))):
            track = near[2 * index]
            track.first_pair, track.pair_count = index, track.pair_count + 1
        self.pairs = pairs
        return pairs

    cdef Pair _pair_of(self, LocalTrack western, LocalTrack other):
        cdef Pair pair
        cdef Py_ssize_t index
        for index in range(western.first_pair, western.first_pair + western.pair_count):
            pair = self.pairs[index]
            if pair.first is other or pair.second is other:
                return pair
        return None

    cdef list _group(self, list tracks, list pairs):
        """Joins the best pairs first. A track that coasts out of its group is an orphan until it is measured again."""
        cdef LocalTrack track, other
        cdef Pair pair
        cdef list before = [track.group for track in tracks]
        cdef list joining = ranked([pair for pair in pairs if pair.joins()], _by_priority)  # while the groups still stand
        for track in tracks:
            if track.group is None or len(track.group) > 1:
                track.group = [track]
            track.group_tag = None if track.kind == RECEIVER else track.name
        for pair in joining:
            _merge(pair.first.group, pair.second.group)
        for track, group in zip(tracks, before):
            if len(track.group) > 1 or track.kind != RADAR or track.coasting_s < ORPHAN_S:
                track.orphaned = False
            elif group is not None and any([other is not track and other.group is not None for other in group]):
                track.orphaned = True
        return [track.group for track in tracks if track.group[0] is track]

    cdef void _identify(self, list groups, list tracks):
        """An id stays with the name, and otherwise with the oldest track."""
        cdef LocalTrack track, head
        cdef set taken = set()
        cdef list group
        for group in groups:
            (<LocalTrack> group[0]).group_id = 0
        for track in ranked([track for track in tracks if track.system_id and _is_shown(track.group)], _by_claim):
            head, system_id = track.group[0], <object> track.system_id
            if not head.group_id and system_id not in taken:
                head.group_id = track.system_id
                taken.add(system_id)
        for track in tracks:
            if not _is_shown(track.group) and track.system_id in taken:
                track.system_id = 0
        for group in groups:
            head = group[0]
            head.group_id = head.group_id or self._new_id()
            for track in group:
                track.system_id = head.group_id


cdef Rank _by_priority(pair) noexcept:
    return Rank(-(<Pair> pair).priority, 0, 0)


cdef Rank _by_claim(each) noexcept:
    cdef LocalTrack track = <LocalTrack> each
    return Rank(-(track.name is not None) - (track.kind == TAG), track.system_id, track.serial)


cdef Rank _by_id(group) noexcept:
    return Rank(0, (<LocalTrack> (<list> group)[0]).system_id, 0)


cdef void _merge(list first, list second):
    """Unless the group would then have two tracks of one source, or two tags."""
    if first is second:
        return
    if len(second) > LOPSIDED * len(first):
        first, second = second, first
    cdef LocalTrack track, head = first[0], other = second[0]
    if head.group_reports & other.group_reports:
        return
    if head.group_tag is None:
        head.group_tag = other.group_tag
    elif other.group_tag is not None and other.group_tag != head.group_tag:
        return
    head.group_reports, other.group_reports = head.group_reports | other.group_reports, 0
    for track in second:
        track.group = first
    first.extend(second)


cdef bint _is_shown(list group):
    cdef LocalTrack track = group[0]
    return not (track.hidden or track.orphaned)


cdef object _fused(list groups):
    cdef Py_ssize_t row, count = len(groups)
    cdef int64_t* ids
    cdef double* states
    cdef double* covariances
    cdef double* measured
    cdef double* coasting_s
    cdef double* existence
    cdef LocalTrack track, lead
    cdef list group, own, members = []
    cdef dict names = {}
    table = TrackTable(
        new_ids(&ids, count), new_doubles(&states, count, 6), new_doubles(&covariances, count, 6, 6),
        new_doubles(&measured, count, 3), new_doubles(&coasting_s, count), new_doubles(&existence, count),
    )
    for row, group in enumerate(ranked(groups, _by_id)):
        lead = _lead_of(group)
        ids[row], coasting_s[row], existence[row] = lead.system_id, INFINITY, 0
        intersect(group, states + 6 * row, covariances + 36 * row)
        memcpy(measured + 3 * row, lead.measured_m, sizeof(lead.measured_m))
        own = [(lead.report, lead.row)]
        for track in group:
            if track is not lead:
                own.append((track.report, track.row))
            coasting_s[row], existence[row] = min(coasting_s[row], track.coasting_s), max(existence[row], track.existence)
            if track.name is not None and (track.kind == TAG or lead.system_id not in names):
                names[lead.system_id] = track.name
        members.append(own)
    return Fused(table, names, members)


cdef LocalTrack _lead_of(list group):
    cdef LocalTrack track, lead = group[0]
    for track in group:
        if weight_of(track) > weight_of(lead):
            lead = track
    return lead


cdef inline bint _holds(array, const int64_t* ids, Py_ssize_t count) except -1:
    return len(array) == count and memcmp(_arrays.ids(array), ids, count * sizeof(int64_t)) == 0
