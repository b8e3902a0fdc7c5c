from noctule.edge.rssi._particle_set cimport Block, ParticleSet
from noctule.edge.rssi._site cimport Field


cdef class MovingSet(ParticleSet):
    cdef Field field
    cdef bint on_course
    cdef double turn, ax, ay, density, start_vx, start_vy, start_sigma_mps  # of that course
    cdef double scattered[4]  # the area as it was at the last `scatter`

    cdef void spread_out(self) noexcept
    cdef void start_course(self, course, double x, double y)
    cdef void move(self, double dt) noexcept
    cdef void carry(self, double dt, double* state, double (*covariance)[6]) noexcept
    cdef void scatter(self) noexcept
    cdef void locate(self) noexcept
    cdef void draw_velocities(self) noexcept nogil
    cdef void jump(self, Block* p, int i, double kept) noexcept nogil
    cdef void steer(self, double dt) noexcept nogil
    cdef void roam(self, double dt) noexcept nogil
    cdef void bounce(self, Block* p, const float* from_x, const float* from_y) noexcept nogil
    cdef void keep_to_area(self, double dt) noexcept nogil
