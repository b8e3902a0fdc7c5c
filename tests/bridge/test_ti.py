import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.wire import LOW_POWER_PROFILE, PROFILE, cloud, decode, plain, random_pieces

from noctule.firmware_bridge.frames import BeatFrame, FirmwareTracks, PointFrame
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.protocols._ti import MAGIC, MAX_FRAME_BYTES, MAX_POINTS
from noctule.firmware_bridge.radar_profile import parse_profile
from noctule.firmware_bridge.settings import SensorSettings

FLAT = ("people-counting-2d", "sense-and-direct", "short-range")
WITHOUT_SNR = ("sdk1", "sdk2", "medium-range", "short-range")
COUNTS = range(41)


def demo_frame(count, *tlvs, header_end=(0,), version=0x03060000):
    """With the demos' header of 40 bytes, or a longer one."""
    body = b"".join(struct.pack("<II", kind, len(payload)) + payload for kind, payload in tlvs)
    body += bytes(-(36 + 4 * len(header_end) + len(body)) % 32)
    words = version, 36 + 4 * len(header_end) + len(body), 0xA1642, 1, 0, count, len(tlvs), *header_end
    return MAGIC + struct.pack(f"<{len(words)}I", *words) + body


def lab_frame(payload):
    """With a header of 52 bytes, and one TLV of points."""
    header = MAGIC + struct.pack("<10IH", 0x03050004, 0xA1642, 0, 60 + len(payload), 1, 0, 0, 0, 0, 0, 1)
    checksum = -sum(struct.unpack("<25H", header)) % 0xFFFF
    return header + struct.pack("<HII", checksum, 6, 8 + len(payload)) + payload


def assert_decodes(family, counts, cut=lambda wire: [wire]):
    profile = parse_profile(PROFILE)
    sent = [cloud(100 * count + index, count) for index, count in enumerate(counts)]
    for frame in sent if family in FLAT else ():
        frame.points[:, 2] = 0
    step_mps = profile.subframes[0].doppler_step_mps
    wire = b"".join(ti.encode(frame, family, doppler_step_mps=step_mps) for frame in sent)
    frames, decoder = decode("ti", cut(wire), profile=profile)
    assert [(frame.number, len(frame.points)) for frame in frames] == [(f.number, len(f.points)) for f in sent]
    assert decoder.bad_frames == 0
    got, expected = (np.concatenate([frame.points for frame in each]) for each in (frames, sent))
    np.testing.assert_allclose(got[:, :4], expected[:, :4], atol=step_mps / 2)
    np.testing.assert_allclose(got[:, 4], np.nan if family in WITHOUT_SNR else expected[:, 4], atol=0.13)


@pytest.mark.parametrize("family", ti.FAMILIES)
def test_every_family_is_recognised_at_every_point_count(family):
    """Some counts give lengths that fit other families too, so each also starts a stream of its own."""
    for count in COUNTS:
        assert_decodes(family, [count])
        assert_decodes(family, [0, count], lambda wire: random_pieces(wire, longest=60))
    assert_decodes(family, np.random.default_rng(0).permutation(COUNTS).tolist(), random_pieces)


def test_one_stream_may_change_its_family():
    wire = [ti.encode(cloud(count, count), family) for count in COUNTS for family in ti.FAMILIES]
    frames, decoder = decode("ti", wire)
    assert (plain(frames), decoder.bad_frames) == (plain(decode("ti", [each])[0][0] for each in wire), 0)


