"""Where a tag's particles start, and how they move: freely over the site's ground, or on a known course.

Each has a position, a velocity and a pace (its speed's scale, so the filter learns how fast the tag is).
"""

from libc.math cimport M_LN2, M_SQRT1_2, cos, exp, hypot, sin, sqrt
from libc.string cimport memcpy

from noctule.edge.estimation._fast cimport clip, exp2_fast, log2_fast, sqrtf
from noctule.edge.rssi._particle_set cimport LANES, normals, uniform
from noctule.edge.rssi._site cimport Grid, cell_at

cdef double COURSE_S = 10  # the mean time for which a tag keeps a course
cdef double VELOCITY_MEMORY_S = 100
cdef double STRAY_S = 2  # times the squared pace: the variance of a second's random walk beside the course
cdef double PACE_SPREAD = 0.4  # of its logarithm, about the site's typical speed
cdef double PACE_KEPT = 0.7  # the correlation of that logarithm across a change of course
cdef double DASH_SHARE = 0.05  # of new courses, which are faster by DASH_OCTAVES
cdef double DASH_OCTAVES = 2
cdef double WALL_RATE = 4  # halvings of weight for a second spent outside the area
cdef double WALL_DEPTH = 0.02  # of the area's diagonal: how far outside that rate is reached
cdef double LEAST_GROUND = -8  # log2 of the prior at a start, whatever a map says: rarer ground would be slow to sample
cdef double BOUNCE = 3  # the power of the ground's prior, in turning a step back
cdef double[2] SEQUENCE_STEPS = [0.7548776662466927, 0.5698402909980532]  # of the low-discrepancy sequence R2


