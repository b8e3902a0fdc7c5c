from libc.stdint cimport uint64_t

cdef enum:
    LANES = 64  # particles in a block
    STATE_ROWS = 7  # of a block: those that a copy inherits
    NORMALS = 1 << 15
    DENSITY_STEPS = 1024


cdef struct Block:
    float x[LANES]
    float y[LANES]
    float vx[LANES]
    float vy[LANES]
    float pace[LANES]
    float power[LANES]  # in dB above the anchors' laws
    float power_variance[LANES]
    float log_weight[LANES]  # to base 2
    float weight[LANES]
    int cell[LANES]  # of the site's grid


cdef class Scratch:
    cdef float[::1] normals, log_density, row
    cdef int[::1] parents
    cdef float reach
    cdef uint64_t seed


cdef class ParticleSet:
    cdef Scratch scratch
    cdef Block* block
    cdef int blocks, count
    cdef uint64_t random
    cdef double total_weight
    cdef double mean[4]  # as of the last `sum_up`
    cdef double spread[4][4]
    cdef double pace2, power

    cdef double normalise(self) noexcept nogil
    cdef void resample(self, ParticleSet source) noexcept nogil
    cdef void separate(self, float bandwidth) noexcept nogil
    cdef void sum_up(self) noexcept nogil
    cdef void approach_median(self, double* place, double softness2) noexcept nogil


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """SplitMix64, within [0, 1)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return ((z ^ (z >> 31)) >> 11) / 9007199254740992.0


cdef inline const float* normals(ParticleSet particles) noexcept nogil:
    """A block's worth of normal numbers: a random stretch of a long table costs far less than drawing them."""
    return &particles.scratch.normals[<int>(uniform(&particles.random) * <double>NORMALS)]


cdef inline double lane_sum(const float* lanes) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(LANES):
        total += lanes[i]
    return total