# For each: the frame of a count of equal points, laid out by hand as in TI's source, and the point.
LAYOUTS = {
    "sense and direct": (
        lambda n: lab_frame(struct.pack("<4f", 2 / 3, 0.1, 0.1, 0.125) + struct.pack("<bbHH", 45, 10, 20, 800) * n),
        (1, 3**0.5, 0, 1, 20),
    ),
    "sense and direct in radians": (
        lambda n: lab_frame(struct.pack("<4f", np.pi / 270, 0.1, 0.1, 0.125) + struct.pack("<bbHH", 45, 10, 20, 8) * n),
        (1, 3**0.5, 0, 1, 0),
    ),
    "medium range": (
        lambda n: demo_frame(n, (1, struct.pack("<2H", n, 7) + struct.pack("<hH3h", -128, 4000, 128, 1280, 64) * n)),
        (1, 10, 0.5, -1, np.nan),
    ),
    "short range": (
        lambda n: demo_frame(n, (1, struct.pack("<2H", n, 7) + struct.pack("<hH2h", 128, 4000, -128, 1280) * n)),
        (-1, 10, 0, 1, np.nan),
    ),
    **{
        f"area scanner, {still} still": (
            lambda n, still=still: demo_frame(
                n,
                (1, struct.pack("<4f", 3, np.pi / 6, 0, 1) * n),
                (7, struct.pack("<2h", 200, 500) * n),
                (8, struct.pack("<4f", 1, 1, 0, 0) * still),
                header_end=(0, still),
            ),
            (1.5, 1.5 * 3**0.5, 0, 1, 20),
        )
        for still in (0, 1, 7)
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_makers_layouts(layout):
    make, point = LAYOUTS[layout]
    for count in COUNTS:
        (frame,), _ = decode("ti", [make(count)])
        np.testing.assert_allclose(frame.points, np.tile(point, (count, 1)), atol=1e-6)


def test_the_area_scanners_tracks_have_their_height_last():
    (frame,), _ = decode("ti", [demo_frame(0, (10, struct.pack("<I9f", 7, *range(1, 10))), header_end=(0, 0))])
    assert (frame.tracks.ids.tolist(), frame.tracks.states.tolist()) == ([7], [[1, 2, 7, 3, 4, 8]])


UNKNOWN_LAYOUTS = {
    "medium range with SNRs": lambda n: demo_frame(
        n, (1, struct.pack("<2H", n, 7) + struct.pack("<7h", 128, 4000, 128, 1280, 0, 900, 900) * n)
    ),
    "five floats": lambda n: demo_frame(n, (1, struct.pack("<5f", 1, 2, 0, 1, 20) * n)),
    "whole millimetres": lambda n: demo_frame(n, (1, struct.pack("<4i", 1000, 2000, 0, 10) * n)),
    "another type": lambda n: demo_frame(n, (104, struct.pack("<4h", 1, 2, 3, 4) * n)),
    "degrees": lambda n: demo_frame(n, (1000, struct.pack("<4f", 3, 30, 0, 1) * n)),
    "packed degrees": lambda n: demo_frame(
        n, (1020, struct.pack("<5f", 1, 1, 0.1, 0.1, 0.1) + struct.pack("<2bh2H", 0, 30, 1, 20, 99) * n)
    ),
    "five units": lambda n: lab_frame(
        struct.pack("<5f", 0.01, 0.01, 0.00028, 0.00025, 0.04) + struct.pack("<2bh2H", 0, 30, 1, 8000, 99) * n
    ),
    "old degrees": lambda n: lab_frame(struct.pack("<4f", 3, 30, 1, 20) * n),
}


@pytest.mark.parametrize("layout", UNKNOWN_LAYOUTS)
def test_an_unknown_layout_is_refused_at_every_point_count(layout):
    for count in COUNTS[1:]:
        frames, decoder = decode("ti", [UNKNOWN_LAYOUTS[layout](count)])
        assert (frames, decoder.bad_frames) == ([], 1), count


def test_points_that_fit_two_formats_follow_the_stream_or_are_refused():
    both = lab_frame(np.full(20, 1.5, "<f4").tobytes())
    assert decode("ti", [both])[0] == []
    for family, count in (("people-counting-2d", 5), ("people-counting-3d", 4)):
        assert len(decode("ti", [ti.encode(cloud(1), family), both])[0][1].points) == count


@pytest.mark.parametrize("family", [name for name, family in ti.FAMILIES.items() if family.tracks_tlv])
@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_firmware_tracks(family, count):
    frame = cloud(1)
    states = np.arange(6.0 * count).reshape(count, 6) * ((1, 1, 0, 1, 1, 0) if family in FLAT else 1)
    frame.tracks, frame.point_track_ids = FirmwareTracks(np.arange(count), states), np.uint8([0, 255, 2])
    (decoded,), _ = decode("ti", [ti.encode(frame, family)])
    np.testing.assert_array_equal(decoded.tracks.ids, range(count))
    np.testing.assert_array_equal(decoded.tracks.states, states)
    assert decoded.point_track_ids.tolist() == [0, 255, 2]


def test_a_published_frame_with_a_48_byte_header():
    """From TI's forum, thread 994264."""
    wire = bytes.fromhex(
        "0201040306050807 04000503 6c000000 43680a00 01000000 00000000 00000000 18310000 00000000 00000000 0100 0f53"
        "06000000 3c000000 0ad7233c 0ad7233c f7cc9239 6f128339 0ad7233d"
        "0c41f900de0a0701 0c4207ffde0a1301 0c42f900db0baf00 0c4407ffe109db00"
    )
    (frame,), _ = decode("ti", [wire])
    x, y, z, doppler, _ = frame.points[0]
    assert (frame.number, len(frame.points)) == (1, 4)
    assert (np.arctan2(z, np.hypot(x, y)), np.arctan2(x, y), doppler) == pytest.approx((0.12, 0.65, 0.0697), abs=1e-4)
    assert np.linalg.norm((x, y, z)) == pytest.approx(0.6955)


def test_adc_samples_take_their_shape_from_the_profile():
    profile = parse_profile(LOW_POWER_PROFILE.replace("guiMonitor 2 1 0 0 0 0 0 0", "guiMonitor 0 0 0 0 0 0 0 1"))
    samples = np.arange(-384.0, 384).reshape(6, 128)
    wire = ti.encode(BeatFrame(7, profile.sweep, samples), "low-power")
    (alone,), _ = decode("ti", [wire], profile=profile)
    assert (alone.number, alone.sweep.sample_rate_hz, alone.sweep.slope_hz_per_s) == (7, 5e6, 90e12)
    np.testing.assert_array_equal(alone.up, samples)
    (beside_points,), _ = decode("ti", [wire], profile=parse_profile(LOW_POWER_PROFILE))
    np.testing.assert_array_equal(beside_points.beat.up, samples)
    (unshaped,), _ = decode("ti", [wire])
    np.testing.assert_array_equal(unshaped.beat.up, samples.reshape(1, -1))


@pytest.mark.parametrize("family", ti.FAMILIES)
def test_a_frame_comes_out_with_its_last_byte(family):
    decoder, frame = ti.TiDecoder(SensorSettings()), cloud(5)
    frame.point_track_ids = np.uint8([2])  # where there is no padding, the frame ends as a magic word begins
    wire = ti.encode(frame, family)
    assert decoder.feed(wire[:-1]) == []
    assert [(decoded.number, end) for decoded, _, end in decoder.feed(wire[-1:])] == [(5, len(wire))]


def test_field_fault_3_unknown_version_and_platform():
    wire = bytearray(ti.encode(cloud(1)))
    wire[8:12], wire[16:20] = b"\x09\x09\x09\x63", b"\x44\x29\x00\x00"
    (frame,), _ = decode("ti", [bytes(wire)])
    np.testing.assert_allclose(frame.points, cloud(1).points, atol=0.05)


@pytest.mark.parametrize("offset", [12, 28, 32, 44], ids=["length", "points", "tlvs", "tlv length"])
@pytest.mark.parametrize("value", [400_000, MAX_FRAME_BYTES + 1, 2**31, 2**32 - 1])
def test_field_fault_7_a_count_far_beyond_the_frame(offset, value):
    damaged = bytearray(ti.encode(cloud(2)))
    struct.pack_into("<I", damaged, offset, value)
    decoder = ti.TiDecoder(SensorSettings())
    frames = decoder.feed(ti.encode(cloud(1)) + damaged) + decoder.feed(ti.encode(cloud(3)))
    assert ([frame.number for frame, _, _ in frames], decoder.bad_frames) == ([1, 3], 1)


def test_field_fault_7_a_lost_byte_anywhere_costs_just_its_frame():
    first, wire, last = (ti.encode(cloud(n)) for n in (1, 2, 3))
    for at in range(len(wire)):
        frames, decoder = decode("ti", [first + wire[:at] + wire[at + 1 :] + last])
        assert ([frame.number for frame in frames], decoder.bad_frames) == ([1, 3], 1), at


@pytest.mark.parametrize("value", [np.inf, 1e9])
def test_impossible_values_drop_the_frame(value):
    wire = bytearray(ti.encode(cloud(1)))
    struct.pack_into("<f", wire, 52, value)
    frames, decoder = decode("ti", [bytes(wire)])
    assert (frames, decoder.bad_frames) == ([], 1)


def test_the_limit_on_points():
    frames, decoder = decode("ti", [ti.encode(PointFrame(0, np.ones((n, 5)))) for n in (MAX_POINTS + 1, MAX_POINTS)])
    assert ([len(frame.points) for frame in frames], decoder.bad_frames) == ([MAX_POINTS], 1)


TYPES = st.sampled_from([1, 6, 7, 8, 9, 301, 308, 316, 1000, 1010, 1011, 1020, 1035])


@given(st.lists(st.tuples(TYPES, st.binary(max_size=120)), max_size=4))
def test_any_chain_of_tlvs_is_safe(tlvs):
    body = b"".join(struct.pack("<II", kind, len(payload)) + payload for kind, payload in tlvs)
    frames, decoder = decode("ti", [MAGIC + struct.pack("<8I", 0, 40 + len(body), 0, 0, 0, 0, len(tlvs), 0) + body])
    assert len(frames) + decoder.bad_frames == 1
    assert all(np.isfinite(frame.points[:, :3]).all() for frame in frames)
