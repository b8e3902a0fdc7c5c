from noctule.edge.tracking._group cimport Group
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target
from noctule.edge.tracking._track_list cimport TrackList


cdef int configure(TrackList* tracks, settings) except -1
cdef void advance(TrackList* tracks, double t) noexcept nogil
cdef void expire(TrackList* tracks, double t) noexcept nogil
cdef void initiate(TrackList* tracks, const Sensor* sensor, const Group* group) noexcept nogil
cdef void hit(TrackList* tracks, const Sensor* sensor, Target* target, const Group* group,
              double likelihood_ratio) noexcept nogil
cdef void prune(TrackList* tracks, const Sensor* sensor, double dt) noexcept nogil