cdef class MovingSet(ParticleSet):
    cdef void spread_out(self) noexcept:
        """Places the particles as for a tag that may be anywhere, unless they already are."""
        cdef Field field = self.field
        cdef const double* area = self.scattered
        if (area[0], area[1], area[2], area[3]) != (field.west, field.south, field.east, field.north):
            self.scatter()

    cdef void start_course(self, course, double x, double y):
        cdef int b, i
        cdef double sigma_m = course.position_sigma_m
        self.on_course, self.turn, self.density = True, course.turn_rad_per_s, course.acceleration_density
        self.ax, self.ay = course.acceleration_mps2
        self.start_vx, self.start_vy = course.velocity_mps
        self.start_sigma_mps = course.velocity_sigma_mps
        for b in range(self.blocks):
            for i in range(LANES):
                self.block[b].x[i] = x + sigma_m * normals(self)[0]
                self.block[b].y[i] = y + sigma_m * normals(self)[0]
        self.draw_velocities()
        self.locate()
        self.keep_to_area(1)

    cdef void move(self, double dt) noexcept:
        if self.on_course:
            self.steer(dt)
        else:
            self.roam(dt)
        self.locate()
        self.keep_to_area(dt)

    cdef void carry(self, double dt, double* state, double (*covariance)[6]) noexcept:
        """Writes the mean travel and velocity `dt` after the last `sum_up`, and the covariance, as tracks have them."""
        cdef double memory_s = 1 / (1 / VELOCITY_MEMORY_S + 1 / COURSE_S)
        cdef double kept = exp(-dt / memory_s), travel = memory_s * (1 - kept)
        cdef int i, j
        cdef double wander = self.pace2 * 2 * memory_s * max(dt - travel - 0.5 * travel * (1 - kept), 0)
        for i in range(2):
            state[i] = travel * self.mean[i + 2]
            state[i + 3] = kept * self.mean[i + 2]
            for j in range(2):
                covariance[i][j] = (
                    self.spread[i][j] + travel * (self.spread[i][j + 2] + self.spread[i + 2][j])
                    + travel * travel * self.spread[i + 2][j + 2] + wander * (i == j)
                )
                covariance[i][j + 3] = covariance[j + 3][i] = (
                    kept * (self.spread[i][j + 2] + travel * self.spread[i + 2][j + 2])
                    + self.pace2 * travel * (1 - kept) * (i == j)
                )
                covariance[i + 3][j + 3] = (
                    kept * kept * self.spread[i + 2][j + 2] + self.pace2 * (1 - kept * kept) * (i == j)
                )

    cdef void scatter(self) noexcept:
        """Spreads the particles evenly over the area, as thickly as its ground is likely."""
        cdef Field field = self.field
        cdef double east = uniform(&self.random), north = uniform(&self.random), owed = 0
        cdef float x = 0, y = 0
        cdef int b, i
        for b in range(self.blocks):
            for i in range(LANES):
                while owed < 0.5:
                    east, north = east + SEQUENCE_STEPS[0], north + SEQUENCE_STEPS[1]
                    east, north = east - <int>east, north - <int>north
                    x = field.west + (field.east - field.west) * east
                    y = field.south + (field.north - field.south) * north
                    owed += exp2_fast(max(field.ground[cell_at(field.grid, x, y)], LEAST_GROUND))
                self.block[b].x[i], self.block[b].y[i], owed = x, y, owed - 1
        self.scattered = [field.west, field.south, field.east, field.north]
        self.locate()

    cdef void locate(self) noexcept:
        """Finds each particle's cell."""
        cdef Grid grid = self.field.grid
        if grid.rows * grid.columns == 1:
            return
        cdef float west = grid.west, south = grid.south, scale = grid.cells_per_m
        cdef float last_row = grid.rows - 1, last_column = grid.columns - 1
        cdef int b, i, columns = grid.columns
        cdef Block* p
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                p.cell[i] = (
                    <int>clip((p.y[i] - south) * scale, 0, last_row) * columns
                    + <int>clip((p.x[i] - west) * scale, 0, last_column)
                )

    cdef void draw_velocities(self) noexcept nogil:
        cdef int b, i
        for b in range(self.blocks):
            for i in range(LANES):
                if self.on_course:
                    self.block[b].vx[i] = self.start_vx + self.start_sigma_mps * normals(self)[0]
                    self.block[b].vy[i] = self.start_vy + self.start_sigma_mps * normals(self)[0]
                else:
                    self.jump(self.block + b, i, 0)

    cdef void jump(self, Block* p, int i, double kept) noexcept nogil:
        """A new course, at a pace that has the correlation `kept` with the old."""
        cdef const float* noise = normals(self)
        cdef double usual = self.field.speed_mps * M_SQRT1_2  # along one axis
        cdef double octaves = sqrt(1 - kept * kept) * PACE_SPREAD / M_LN2 * noise[0]
        if uniform(&self.random) < DASH_SHARE:
            octaves += DASH_OCTAVES
        if p.pace[i] > 0:
            octaves += kept * log2_fast(p.pace[i] / usual)
        p.pace[i] = usual * exp2_fast(octaves)
        p.vx[i], p.vy[i] = p.pace[i] * noise[1], p.pace[i] * noise[2]

    cdef void steer(self, double dt) noexcept nogil:
        """A coordinated turn with a steady acceleration, by the trapezium rule."""
        cdef float c = cos(self.turn * dt), s = sin(self.turn * dt), kick = sqrt(self.density * dt), half = dt / 2
        cdef float gain_x = self.ax * dt, gain_y = self.ay * dt, vx, vy
        cdef const float* east
        cdef const float* north
        cdef Block* p
        cdef int b, i
        for b in range(self.blocks):
            p, east, north = self.block + b, normals(self), normals(self)
            for i in range(LANES):
                vx = c * p.vx[i] - s * p.vy[i] + gain_x + kick * east[i]
                vy = s * p.vx[i] + c * p.vy[i] + gain_y + kick * north[i]
                p.x[i] += half * (p.vx[i] + vx)
                p.y[i] += half * (p.vy[i] + vy)
                p.vx[i], p.vy[i] = vx, vy

    cdef void roam(self, double dt) noexcept nogil:
        """Velocities drift as Ornstein and Uhlenbeck's, and now and then a particle takes a wholly new one."""
        cdef float kept = exp(-dt / VELOCITY_MEMORY_S), kick = sqrt(1 - kept * kept)
        cdef float half = VELOCITY_MEMORY_S * (1 - kept) / (1 + kept)  # dt / 2 for a short step
        cdef float stray = sqrt(2 * VELOCITY_MEMORY_S * max(dt - 2.0 * half, 0) + STRAY_S * dt)
        cdef double stride = 1 / (1 - exp(-dt / COURSE_S)), chosen = stride * uniform(&self.random)
        cdef float before[2][LANES]
        cdef Block* p
        cdef int b
        while chosen < self.blocks * LANES:
            self.jump(self.block + <int>chosen // LANES, <int>chosen % LANES, PACE_KEPT)
            chosen += stride
        for b in range(self.blocks):
            p = self.block + b
            memcpy(before, p.x, sizeof(before))
            drift(p.x, p.vx, p.pace, normals(self), normals(self), kept, kick, half, stray)
            drift(p.y, p.vy, p.pace, normals(self), normals(self), kept, kick, half, stray)
            if self.field.ground.shape[0] > 1:
                self.bounce(p, before[0], before[1])

    cdef void bounce(self, Block* p, const float* from_x, const float* from_y) noexcept nogil:
        """A step onto less likely ground is turned back by Metropolis's rule, along the axis that led there.

        Were it only to cost weight, tags would be drawn out of narrow passages and small rooms, into open ground.
        """
        cdef const float* ground = &self.field.ground[0]
        cdef float least
        cdef int i
        for i in range(LANES):
            least = ground[p.cell[i]]
            if ground[cell_at(self.field.grid, p.x[i], p.y[i])] < least:
                least += log2_fast(uniform(&self.random) + 1e-9) / BOUNCE
                if ground[cell_at(self.field.grid, p.x[i], from_y[i])] < least:
                    p.x[i], p.vx[i] = from_x[i], -p.vx[i]
                if ground[cell_at(self.field.grid, p.x[i], p.y[i])] < least:
                    p.y[i], p.vy[i] = from_y[i], -p.vy[i]

    cdef void keep_to_area(self, double dt) noexcept nogil:
        """Time outside the area costs weight, so only clear evidence leads there."""
        cdef float west = self.field.west, south = self.field.south, east = self.field.east, north = self.field.north
        cdef float steepness = 1 / (WALL_DEPTH * hypot(east - west, north - south)), cost = WALL_RATE * min(dt, 1.0)
        cdef float dx, dy
        cdef Block* p
        cdef int b, i
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                dx, dy = p.x[i] - clip(p.x[i], west, east), p.y[i] - clip(p.y[i], south, north)
                p.log_weight[i] -= cost * clip(steepness * sqrtf(dx * dx + dy * dy), 0, 1)


cdef inline void drift(float* position, float* velocity, const float* pace, const float* first, const float* second,
                       float kept, float kick, float half, float stray) noexcept nogil:
    cdef float after
    cdef int i
    for i in range(LANES):
        after = kept * velocity[i] + kick * pace[i] * first[i]
        position[i] += half * (velocity[i] + after) + stray * pace[i] * second[i]
        velocity[i] = after
