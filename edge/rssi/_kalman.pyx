"""The extended Kalman filter that follows the Conv-BiLSTM, for one tag. Its state is x, y, vx, vy.

The network's fix starts the filter, gives it a point to linearise about while it is unsure, and restarts it when lost.
Fix and packets hold the same evidence, so they split its weight: the fix gets the shadows' share of the error.
"""

from libc.math cimport INFINITY, M_LN10, cos, isfinite, log10, sin
from libc.string cimport memcpy, memmove, memset

from noctule.edge.rssi._site cimport Anchor, Audience, Field, add_steady_error, admit, check_row
from noctule.edge.estimation cimport _axis, _ekf

cdef double PACKET_GATE2 = 16
cdef double LOST_DISTANCE2 = 20  # between fix and state
cdef int LOST_FIXES = 3  # in a row
cdef double EDGE_SIGMA = 0.05  # of the area's side
cdef double START_SPEEDS = 2  # a new tag's velocity has a deviation of so many typical speeds
cdef double SHADOW_REPEATS = 4  # transmissions that one shadow spoils alike


cdef struct Packet:  # a row of the window
    double t, x, y, rise2, excess_db, exponent, variance, correction_db


cdef class Follower:
    cdef readonly object window
    cdef readonly int pending  # the packets at the window's end that the filter has not used yet
    cdef double[:, ::1] rows
    cdef Field field
    cdef Audience audience
    cdef int length, filled, disagreements
    cdef bint started
    cdef double t, shadow_share, density, turn, ax, ay
    cdef double x[4]
    cdef double P[16]

    def __cinit__(self, Field field not None, double t, window):
        self.field, self.t, self.window, self.rows = field, t, window, window
        if self.rows.shape[0] < 1 or self.rows.shape[1] * sizeof(double) != sizeof(Packet):
            raise ValueError("not a window of packets")
        self.length = self.rows.shape[0]
        self.start_anywhere()

    def follow(self, course, double x, double y):
        """Starts from a known course at (x, y), and keeps to its model of motion."""
        self.start(x, y, course.position_sigma_m, course.velocity_sigma_mps)
        self.x[2], self.x[3] = course.velocity_mps
        self.ax, self.ay = course.acceleration_mps2
        self.turn, self.density, self.started = course.turn_rad_per_s, course.acceleration_density, True

    def add(self, double t, Anchor anchor not None, double dbm):
        cdef Packet* packets = <Packet*>&self.rows[0, 0]
        cdef int last = self.length - 1
        if self.pending == self.length and self.started:
            self.use(packets, NULL, 1)
        memmove(packets, packets + 1, last * sizeof(Packet))
        packets[last] = Packet(
            max(t, self.t), anchor.x, anchor.y, anchor.rise2, dbm - anchor.power_dbm, anchor.exponent,
            anchor.scatter2 + anchor.shadow2, anchor.cell(self.x[0], self.x[1])[0] if self.started else 0,
        )
        admit(&self.audience, anchor, t)
        self.shadow_share = anchor.shadow2 / (anchor.shadow2 + anchor.scatter2)
        self.pending, self.filled = min(self.pending + 1, self.length), min(self.filled + 1, self.length)

    def settle(self, const double[::1] fix):
        """Uses the pending packets, with the network's x, y, xx, xy, yy for the window (NaN if it has none)."""
        if fix.shape[0] != 5:
            raise ValueError("a fix has five values")
        cdef Packet* packets = <Packet*>&self.rows[0, 0]
        cdef bint fixed = isfinite(fix[0] + fix[1] + fix[2] + fix[3] + fix[4])
        cdef double fix_share = self.shadow_share if fixed else 0
        cdef bint unsure
        cdef int i
        with nogil:
            if self.disagreements >= LOST_FIXES:
                self.start_anywhere()
            self.advance(packets[self.length - max(self.pending, 1)].t)
            unsure = fixed and self.P[0] + self.P[5] > fix[2] + fix[4]
            for i in range(self.length - self.pending, self.length):
                self.use(packets + i, &fix[0] if unsure else NULL, 1 - fix_share)
            if fixed:
                self.use_fix(&fix[0], fix_share * self.pending / max(self.filled, 1))
            self.keep_inside()
            self.pending, self.started = 0, True

    def report(self, double t, double[:, ::1] states, double[:, :, ::1] covariances, Py_ssize_t row):
        """Writes the horizontal part of a row of a track table, carried forward to `t`."""
        check_row(states, covariances, row)
        cdef double x[4]
        cdef double P[16]
        cdef int i, j
        memcpy(x, self.x, sizeof(x))
        memcpy(P, self.P, sizeof(P))
        self.predict(max(t - self.t, 0), x, P)
        for i in range(4):
            states[row, i + i // 2] = x[i]
            for j in range(4):
                covariances[row, i + i // 2, j + j // 2] = P[4 * i + j]
        add_steady_error(self.field, &self.audience, x, &covariances[row, 0, 0])

    cdef void start(self, double x, double y, double sigma_m, double sigma_mps) noexcept nogil:
        memset(self.P, 0, sizeof(self.P))
        self.x[0], self.x[1], self.x[2], self.x[3] = x, y, 0, 0
        self.P[0] = self.P[5] = sigma_m * sigma_m
        self.P[10] = self.P[15] = sigma_mps * sigma_mps

    cdef void start_anywhere(self) noexcept nogil:
        cdef double width_m = max(self.field.east - self.field.west, self.field.north - self.field.south)
        self.start((self.field.west + self.field.east) / 2, (self.field.south + self.field.north) / 2, width_m / 2,
                   START_SPEEDS * self.field.speed_mps)
        self.density = 2 * self.field.speed_mps ** 2 / self.field.course_s
        self.turn = self.ax = self.ay = self.disagreements = 0

    cdef void keep_inside(self) noexcept nogil:
        """Outside the area, where the laws are flat, the edge counts as a measurement."""
        cdef double[2] low = [self.field.west, self.field.south]
        cdef double[2] high = [self.field.east, self.field.north]
        cdef double H[4]
        cdef double residual, R
        cdef int axis
        for axis in range(2):
            residual = min(max(self.x[axis], low[axis]), high[axis]) - self.x[axis]
            if residual:
                memset(H, 0, sizeof(H))
                H[axis], R = 1, (EDGE_SIGMA * (high[axis] - low[axis])) ** 2
                _ekf.update(4, 1, self.x, self.P, &residual, H, &R, INFINITY)

    cdef void advance(self, double t) noexcept nogil:
        if t > self.t:
            self.predict(t - self.t, self.x, self.P)
            self.t = t

    cdef void predict(self, double dt, double* x, double* P) noexcept nogil:
        """A coordinated turn, which is a straight line at a rate of 0."""
        cdef double c = cos(self.turn * dt), s = sin(self.turn * dt)
        cdef double along = s / self.turn if self.turn else dt, across = (1 - c) / self.turn if self.turn else 0
        cdef double[16] F = [1, 0, along, -across, 0, 1, across, along, 0, 0, c, -s, 0, 0, s, c]
        cdef double unused[4]
        cdef double q[4]
        _axis.constant_velocity(dt, self.density, unused, q)
        cdef double[16] Q = [q[0], 0, q[1], 0, 0, q[0], 0, q[1], q[2], 0, q[3], 0, 0, q[2], 0, q[3]]
        _ekf.predict(4, x, P, F, Q)
        x[0], x[2] = x[0] + self.ax * dt * dt / 2, x[2] + self.ax * dt
        x[1], x[3] = x[1] + self.ay * dt * dt / 2, x[3] + self.ay * dt

    cdef void use(self, const Packet* packet, const double* fix, double weight) noexcept nogil:
        """One packet, linearised about the fix, or about the state if that is NULL."""
        self.advance(packet.t)
        cdef const double* about = fix if fix else self.x
        cdef double doubt2 = fix[2] + fix[4] if fix else self.P[0] + self.P[5]
        cdef double dx = about[0] - packet.x, dy = about[1] - packet.y, distance2 = dx * dx + dy * dy + packet.rise2
        cdef double slope = -10 / M_LN10 * packet.exponent / distance2
        cdef double[4] H = [slope * dx, slope * dy, 0, 0]
        cdef double residual = (
            packet.excess_db - packet.correction_db + 5 * packet.exponent * log10(distance2)
            - H[0] * (self.x[0] - about[0]) - H[1] * (self.x[1] - about[1])
        )
        # The second term is what the law's curvature adds across the point's own uncertainty.
        cdef double R = packet.variance * (1 + SHADOW_REPEATS * self.shadow_share) / weight + (slope * doubt2 / 2) ** 2
        _ekf.update(4, 1, self.x, self.P, &residual, H, &R, PACKET_GATE2)

    cdef void use_fix(self, const double* fix, double weight) noexcept nogil:
        cdef double[8] H = [1, 0, 0, 0, 0, 1, 0, 0]
        cdef double[4] R = [fix[2], fix[3], fix[3], fix[4]]
        cdef double[2] residual = [fix[0] - self.x[0], fix[1] - self.x[1]]
        cdef int i
        cdef bint apart = _ekf.assess(4, 2, self.P, residual, H, R).distance2 > LOST_DISTANCE2
        self.disagreements = self.disagreements + 1 if apart else 0
        if weight > 0:
            for i in range(4):
                R[i] /= weight
            _ekf.update(4, 2, self.x, self.P, residual, H, R, INFINITY)
