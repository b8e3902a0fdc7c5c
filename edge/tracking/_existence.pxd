from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target
from noctule.edge.tracking._track_list cimport TrackList


cdef void weigh_sighting(TrackList* tracks, const Sensor* sensor, Target* target) noexcept nogil
cdef void weigh_silence(const TrackList* tracks, const Sensor* sensor, Target* target, double dt) noexcept nogil
cdef double log_odds_at(const TrackList* tracks, const Target* target, double t) noexcept nogil
cdef double probability(double log_odds) noexcept nogil
