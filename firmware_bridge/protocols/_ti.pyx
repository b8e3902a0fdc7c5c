"""Cuts a TI mmWave stream into frames, and turns them into arrays."""

import numpy as np

from noctule.firmware_bridge.frames import FirmwareTracks, PointFrame

from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcmp

from noctule.firmware_bridge.protocols._ti_packet cimport (
    FRAME_BYTES_LIMIT, POINT_COLUMNS, POINTS_LIMIT, TRACK_COLUMNS, Packet, Span,
    declared_size, read_packet, read_points, read_track, u32,
)

MAX_FRAME_BYTES = FRAME_BYTES_LIMIT
MAX_POINTS = POINTS_LIMIT

cdef enum:
    MAGIC_BYTES = 8
    SUBFRAMES = 4
    BATCH = 128  # frames whose points share one allocation
    NOWHERE = -1

cdef const char* magic = b"\x02\x01\x04\x03\x06\x05\x08\x07"
MAGIC = magic[:MAGIC_BYTES]


cdef Py_ssize_t find_magic(const uint8_t* data, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The first magic word that lies wholly in `start:stop`."""
    cdef const uint8_t* last
    while stop - start >= MAGIC_BYTES:
        last = <const uint8_t*>memchr(
            data + start + MAGIC_BYTES - 1, magic[MAGIC_BYTES - 1], stop - start - MAGIC_BYTES + 1
        )
        if last == NULL:
            break
        start = last - data - MAGIC_BYTES + 1
        if memcmp(data + start, magic, MAGIC_BYTES) == 0:
            return start
        start += 1
    return NOWHERE


cdef object firmware_tracks(const Packet* packet):
    cdef Py_ssize_t index, count = packet.tracks.size // packet.track_bytes
    tracks = FirmwareTracks(np.empty(count, np.int64), np.empty((count, TRACK_COLUMNS)))
    cdef int64_t[::1] ids = tracks.ids
    cdef double[:, ::1] states = tracks.states
    for index in range(count):
        ids[index] = u32(packet.tracks.data + index * packet.track_bytes)
        read_track(packet, index, &states[index, 0])
    return tracks


cdef class Scanner:
    """Keeps the unfinished end of the stream between calls."""

    cdef readonly Py_ssize_t bad_frames
    cdef bytearray buffer
    cdef object add_samples
    cdef double[SUBFRAMES] doppler_steps_mps
    cdef Packet[BATCH] packets
    cdef bint[BATCH] possible
    cdef int64_t discarded  # bytes of the stream before the buffer
    cdef int64_t last_end  # in the stream, of the last frame if it was whole
    cdef Py_ssize_t cursor  # in the buffer, where the search for a magic word goes on
    cdef Py_ssize_t start  # in the buffer, of the unfinished frame

    def __cinit__(self, doppler_steps_mps, add_samples):
        self.buffer = bytearray()
        self.add_samples = add_samples
        self.start = self.last_end = NOWHERE
        for subframe in range(SUBFRAMES):
            self.doppler_steps_mps[subframe] = doppler_steps_mps[subframe] if subframe < len(doppler_steps_mps) else NAN

    def feed(self, data):
        cdef list decoded = []
        cdef Py_ssize_t spent
        self.buffer.extend(data)
        if self.buffer:
            self.decode(self.buffer, decoded)
        spent = self.cursor if self.start == NOWHERE else self.start
        if spent:
            del self.buffer[:spent]
            self.discarded += spent
            self.cursor -= spent
            self.start = min(self.start, 0)
        return decoded

    def finish(self):
        """Counts a frame that the end of the stream cut short."""
        self.bad_frames += self.start != NOWHERE
        self.start = NOWHERE

    cdef decode(self, const uint8_t[::1] buffer, list decoded):
        cdef Py_ssize_t count = BATCH
        while count == BATCH:
            count = 0
            with nogil:
                while count < BATCH and self.next_packet(&buffer[0], buffer.shape[0], &self.packets[count]):
                    count += 1
            if count:
                self.build_frames(&buffer[0], count, decoded)

    cdef bint next_packet(self, const uint8_t* data, Py_ssize_t size, Packet* packet) noexcept nogil:
        cdef Py_ssize_t declared, stop, following, start
        while self.start != NOWHERE or self.find_start(data, size):
            start = self.start
            declared = declared_size(Span(data + start, size - start))
            # After lost bytes the next frame's magic word begins inside this one, perhaps in its very last byte.
            stop = min(size, start + declared + MAGIC_BYTES - 1) if declared > 0 else size
            following = find_magic(data, self.cursor, stop)
            if following == NOWHERE and (declared == 0 or start + declared > size):
                self.cursor = max(self.cursor, size - MAGIC_BYTES + 1)
                return False
            self.start = NOWHERE
            if following == NOWHERE and declared > 0 and read_packet(Span(data + start, declared), packet):
                self.cursor = start + declared - MAGIC_BYTES + 1
                self.last_end = self.discarded + start + declared
                return True
            self.bad_frames += 1
            self.last_end = NOWHERE
        return False

    cdef bint find_start(self, const uint8_t* data, Py_ssize_t size) noexcept nogil:
        self.start = find_magic(data, self.cursor, size)
        if self.start == NOWHERE:
            self.cursor = max(self.cursor, size - MAGIC_BYTES + 1)
            return False
        self.cursor = self.start + 1
        if self.last_end != NOWHERE and self.last_end != self.discarded + self.start:
            self.bad_frames += 1  # something between two frames, such as one without its magic word
        return True

    cdef build_frames(self, const uint8_t* data, Py_ssize_t count, list decoded):
        cdef Py_ssize_t index, row = 0, rows = 0
        cdef const Packet* packet
        for index in range(count):
            rows += self.packets[index].point_count
        points = np.empty((rows, POINT_COLUMNS))
        self.fill_points(count, points)
        for index in range(count):
            packet = &self.packets[index]
            if self.possible[index]:
                frame = self.build_frame(packet, points[row : row + packet.point_count])
                end = self.discarded + (packet.whole.data - data) + packet.whole.size
                decoded.append((frame, None if isnan(packet.time_s) else packet.time_s, end))
            else:
                self.bad_frames += 1
            row += packet.point_count

    cdef void fill_points(self, Py_ssize_t count, double[:, ::1] points) noexcept:
        cdef Py_ssize_t index, row = 0
        cdef const Packet* packet
        with nogil:
            for index in range(count):
                packet = &self.packets[index]
                self.possible[index] = packet.point_count == 0 or read_points(
                    packet, self.doppler_steps_mps[packet.subframe if packet.subframe < SUBFRAMES else 0], &points[row, 0]
                )
                row += packet.point_count

    cdef object build_frame(self, const Packet* packet, points):
        frame = PointFrame(packet.number, points)
        if packet.tracks.size:
            frame.tracks = firmware_tracks(packet)
        if packet.track_ids.size:
            frame.point_track_ids = np.frombuffer(packet.track_ids.data[: packet.track_ids.size], np.uint8)
        if packet.samples.size:
            return self.add_samples(frame, packet.samples.data[: packet.samples.size])
        return frame
