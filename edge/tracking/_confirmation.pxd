from noctule.edge.tracking._roster cimport Roster
from noctule.edge.tracking._sensor cimport Sensor


cdef void confirm(Roster* roster, const Sensor* sensor) noexcept nogil
cdef void split_pairs(Roster* roster) noexcept nogil
