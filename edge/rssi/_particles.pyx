"""The particle filter of one tag.

Given a particle's path, the tag's power is linear, so each particle carries its Kalman estimate (the filter is
Rao-Blackwellised).
"""

from libc.math cimport INFINITY, M_LN2, M_LN10, exp, hypot, sqrt
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from noctule.edge.estimation._fast cimport clip, log2_fast, sqrtf
from noctule.edge.rssi._motion cimport MovingSet
from noctule.edge.rssi._particle_set cimport DENSITY_STEPS, LANES, Block, lane_sum
from noctule.edge.rssi._recent cimport Centroid, add_steady_error, misfit_since, weighted_centroid
from noctule.edge.rssi._site cimport MOST_RECENT, Anchor, Field, Heard, RecentAnchors, from_half, local_variance, note

from noctule.edge.rssi.radio_map import STEPS_PER_OCTAVE

# Packets
cdef double STEP_S = 0.05  # packets closer in time share one move
cdef double CAUTION = 1.4  # tempers an anchor's further packets by the share of their error that lasts
cdef double CROWDING = 0.025  # tempers a packet for each recent anchor: neighbours' errors are alike
cdef double SHADOW_REPEATS = 50  # packets that one shadow spoils alike
cdef int ODD_EVERY = 8  # one particle in so many takes the tag for another make
cdef double ODD_VARIANCE = 25  # which multiplies the variance of its power, up to ODD_LIMIT_DB
cdef double ODD_LIMIT_DB = 20
cdef double POWER_MEMORY_S = 600
cdef double POWER_DRIFT_DB = 2  # at most, in that time
cdef float MAX_PULL = 3  # standard deviations: a wilder packet moves the power's estimate no further
cdef double DRIFT_SPACING = 2  # times `fresh_m`: between two of a tag's places that teach an anchor's drift alike
cdef double DRIFT_REST_S = 6 * 3600  # or the time between them
cdef double LEAST_DRIFT_WEIGHT = 0.3
cdef double PLACE_DOUBT = 2  # times the variance of the particles, which leaves out the shadows
# At a site without laws
cdef double LAWLESS_TEMPER = 0.4
cdef double CENTROID_START = 10  # the weight of the centroid's prior, at a start
cdef double CENTROID_WEIGHT = 0.1  # and at each move
# The centroid's share of the reported position grows with the misfit: among walls, no one law holds. It is also large
# while few anchors hear the tag, for a place and a power can then fit any levels, and no misfit shows.
cdef double MISFIT_SHARE = 0.25, FEW_ANCHORS = 2.8, MOST_SHARE = 0.7
cdef double CENTROID_DOUBT = 0.9  # of the centroid's squared spread, added to the variance of that along each axis
# The network
cdef double FIX_DOUBT = 3  # multiplies the covariance of its fix, for it has seen the same packets
# Sampling
cdef int BATCH_PACKETS = 32  # after so many in one move, the weights are renewed
cdef double LEAST_EFFECTIVE = 0.4  # share of the particles, below which they are resampled
cdef double BANDWIDTH = 0.4  # of their spread: how far copies are moved apart on a known course, which has little noise
cdef double LOST_MISFIT = 3  # the mean squared residual, in variances, at which a filter starts afresh
cdef double LOST_PACKETS = 24  # the memory of that mean
cdef double START_S = 2  # a start uses the packets of so long
cdef int MEDIAN_STEPS = 2
cdef double MEDIAN_SOFTNESS = 0.05  # of the particles' variance
cdef float DB_PER_OCTAVE = 10 * M_LN2 / M_LN10
cdef float OCTAVES_PER_STEP = 1.0 / STEPS_PER_OCTAVE


