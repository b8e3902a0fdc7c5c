"""What one radar sees where another should and does not is evidence of a ghost.

A wall may stand between the other radar and a real person, so that alone is not enough. But multipath also needs a real
target, at a shorter range, and a ghost is never seen by two sensors for long.
"""

from libc.math cimport M_PI, cos, hypot, sqrt

from noctule.edge.estimation._space cimport dot, subtract
from noctule.edge.fusion._local cimport RADAR, LocalTrack

cdef double CORROBORATED_S = 3.0  # with another sensor's track, after which a track is real for good
cdef double PATIENCE_S = 1.0  # the most evidence that is kept, either way
cdef double BODY_M = 0.3  # half the width of what hides a target


cdef class Witnesses:
    def __cinit__(self):
        self.shared_rooms, self.reaches_m = set(), {}

    cdef double _reach_m(self, report, list tracks):
        """As far as the radar has ever had a track."""
        cdef LocalTrack track
        cdef double east_m = report.coverage.position_m[0], north_m = report.coverage.position_m[1]
        cdef double reach_m = self.reaches_m.get(report.source, 0.0)
        for track in tracks:
            reach_m = max(reach_m, hypot(track.state[0] - east_m, track.state[1] - north_m))
        self.reaches_m[report.source] = reach_m
        return reach_m

    cdef void judge(self, list reports, list tracks_by_report, double elapsed_s):
        """Sets `hidden` on every radar's tracks."""
        cdef LocalTrack track, other
        cdef bint alone
        cdef double evidence
        cdef list views = [
            (report.source, _View(report.coverage, self._reach_m(report, tracks)), tracks)
            for report, tracks in zip(reports, tracks_by_report) if report.coverage is not None
        ]
        for source, view, tracks in views:
            for track in tracks:
                if len(track.group) > 1 and not track.coasts():
                    track.corroborated_s += elapsed_s
                    if track.corroborated_s > PATIENCE_S:
                        self.shared_rooms.update([(source, other.source) for other in track.group])
                alone = len(track.group) == 1 and track.corroborated_s < CORROBORATED_S
                witnesses = [
                    (<_View> other_view).sees(track, others) for other_source, other_view, others in views
                    if other_source != source and (source, other_source) in self.shared_rooms
                ] if alone and (<_View> view).has_parent(track, tracks) else []
                # Where no witness can tell, only its own radar's belief speaks for it.
                evidence = 1 if any(witnesses) else 1 - 2 * track.existence if witnesses else -1
                if witnesses and not track.system_id and not track.hidden:  # each radar of a room adds its own ghosts
                    track.ghost_s = PATIENCE_S
                track.ghost_s = max(-PATIENCE_S, min(track.ghost_s + evidence * elapsed_s, PATIENCE_S))
                track.hidden = track.ghost_s > 0 and len(track.group) == 1


cdef class _View:
    cdef double position_m[3]
    cdef double boresight[3]
    cdef double least_cosine, range_m

    def __cinit__(self, coverage, double range_m):
        self.position_m, self.boresight = coverage.position_m.tolist(), coverage.boresight.tolist()
        self.least_cosine, self.range_m = cos(coverage.field_of_view_deg * M_PI / 360), range_m

    cdef double range_to(self, LocalTrack track) noexcept:
        return hypot(track.state[0] - self.position_m[0], track.state[1] - self.position_m[1])

    cdef bint has_parent(self, LocalTrack track, list tracks):
        """Whether a target is near enough to the radar for this to be its echo, or a part of its body."""
        cdef LocalTrack other
        for other in tracks:
            if other is not track and not other.hidden and self.range_to(other) < self.range_to(track) + BODY_M:
                return True
        return False

    cdef bint sees(self, LocalTrack track, list own_tracks):
        """Whether a target there would be in its cone, and behind none that it tracks."""
        cdef double ray[3]
        cdef double nearer[3]
        cdef LocalTrack other
        subtract(track.state, self.position_m, ray)
        cdef double range_m = sqrt(dot(ray, ray)), horizontal_m = self.range_to(track), along_m
        if horizontal_m > self.range_m or dot(ray, self.boresight) < self.least_cosine * range_m:
            return False
        for other in own_tracks:
            subtract(other.state, self.position_m, nearer)
            along_m = (nearer[0] * ray[0] + nearer[1] * ray[1]) / horizontal_m
            if 0 < along_m < horizontal_m - BODY_M and abs(nearer[0] * ray[1] - nearer[1] * ray[0]) < BODY_M * horizontal_m:
                return False
        return True
