import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.wire import LOW_POWER_PROFILE, PROFILE, cloud, decode

from noctule.firmware_bridge.frames import BeatFrame, FirmwareTracks, PointFrame
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.protocols._ti import MAGIC, MAX_FRAME_BYTES, MAX_POINTS
from noctule.firmware_bridge.radar_profile import parse_profile
from noctule.firmware_bridge.settings import SensorSettings

FLAT = ("people-counting-2d", "sense-and-direct")


@pytest.mark.parametrize("family", ti.FAMILIES)
def test_every_family_is_recognised_at_every_point_count(family):
    """Some counts give lengths that fit other families too."""
    profile = parse_profile(PROFILE)
    sent = [cloud(count, count) for count in range(45)]
    for frame in sent if family in FLAT else ():
        frame.points[:, 2] = 0
    step_mps = profile.subframes[0].doppler_step_mps
    frames, decoder = decode("ti", [ti.encode(f, family, doppler_step_mps=step_mps) for f in sent], profile=profile)
    assert ([frame.number for frame in frames], decoder.bad_frames) == (list(range(45)), 0)
    for frame, original in zip(frames, sent, strict=True):
        np.testing.assert_allclose(frame.points[:, :4], original.points[:, :4], atol=step_mps / 2)
        snr_db = np.nan if family in ("sdk1", "sdk2") else original.points[:, 4]
        np.testing.assert_allclose(frame.points[:, 4], snr_db, atol=0.13)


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
