"""The particle filter of one tag.

A particle is a position, a velocity and a pace (its speed's scale, so the cloud learns how fast the tag is). Given
its path, the tag's power, the path-loss exponent and each anchor's passing shadow are linear, so each particle carries
their estimates and need not sample them.
"""

from libc.math cimport M_LN2, M_LN10, M_SQRT1_2, cos, exp, hypot, sin, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport clip, exp2_fast, log2_fast, sqrtf
from noctule.edge.rssi._site cimport SEATS, Anchor, Audience, Field, add_steady_error, admit, check_row
from noctule.edge.rssi._swarm cimport DENSITY_STEPS, LANES, Block, Swarm, Workshop, lane_sum, normals, uniform

cdef double STEP_S = 0.05  # packets closer in time share one move
cdef double VELOCITY_MEMORY_S = 100
cdef double PACE_SPREAD = 0.6  # of its logarithm, about the site's typical speed
cdef double PACE_KEPT = 0.7  # the correlation of that logarithm across a change of course
cdef double DASH_SHARE = 0.05  # of new courses, which are faster by DASH_OCTAVES
cdef double DASH_OCTAVES = 2
cdef double SHADOW_SHARE = 0.4  # of the shadow's variance, which is estimated; the rest counts as noise
cdef int ODD_EVERY = 8  # one particle in so many takes the tag for another make
cdef double ODD_VARIANCE = 25  # which multiplies the variance of its power, up to ODD_LIMIT_DB
cdef double ODD_LIMIT_DB = 20
cdef double POWER_MEMORY_S = 600
cdef double POWER_DRIFT_DB = 2  # at most, in that time
cdef double WALL_RATE = 4  # halvings of weight for a second spent outside the area
cdef double WALL_DEPTH = 0.02  # of the area's diagonal: how far outside that rate is reached
cdef double LEAST_EFFECTIVE = 0.5  # share of the particles, below which they are resampled
cdef double BANDWIDTH = 0.1  # of the cloud's spread: how far copies are moved apart
cdef double COURSE_BANDWIDTH = 0.4  # likewise on a known course, whose own noise is too slight to part them
cdef double RESOLUTION = 2  # times what a packet can resolve: the limit of that move
cdef double LOST_MISFIT = 4  # the mean squared residual, in variances, at which a cloud starts afresh
cdef double LOST_PACKETS = 24  # the memory of that mean
cdef float MAX_PULL = 3  # standard deviations: a wilder packet moves the linear estimates no further
cdef float DB_PER_OCTAVE = 10 * M_LN2 / M_LN10


