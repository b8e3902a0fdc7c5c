from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._track_list cimport TrackList


cdef void confirm(TrackList* tracks, Sensor* sensor) noexcept nogil
cdef void split_pairs(TrackList* tracks) noexcept nogil