cdef class ParticleFilter(MovingSet):
    """`candidates` is a larger filter, shared by all tags, from which each draws its particles at a start."""

    cdef ParticleFilter candidates
    cdef RecentAnchors recent
    cdef int unweighed  # packets since the weights were renewed
    cdef double t, settled_s, misfit
    cdef double settled_at[3]  # x, y and the tag's power
    cdef double place[2]  # these two are the summary, beside the set's moments
    cdef double lasting[3]  # xx, xy and yy of the error that the particles do not show
    cdef double fix[5]  # the network's x, y, xx, xy and yy, while it waits for the next `settle`
    cdef double correction[2]  # what its latest fix adds to the reported place
    cdef bint has_fix, starting, unmoved, summarised, settled

    def __cinit__(self, scratch, int particles, Field field not None, ParticleFilter candidates, double t):
        self.field, self.candidates, self.t, self.settled_s, self.starting = field, candidates, t, -INFINITY, True

    @property
    def position(self):
        """As of the last `settle`."""
        return self.settled_at[0], self.settled_at[1]

    def follow(self, course, double x, double y):
        """Starts from a known course at (x, y), and keeps to its model of motion."""
        self.forget_packets()
        self.start_course(course, x, y)
        self.normalise()
        self.starting = False

    def add(self, double t, Anchor anchor not None, double dbm):
        """Uses one packet. A late one counts as made now."""
        if t >= self.t + STEP_S:
            self.advance(t)
        cdef int row = note(&self.recent, MOST_RECENT, anchor, self.t, dbm)
        self.summarised = self.settled = False
        if not self.starting:
            self.weigh(&self.recent, row, self.recent.heard[row].silent_s)
            self.unweighed += 1
            if self.on_course or self.unweighed >= BATCH_PACKETS:
                self.renew()

    def fuse(self, fix):
        """Takes (x, y, xx, xy, yy) as a measurement at the next `settle`. None takes the last one's effect away."""
        self.has_fix, self.correction = fix is not None, [0, 0]
        if self.has_fix:
            self.fix = fix

    def misfit_at(self, double x, double y):
        """How badly a place explains the packets since the last `settle`."""
        return misfit_since(&self.recent, self.settled_s, x, y, self.settled_at[2])

    def settle(self):
        """Brings the estimate up to date with the packets, and lets their anchors learn from it."""
        self.renew(True)
        if not self.settled:
            if not self.summarised:
                self.summarise()
            self.teach_anchors()
            self.settled, self.settled_s = True, self.t
            self.settled_at = [self.place[0], self.place[1], self.power]
        if self.has_fix:
            self.correct()

    def report(self, double t, double[:, ::1] states, double[:, :, ::1] covariances, Py_ssize_t row):
        """Writes the horizontal part of a row of a track table, carried forward to `t`. It changes no later result."""
        if not (0 <= row < min(states.shape[0], covariances.shape[0])
                and states.shape[1] == covariances.shape[1] == covariances.shape[2] == 6):
            raise ValueError("no such row in a track table")
        if not self.summarised:
            if self.starting:
                self.start()
            self.summarise()
        self.carry(max(t - self.t, 0), &states[row, 0], <double (*)[6]>&covariances[row, 0, 0])
        cdef int i, j
        for i in range(2):
            states[row, i] += self.place[i] + self.correction[i]
            for j in range(2):
                covariances[row, i, j] += self.lasting[i + j]

    cdef void correct(self) noexcept:
        """A Kalman update of the report. The particles are left alone, or they would count each packet many times."""
        cdef double xx = self.spread[0][0] + self.lasting[0], yy = self.spread[1][1] + self.lasting[2]
        cdef double xy = self.spread[0][1] + self.lasting[1]
        cdef double a = xx + FIX_DOUBT * self.fix[2], b = xy + FIX_DOUBT * self.fix[3], c = yy + FIX_DOUBT * self.fix[4]
        cdef double dx = self.fix[0] - self.place[0], dy = self.fix[1] - self.place[1], determinant = a * c - b * b
        if determinant > 0:
            dx, dy = (c * dx - b * dy) / determinant, (a * dy - b * dx) / determinant
            self.correction = [xx * dx + xy * dy, xy * dx + yy * dy]
        self.has_fix = False

    cdef void advance(self, double t) noexcept:
        cdef Field field = self.field
        cdef double dt = t - self.t
        self.renew()
        self.t = t
        if not self.on_course and dt * field.speed_mps > hypot(field.east - field.west, field.north - field.south) / 2:
            self.starting = True  # it may be anywhere
            return
        if self.unmoved:  # so far the packets have only thinned out the velocities
            self.draw_velocities()
            self.unmoved = False
        self.move(dt)
        self.forget_power(dt)
        if not (field.calibrated or self.on_course):
            self.draw_towards(weighted_centroid(&self.recent, field, t), CENTROID_WEIGHT)

    cdef void renew(self, bint summary=False) noexcept:
        """Renews the weights, and the particles if need be. A summary is best made before they are resampled."""
        if self.starting or self.misfit > LOST_MISFIT:
            self.start()
            self.starting = self.summarised = False
        elif self.unweighed:
            self.summarised = False
            if self.normalise() < LEAST_EFFECTIVE * self.count:
                if summary:
                    self.summarise()
                self.regenerate()
        self.unweighed = 0

    cdef void regenerate(self) noexcept:
        if self.on_course:
            self.sum_up()
        self.resample(self)
        if self.on_course:
            self.separate(BANDWIDTH)
        self.locate()

    cdef void start(self) noexcept:
        """Draws the particles from the whole area, by the latest packets alone."""
        if self.candidates is None:
            return
        cdef ParticleFilter candidates = self.candidates
        cdef int row
        self.random = candidates.random = self.scratch.seed + 1
        candidates.spread_out()
        candidates.forget_packets()
        for row in range(self.recent.count):
            if self.recent.heard[row].t >= self.t - START_S:
                candidates.weigh(&self.recent, row, INFINITY)
        if not self.field.calibrated:
            candidates.draw_towards(weighted_centroid(&self.recent, self.field, self.t), CENTROID_START)
        candidates.normalise()
        self.resample(candidates)
        self.on_course, self.unmoved, self.misfit = False, True, 0
        self.correction = [0, 0]
        self.draw_velocities()
        self.locate()

    cdef void summarise(self) noexcept:
        """The reported place is near the geometric median, which a faint rival does not drag as it does the mean."""
        cdef Centroid centroid
        cdef double share, dx, dy
        cdef int step
        self.sum_up()
        self.place[0], self.place[1], self.summarised = self.mean[0], self.mean[1], True
        self.lasting[0] = self.lasting[1] = self.lasting[2] = 0
        add_steady_error(&self.recent, self.field, self.mean, self.lasting)
        if self.on_course:
            return
        for step in range(MEDIAN_STEPS):
            self.approach_median(self.place, MEDIAN_SOFTNESS * (self.spread[0][0] + self.spread[1][1]))
        if not self.field.calibrated:
            centroid = weighted_centroid(&self.recent, self.field, self.t)
            share = min(MISFIT_SHARE * self.misfit ** 2 + (FEW_ANCHORS / max(self.recent.count, 1)) ** 2, MOST_SHARE)
            dx, dy = share * (centroid.x - self.place[0]), share * (centroid.y - self.place[1])
            self.place[0] += dx
            self.place[1] += dy
            self.lasting[0] += dx * dx + CENTROID_DOUBT * centroid.spread2
            self.lasting[1] += dx * dy
            self.lasting[2] += dy * dy + CENTROID_DOUBT * centroid.spread2

    cdef void teach_anchors(self) noexcept:
        """A residual holds the anchor's drift and the place's shadow. So only a new place gives a new sample.

        That is the mean of the residuals on the way there, in which one packet's fade counts for little.
        """
        cdef double x = self.mean[0], y = self.mean[1]
        cdef double doubt2 = PLACE_DOUBT * (self.spread[0][0] + self.spread[1][1]) / 2
        cdef double weight, distance2, slope2, variance
        cdef Heard* heard
        cdef Anchor anchor
        cdef int row
        if self.field.calibrated:
            x, y = self.place[0], self.place[1]
        else:
            doubt2 *= LAWLESS_TEMPER  # which has widened the particles already
        for row in range(self.recent.count):
            heard, anchor = &self.recent.heard[row], <Anchor>self.recent.heard[row].anchor
            if heard.t <= self.settled_s or anchor.shadow2 == 0:
                continue
            heard.residual_sum += heard.dbm - anchor.surveyed_dbm(x, y) - self.power
            heard.residuals += 1
            weight = sqrt((x - heard.learnt_x) ** 2 + (y - heard.learnt_y) ** 2) / (DRIFT_SPACING * self.field.fresh_m)
            weight = min(weight + (self.t - heard.learnt_s) / DRIFT_REST_S, 1)
            if weight >= LEAST_DRIFT_WEIGHT:
                heard.learnt_x, heard.learnt_y, heard.learnt_s = x, y, self.t
                distance2 = (x - anchor.x) ** 2 + (y - anchor.y) ** 2 + anchor.rise2
                slope2 = (10 / M_LN10 * anchor.exponent) ** 2 / distance2
                variance = anchor.variance(x, y) + slope2 * doubt2
                anchor.learn_drift(heard.residual_sum / heard.residuals, variance, weight)
                heard.residual_sum = heard.residuals = 0

    cdef void forget_packets(self) noexcept:
        """Gives scattered particles their prior weights and powers."""
        cdef Field field = self.field
        cdef double usual = field.power_variance, odd = max(usual, min(ODD_VARIANCE * usual, ODD_LIMIT_DB ** 2))
        cdef Block* p
        cdef int b, i
        self.unmoved, self.total_weight = True, self.count
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                p.log_weight[i], p.weight[i] = 0, 1
                p.power[i], p.power_variance[i] = 0, usual
            for i in range(LANES // ODD_EVERY):
                p.power_variance[i * ODD_EVERY] = odd

    cdef void draw_towards(self, Centroid centroid, float weight) noexcept nogil:
        """Without laws, a far and loud tag fits as well as a near one. This prior is Student's t, with 2 degrees."""
        cdef float x = centroid.x, y = centroid.y, precision = 1 / centroid.spread2, dx, dy
        cdef Block* p
        cdef int b, i
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                dx, dy = p.x[i] - x, p.y[i] - y
                p.log_weight[i] -= 2 * weight * log2_fast(1 + precision * (dx * dx + dy * dy))

    cdef void forget_power(self, double dt) noexcept nogil:
        """Batteries fade, and a tag that moves goes in and out of shadows that fall on all its paths."""
        cdef double fading2 = min(self.field.power_variance, POWER_DRIFT_DB ** 2) * (1 - exp(-dt / POWER_MEMORY_S))
        cdef double moved = dt * self.field.speed_mps / self.field.fresh_m
        cdef float added2 = fading2 + self.field.tag_shadow2 * (1 - exp(-moved))
        cdef int b, i
        for b in range(self.blocks):
            for i in range(LANES):
                self.block[b].power_variance[i] += added2

    cdef void weigh(self, const RecentAnchors* recent, int row, double silent_s) noexcept:
        """Weighs each particle by that anchor's latest level, and corrects its power. Variances end in 2."""
        cdef Anchor anchor = <Anchor>recent.heard[row].anchor
        cdef float usual2 = anchor.scatter2 + anchor.shadow2, drift2 = anchor.drift2 if anchor.shadow2 else 0
        cdef float lasting = anchor.shadow2 / usual2
        cdef float temper = 1 / (1 + CAUTION * lasting * (silent_s < INFINITY))
        if anchor.shadow2:
            temper *= (1 if self.field.calibrated else LAWLESS_TEMPER) / (1 + CROWDING * recent.count)
        # A shadow lasts, so the power's estimate must not take each packet for a new sample.
        cdef float repeats = SHADOW_REPEATS * lasting
        cdef float x = anchor.x, y = anchor.y, rise2 = anchor.rise2, slope = 0.5 * DB_PER_OCTAVE * anchor.exponent
        cdef float excess = recent.heard[row].dbm - anchor.power_dbm - anchor.drift_db
        cdef float steps_per_sigma = <float>DENSITY_STEPS / (2 * self.scratch.reach)
        cdef const float* log_density = &self.scratch.log_density[0]
        cdef const uint32_t* layer = &anchor.cells[0] if anchor.mapped else NULL
        cdef uint32_t cells[LANES]
        cdef float misfit[LANES]
        cdef int step[LANES]
        cdef float dx, dy, noise2, total2, sigma, z, gain
        cdef int b, i
        cdef Block* p
        memset(misfit, 0, sizeof(misfit))
        memset(cells, 0, sizeof(cells))
        for b in range(self.blocks):
            p = self.block + b
            if layer:
                for i in range(LANES):
                    cells[i] = layer[p.cell[i]]
            for i in range(LANES):
                dx, dy = p.x[i] - x, p.y[i] - y
                noise2 = local_variance(usual2, cells[i]) + drift2
                total2 = noise2 + p.power_variance[i]
                sigma = sqrtf(total2)
                z = (excess + slope * log2_fast(dx * dx + dy * dy + rise2) - from_half(cells[i]) - p.power[i]) / sigma
                step[i] = <int>clip(z * steps_per_sigma + <float>(DENSITY_STEPS / 2 + 0.5), 0, DENSITY_STEPS)
                p.log_weight[i] -= <float>0.5 * temper * log2_fast(total2)
                z = clip(z, -MAX_PULL, MAX_PULL)
                misfit[i] += p.weight[i] * z * z
                gain = p.power_variance[i] / (total2 + repeats * noise2)
                p.power[i] += gain * z * sigma
                p.power_variance[i] -= gain * p.power_variance[i]
            for i in range(LANES):
                p.log_weight[i] += temper * log_density[step[i]]
        if anchor.has_rarity:
            self.weigh_hearing(anchor, temper)
        self.misfit += (lane_sum(misfit) / self.total_weight - self.misfit) / LOST_PACKETS

    cdef void weigh_hearing(self, Anchor anchor, float weight) noexcept:
        """Weighs each particle by the chance that a packet heard there is this anchor's, and not a silent one's.

        So silence counts without knowing when the tag sends, or how many packets are lost on the way to the node.
        """
        cdef const float* listeners = &self.field.listeners[0]
        cdef const uint8_t* rarity = &anchor.rarity[0]
        cdef float octaves = OCTAVES_PER_STEP
        cdef Block* p
        cdef int b, i
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                p.log_weight[i] -= weight * (octaves * rarity[p.cell[i]] + listeners[p.cell[i]])