cdef class Cloud(Swarm):
    cdef Field field
    cdef Audience audience
    cdef double shadow_variances[SEATS]
    cdef double t, misfit, resolution_m
    cdef bint fresh, summed, on_course  # has not moved yet; the moments are current; follows a Course
    cdef double turn, ax, ay, density, start_vx, start_vy, start_sigma_mps

    def __cinit__(self, Workshop shop not None, double t):
        self.field, self.t = shop.field, t
        self.scatter()

    def follow(self, course, double x, double y):
        """Starts from a known course at (x, y), and keeps to its model of motion."""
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
        self.press_inward(1)
        self.normalise()

    def add(self, double t, Anchor anchor not None, double dbm):
        """Uses one packet. A late one counts as made now."""
        with nogil:
            if t >= self.t + STEP_S:
                if self.fresh:  # so far the packets have only thinned out the velocities
                    self.draw_velocities()
                self.move(t - self.t)
                self.t, self.fresh = t, False
            self.weigh(anchor, dbm)
            if self.misfit > LOST_MISFIT:
                self.scatter()
                self.weigh(anchor, dbm)
            if self.normalise() < LEAST_EFFECTIVE * self.blocks * LANES:
                self.resample(self.audience.count)
                self.separate(COURSE_BANDWIDTH if self.on_course else BANDWIDTH, RESOLUTION * self.resolution_m)
            self.summed = False

    def report(self, double t, double[:, ::1] states, double[:, :, ::1] covariances, Py_ssize_t row):
        """Writes the horizontal part of a row of a track table, carried forward to `t`. The cloud stays as it is."""
        check_row(states, covariances, row)
        cdef double dt = max(t - self.t, 0), memory_s = 1 / (1 / VELOCITY_MEMORY_S + 1 / self.field.course_s)
        cdef double kept = exp(-dt / memory_s), travel = memory_s * (1 - kept)
        cdef int i, j
        if not self.summed:
            self.sum_up()
            self.summed = True
        cdef double wander = self.pace2 * 2 * memory_s * max(dt - travel - 0.5 * travel * (1 - kept), 0)
        for i in range(2):
            states[row, i] = self.mean[i] + travel * self.mean[i + 2]
            states[row, i + 3] = kept * self.mean[i + 2]
            for j in range(2):
                covariances[row, i, j] = (
                    self.spread[i][j] + travel * (self.spread[i][j + 2] + self.spread[i + 2][j])
                    + travel * travel * self.spread[i + 2][j + 2] + wander * (i == j)
                )
                covariances[row, i, j + 3] = covariances[row, j + 3, i] = (
                    kept * (self.spread[i][j + 2] + travel * self.spread[i + 2][j + 2])
                    + self.pace2 * travel * (1 - kept) * (i == j)
                )
                covariances[row, i + 3, j + 3] = (
                    kept * kept * self.spread[i + 2][j + 2] + self.pace2 * (1 - kept * kept) * (i == j)
                )
        add_steady_error(self.field, &self.audience, self.mean, &covariances[row, 0, 0])

    cdef void scatter(self) noexcept nogil:
        """Starts afresh, anywhere in the area."""
        cdef double usual = self.field.power_variance, odd = max(usual, min(ODD_VARIANCE * usual, ODD_LIMIT_DB ** 2))
        cdef Block* p
        cdef int b, i
        memset(self.block, 0, self.blocks * sizeof(Block))
        self.fresh, self.on_course, self.summed, self.audience.count, self.misfit = True, False, False, 0, 0
        self.total_weight = self.blocks * LANES
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                p.x[i] = self.field.west + (self.field.east - self.field.west) * uniform(&self.random)
                p.y[i] = self.field.south + (self.field.north - self.field.south) * uniform(&self.random)
                p.power_variance[i] = usual if i % ODD_EVERY else odd
                p.exponent_variance[i] = self.field.exponent_variance
                p.weight[i] = 1
        self.draw_velocities()

    cdef void draw_velocities(self) noexcept nogil:
        cdef int b, i
        for b in range(self.blocks):
            for i in range(LANES):
                if self.on_course:
                    self.block[b].vx[i] = self.start_vx + self.start_sigma_mps * normals(self)[0]
                    self.block[b].vy[i] = self.start_vy + self.start_sigma_mps * normals(self)[0]
                else:
                    self.jump(self.block + b, i, 0)

    cdef inline void jump(self, Block* p, int i, double kept) noexcept nogil:
        """A new course, at a pace that has the correlation `kept` with the old."""
        cdef const float* noise = normals(self)
        cdef double usual = self.field.speed_mps * M_SQRT1_2  # along one axis
        cdef double octaves = sqrt(1 - kept * kept) * PACE_SPREAD / M_LN2 * noise[0]
        if uniform(&self.random) < DASH_SHARE:
            octaves += DASH_OCTAVES
        p.pace[i] = usual * exp2_fast(kept * log2_fast(p.pace[i] / usual) + octaves)
        p.vx[i], p.vy[i] = p.pace[i] * noise[1], p.pace[i] * noise[2]

    cdef void move(self, double dt) noexcept nogil:
        if self.on_course:
            self.steer(dt)
        else:
            self.roam(dt)
        self.press_inward(dt)
        self.forget_power(dt)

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
        cdef float stray = sqrt(2 * VELOCITY_MEMORY_S * max(dt - 2.0 * half, 0))
        cdef double stride = 1 / (1 - exp(-dt / self.field.course_s)), chosen = stride * uniform(&self.random)
        cdef Block* p
        cdef int b
        while chosen < self.blocks * LANES:
            self.jump(self.block + <int>chosen // LANES, <int>chosen % LANES, PACE_KEPT)
            chosen += stride
        for b in range(self.blocks):
            p = self.block + b
            drift(p.x, p.vx, p.pace, normals(self), normals(self), kept, kick, half, stray)
            drift(p.y, p.vy, p.pace, normals(self), normals(self), kept, kick, half, stray)

    cdef void press_inward(self, double dt) noexcept nogil:
        """Time outside the area costs weight, so that only clear evidence takes a tag there."""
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

    cdef void forget_power(self, double dt) noexcept nogil:
        """Batteries fade and tags go into pockets."""
        cdef float renewed = 1 - exp(-dt / POWER_MEMORY_S)
        cdef float variance = min(self.field.power_variance, POWER_DRIFT_DB ** 2)
        cdef int b, i
        for b in range(self.blocks):
            for i in range(LANES):
                self.block[b].power_variance[i] += renewed * variance

    cdef void weigh(self, Anchor anchor, double dbm) noexcept nogil:
        """Weighs each particle by the packet, and corrects its linear estimates. Variances end in 2."""
        cdef int slot = admit(&self.audience, anchor, self.t), b, i
        cdef float kept = exp(-self.audience.seats[slot].silent_s / self.field.shadow_s)
        cdef float full2 = SHADOW_SHARE * anchor.shadow2
        cdef float shadow2 = full2 + kept * kept * (self.shadow_variances[slot] - full2)
        cdef float noise2 = anchor.scatter2 + (1 - SHADOW_SHARE) * anchor.shadow2
        cdef float temper = 1 / (1 + self.field.caution * anchor.shadow2 / (anchor.shadow2 + anchor.scatter2))
        cdef float x = anchor.x, y = anchor.y, rise2 = anchor.rise2, reference_db = self.field.reference_db
        cdef float excess = dbm - anchor.power_dbm, exponent = anchor.exponent
        cdef float steps_per_sigma = <float>DENSITY_STEPS / (2 * self.shop.reach)
        cdef const float* log_density = &self.shop.log_density[0]
        cdef float correction[LANES]
        cdef float variance[LANES]
        cdef float old_shadow[LANES]
        cdef float misfit[LANES]
        cdef int step[LANES]
        cdef float dx, dy, loss_db, lever, power_gain, exponent_gain, total2, precision, z, pull
        cdef Block* p
        memset(misfit, 0, sizeof(misfit))
        for b in range(self.blocks):
            p = self.block + b
            look_up(anchor, p, correction, variance)
            memcpy(old_shadow, p.shadow[slot], sizeof(old_shadow))
            for i in range(LANES):
                dx, dy = p.x[i] - x, p.y[i] - y
                loss_db = <float>0.5 * DB_PER_OCTAVE * log2_fast(dx * dx + dy * dy + rise2)
                lever = reference_db - loss_db
                power_gain = p.power_variance[i] + lever * p.covariance[i]
                exponent_gain = p.covariance[i] + lever * p.exponent_variance[i]
                total2 = noise2 + variance[i] + shadow2 + clip(power_gain + lever * exponent_gain, 0, 1e9)
                precision = <float>1 / sqrtf(total2)
                z = precision * (
                    excess + exponent * loss_db - correction[i] - p.power[i] - lever * p.exponent[i]
                    - kept * old_shadow[i]
                )
                step[i] = <int>clip(z * steps_per_sigma + <float>(DENSITY_STEPS / 2 + 0.5), 0, DENSITY_STEPS)
                p.log_weight[i] -= <float>0.5 * temper * log2_fast(total2)
                z = clip(z, -MAX_PULL, MAX_PULL)
                misfit[i] += p.weight[i] * z * z
                pull, precision = z * precision, precision * precision
                old_shadow[i] = kept * old_shadow[i] + shadow2 * pull
                p.power[i] += power_gain * pull
                p.exponent[i] += exponent_gain * pull
                p.power_variance[i] -= power_gain * power_gain * precision
                p.covariance[i] -= power_gain * exponent_gain * precision
                p.exponent_variance[i] -= exponent_gain * exponent_gain * precision
            memcpy(p.shadow[slot], old_shadow, sizeof(old_shadow))
            for i in range(LANES):
                p.log_weight[i] += temper * log_density[step[i]]
        self.shadow_variances[slot] = shadow2 * noise2 / (shadow2 + noise2)
        self.misfit += (lane_sum(misfit) / self.total_weight - self.misfit) / LOST_PACKETS
        dx, dy = self.block.x[0] - x, self.block.y[0] - y  # any particle gives the range well enough
        self.resolution_m = sqrt((dx * dx + dy * dy + rise2) * (noise2 + shadow2)) * M_LN10 / (10 * exponent)


cdef inline void drift(float* position, float* velocity, const float* pace, const float* first, const float* second,
                       float kept, float kick, float half, float stray) noexcept nogil:
    cdef float after
    cdef int i
    for i in range(LANES):
        after = kept * velocity[i] + kick * pace[i] * first[i]
        position[i] += half * (velocity[i] + after) + stray * pace[i] * second[i]
        velocity[i] = after


cdef inline void look_up(Anchor anchor, const Block* p, float* correction, float* variance) noexcept nogil:
    """The radio map's nearest cells."""
    cdef int columns = anchor.cells.shape[1], i
    cdef float last_column = columns - 1, last_row = anchor.cells.shape[0] - 1
    cdef float west = anchor.west, south = anchor.south, scale = anchor.cells_per_m
    cdef const float* cells = &anchor.cells[0, 0, 0]
    cdef int index[LANES]
    for i in range(LANES):
        index[i] = 2 * (
            <int>clip((p.y[i] - south) * scale, 0, last_row) * columns
            + <int>clip((p.x[i] - west) * scale, 0, last_column)
        )
    for i in range(LANES):
        correction[i], variance[i] = cells[index[i]], cells[index[i] + 1]
