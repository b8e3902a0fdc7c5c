from libc.stdint cimport uint64_t

from noctule.edge.rssi._site cimport SEATS, Field

cdef enum:
    LANES = 64  # particles in a block
    FIXED_ROWS = 10  # of a block, before its shadows
    NORMALS = 1 << 15
    DENSITY_STEPS = 1024


cdef struct Block:
    float x[LANES]
    float y[LANES]
    float vx[LANES]
    float vy[LANES]
    float pace[LANES]
    float power[LANES]  # in dB above the anchors' laws
    float exponent[LANES]  # likewise
    float power_variance[LANES]
    float covariance[LANES]
    float exponent_variance[LANES]
    float shadow[SEATS][LANES]  # in dB, for each anchor of the audience
    float log_weight[LANES]  # to base 2
    float weight[LANES]


cdef class Workshop:
    cdef Field field
    cdef int blocks
    cdef float[::1] normals, log_density, row
    cdef int[::1] parents
    cdef float reach
    cdef uint64_t seed


cdef class Swarm:
    cdef Workshop shop
    cdef object storage
    cdef Block* block
    cdef int blocks
    cdef uint64_t random
    cdef double total_weight
    cdef double mean[4]  # as of the last `sum_up`
    cdef double spread[4][4]
    cdef double pace2

    cdef double normalise(self) noexcept nogil
    cdef void resample(self, int shadows) noexcept nogil
    cdef void separate(self, double widest, double step_m) noexcept nogil
    cdef void sum_up(self) noexcept nogil


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """SplitMix64, within [0, 1)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return ((z ^ (z >> 31)) >> 11) / 9007199254740992.0


cdef inline const float* normals(Swarm swarm) noexcept nogil:
    """A block's worth of normal numbers: a random stretch of a long table costs far less than drawing them."""
    return &swarm.shop.normals[<int>(uniform(&swarm.random) * <double>NORMALS)]


cdef inline double lane_sum(const float* lanes) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(LANES):
        total += lanes[i]
    return total
