from noctule.edge.tracking._group cimport Group
from noctule.edge.tracking._roster cimport Roster
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target


cdef int configure(Roster* roster, settings) except -1
cdef void advance(Roster* roster, double t) noexcept nogil
cdef void expire(Roster* roster, double t) noexcept nogil
cdef void bear(Roster* roster, const Sensor* sensor, const Group* group) noexcept nogil
cdef void hit(Roster* roster, const Sensor* sensor, Target* target, const Group* group, double evidence) noexcept nogil
cdef void prune(Roster* roster, const Sensor* sensor, double dt) noexcept nogil
