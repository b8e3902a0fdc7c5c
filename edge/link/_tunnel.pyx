"""Frames unsigned TUNNEL messages. pymavlink unpacks a payload into 128 integers to do so, which outlasts tracking."""

from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy, memset

cdef enum:
    VERSION_2_MARKER = 0xFD
    MESSAGE_ID = 385
    CRC_EXTRA = 147
    HEADER_BYTES = 10
    FIELD_BYTES = 5  # before the payload
    PAYLOAD_BYTES = 128
    CRC_BYTES = 2


cdef packed struct Frame:
    uint8_t marker, length, incompatible, compatible, sequence, system, component
    uint16_t message_id
    uint8_t message_id_high
    uint16_t payload_type
    uint8_t target_system, target_component, payload_length
    uint8_t payload[PAYLOAD_BYTES]


def frame_tunnels(list messages, uint8_t sequence, uint8_t system, uint8_t component):
    """Broadcasts of (payload type, payload) pairs, one after another."""
    cdef Frame frame
    cdef uint8_t* raw = <uint8_t*> &frame
    cdef bytes payload
    cdef uint16_t crc
    cdef int end, i
    frames = b""
    memset(&frame, 0, sizeof(frame))
    frame.marker, frame.message_id = VERSION_2_MARKER, MESSAGE_ID
    frame.sequence, frame.system, frame.component = sequence, system, component
    for payload_type, payload in messages:
        if len(payload) > PAYLOAD_BYTES:
            raise ValueError("too long for a TUNNEL message")
        frame.payload_type, frame.payload_length = payload_type, len(payload)
        memcpy(frame.payload, <const char*> payload, frame.payload_length)
        end = HEADER_BYTES + FIELD_BYTES + frame.payload_length
        while end > HEADER_BYTES + 1 and raw[end - 1] == 0:  # MAVLink 2 leaves out the zeros at the end
            end -= 1
        frame.length, crc = end - HEADER_BYTES, 0xFFFF
        for i in range(1, end):
            crc = accumulate(crc, raw[i])
        crc = accumulate(crc, CRC_EXTRA)
        frames += raw[:end] + (<char*> &crc)[:CRC_BYTES]
        frame.sequence += 1
    return frames


cdef inline uint16_t accumulate(uint16_t crc, uint8_t byte) noexcept:
    """CRC-16/MCRF4XX."""
    byte ^= crc
    byte ^= byte << 4
    return (crc >> 8) ^ (byte << 8) ^ (byte << 3) ^ (byte >> 4)
