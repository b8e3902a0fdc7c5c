"""Cuts a TI mmWave stream into frames, and turns them into arrays."""

import numpy as np

from noctule.firmware_bridge.frames import FirmwareTracks, PointFrame

from cpython.bytearray cimport PyByteArray_AsString
from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcmp

from noctule.firmware_bridge._arrays cimport new_doubles, new_ids
from noctule.firmware_bridge.protocols._ti_packet cimport (
    FRAME_BYTES_LIMIT, POINT_COLUMNS, POINTS_LIMIT, TRACK_COLUMNS, TiPacket, PointFormat, Span,
    declared_size, read_packet, read_points, read_track, u32,
)

MAX_FRAME_BYTES = FRAME_BYTES_LIMIT
MAX_POINTS = POINTS_LIMIT

cdef enum:
    MAGIC_BYTES = 8
    SUBFRAMES = 4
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


cdef object firmware_tracks(const TiPacket* packet):
    cdef Py_ssize_t index, count = packet.tracks.size // packet.track_bytes
    cdef int64_t* ids
    cdef double* states
    tracks = FirmwareTracks(new_ids(&ids, count), new_doubles(&states, count, TRACK_COLUMNS))
    for index in range(count):
        ids[index] = u32(packet.tracks.data + index * packet.track_bytes)
        read_track(packet, index, states + index * TRACK_COLUMNS)
    return tracks


cdef class Scanner:
    """Keeps the unfinished end of the stream between calls."""

    cdef readonly Py_ssize_t bad_frames
    cdef readonly Py_ssize_t missing_bytes  # of the unfinished frame, once its header has told
    cdef bytearray buffer
    cdef object add_samples
    cdef double[SUBFRAMES] doppler_steps_mps
    cdef PointFormat point_format  # of the last frame that had points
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
        cdef TiPacket packet
        cdef Py_ssize_t spent
        self.buffer += data
        self.missing_bytes = 0
        cdef const uint8_t* buffer = <uint8_t*> PyByteArray_AsString(self.buffer)
        while self.next_packet(buffer, len(self.buffer), &packet):
            frame = self.build_frame(&packet)
            if frame is None:
                self.bad_frames += 1
            else:
                if packet.point_count:
                    self.point_format = packet.point_format
                decoded.append((frame, None if isnan(packet.time_s) else packet.time_s, self.last_end))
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

    cdef bint next_packet(self, const uint8_t* data, Py_ssize_t size, TiPacket* packet) noexcept nogil:
        cdef Py_ssize_t declared, stop, following, start
        cdef bint is_whole
        while self.start != NOWHERE or self.find_start(data, size):
            start = self.start
            declared = declared_size(Span(data + start, size - start))
            # After lost bytes the next frame's magic word begins inside this one, perhaps in its very last byte.
            stop = min(size, start + declared + MAGIC_BYTES - 1) if declared > 0 else size
            following = find_magic(data, self.cursor, stop)
            if following == NOWHERE and (declared == 0 or start + declared > size):
                self.cursor = max(self.cursor, size - MAGIC_BYTES + 1)
                self.missing_bytes = max(start + declared - size, 0)
                return False
            self.start = NOWHERE
            is_whole = following == NOWHERE and declared > 0
            if is_whole and read_packet(Span(data + start, declared), self.point_format, packet):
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

    cdef object build_frame(self, const TiPacket* packet):
        """None if its points are impossible."""
        cdef double doppler_step_mps = self.doppler_steps_mps[packet.subframe if packet.subframe < SUBFRAMES else 0]
        cdef double* points
        frame = PointFrame(packet.number, new_doubles(&points, packet.point_count, POINT_COLUMNS))
        if packet.point_count and not read_points(packet, doppler_step_mps, points):
            return None
        if packet.tracks.size:
            frame.tracks = firmware_tracks(packet)
        if packet.track_ids.size:
            frame.point_track_ids = np.frombuffer(packet.track_ids.data[: packet.track_ids.size], np.uint8)
        if packet.samples.size:
            return self.add_samples(frame, packet.samples.data[: packet.samples.size])
        return frame
