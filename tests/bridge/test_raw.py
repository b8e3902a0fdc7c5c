import json
import struct

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.wire import LOW_POWER_PROFILE

from noctule.edge.dsp.cubes import CubeProcessor
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import SHIPPED_PROFILES, read_profile
from noctule.firmware_bridge.raw.assembly import AdcPacket, assemble
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.raw.cube import Waveform
from noctule.firmware_bridge.raw.settings import RawSettings
from noctule.firmware_bridge.settings import SensorSettings

CHIRP = {"start_hz": 77e9, "slope_hz_per_s": 32e12, "sample_rate_hz": 1.6e6, "chirp_s": 50e-6}
SHAPE = {"samples": 64, "loops": 8, "transmitters": 2, "receivers": 4}
PROFILE = """\
channelCfg 15 7 0
adcCfg 2 1
adcbufCfg -1 0 1 1 1
profileCfg 0 77 7 0 43 0 0 32 1 64 1600 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 4
chirpCfg 2 2 0 0 0 0 0 2
frameCfg 0 2 8 0 50 1 0
"""


def read(path, cfg=None, **raw):
    capture = open_raw(path, RawSettings(**raw), SensorSettings(cfg=cfg))
    return capture, list(capture)


def cubes(*shape):
    return np.random.default_rng(0).integers(-2000, 2000, (*shape, 2)) @ np.array([1, 1j])


def two_lanes(cube, order):
    first, second = (cube.real, cube.imag) if order == "iq" else (cube.imag, cube.real)
    return np.hstack((first.reshape(-1, 2), second.reshape(-1, 2))).astype("<i2").tobytes()


def write_pcap(path, packets, writer=dpkt.pcap.Writer):
    with path.open("wb") as file:
        capture = writer(file)
        capture.writepkt(b"not the radar's", 1)
        for packet in packets:
            header = struct.pack("<I", packet.sequence) + packet.offset.to_bytes(6, "little")
            udp = dpkt.udp.UDP(dport=4098, data=header + packet.data)
            capture.writepkt(bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=17, data=udp))), packet.t)


def split(stream, size=1456, t=100.0):
    return [
        AdcPacket(t, 1 + start // size, start, stream[start : start + size]) for start in range(0, len(stream), size)
    ]


@pytest.mark.parametrize(("order", "lanes"), [("iq", 2), ("qi", 2), ("real", 2), ("iq", 4), ("qi", 4), ("real", 4)])
def test_bin_layouts(tmp_path, order, lanes, caplog):
    sent = cubes(3, 8, 8, 64).real if order == "real" else cubes(3, 8, 8, 64)
    parts = {"iq": (sent.real, sent.imag), "qi": (sent.imag, sent.real), "real": (sent,)}[order]
    if lanes == 4:
        data = (
            np.concatenate([part.reshape(-1, 4, 64).transpose(0, 2, 1) for part in parts], axis=2)
            .astype("<i2")
            .tobytes()
        )
    else:
        data = sent.astype("<i2").tobytes() if order == "real" else two_lanes(sent, order)
    (tmp_path / "a.bin").write_bytes(data + b"cut")
    _, frames = read(tmp_path / "a.bin", **CHIRP, **SHAPE, sample_order=order, lanes=lanes)
    np.testing.assert_array_equal([frame.samples for _, frame in frames], sent)
    assert "ends 3 bytes into a frame" in caplog.text


@pytest.mark.parametrize("has_sizes", [True, False])
def test_a_bin_that_kept_its_packet_headers(tmp_path, has_sizes):
    sent = cubes(3, 8, 8, 64)
    packets = split(two_lanes(sent, "iq"))
    packets[:2] = packets[1::-1]
    del packets[15]
    (tmp_path / "adc_data_Raw_0.bin").write_bytes(
        b"".join(
            struct.pack("<II", n, len(data))[: 4 + 4 * has_sizes] + offset.to_bytes(6, "little") + data
            for _, n, offset, data in packets
        )
    )
    capture, frames = read(tmp_path / "adc_data_Raw_0.bin", **CHIRP, **SHAPE, sample_order="iq")
    np.testing.assert_array_equal([frame.samples for _, frame in frames[::2]], sent[::2])
    assert (capture.good_frames, capture.bad_frames) == (2, 1)


# The antGeometry0, antGeometry1 and antPhaseRot of TI's people-tracking profiles; the AWR1843AOP's is from TI's SDK.
AOP = [-1, -1, 0, 0, -3, -3, -2, -2, -1, -1, 0, 0], [-1, 0, -1, 0, -3, -2, -3, -2, -3, -2, -3, -2], [1, -1, 1, -1] * 3
ODS = [0, 0, -1, -1, -2, -2, -3, -3, -2, -2, -3, -3], [0, -1, -1, 0, 0, -1, -1, 0, -2, -3, -3, -2], [1, -1, -1, 1] * 3
AOP_77 = [-3, -2, -1, 0] * 3, [0] * 4 + [-1] * 4 + [-2] * 4, [1] * 12
PROFILE_60_GHZ = PROFILE.replace("0 77", "0 60")
ODS_SIGNS = "compRangeBiasAndRxChanPhase 0" + " 1 0 -1 0 -1 0 1 0" * 3


@pytest.mark.parametrize(
    ("name", "line", "ghz", "layout"),
    [
        ("a.cfg", "% Platform:xWR68xx_AOP", 60, AOP),
        ("a.cfg", "% Platform:xWR18xx_AOP", 77, AOP_77),
        ("a.cfg", "% for the IWR6843ISK-ODS", 60, ODS),
        ("6843ods_3d.cfg", "% no risk in these methods", 60, ODS),
        ("a.cfg", ODS_SIGNS, 60, ODS),
    ],
)
def test_boards_with_antennas_in_a_plane_give_true_angles(tmp_path, name, line, ghz, layout):
    (tmp_path / name).write_text(PROFILE.replace("0 77", f"0 {ghz}") + line)
    across, up, signs = np.reshape(layout, (3, 3, 4))[:, [0, 2, 1]].reshape(3, 12)  # as the transmitters fire
    waveform = Waveform(read_profile(tmp_path / name).sweep, 50e-6, 150e-6, 3, tuple(zip(across, up, strict=True)))
    target = Reflector(2, 3, 0.5, 200, -0.3)
    sent = BeatRadar(waveform.sweep, 64, noise=20).cube([target], waveform, 8, np.random.default_rng(0)).samples
    (tmp_path / "a.bin").write_bytes(two_lanes(sent * signs[:, None], "qi"))
    [(_, frame)] = read(tmp_path / "a.bin", tmp_path / name)[1]
    wanted = 2 * np.array([[np.sin(0.5) * np.cos(0.3), np.cos(0.5) * np.cos(0.3), -np.sin(0.3)]])
    assert CubeProcessor().step(frame).points[:, :3] == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize(
    "text",
    [
        PROFILE,
        PROFILE_60_GHZ,
        LOW_POWER_PROFILE,
        f"% Platform:xWR68xx\n{PROFILE_60_GHZ}",
        f"% AWR1642BOOST-ODS\n{PROFILE}",
        f"% ISK or AOP\n{PROFILE_60_GHZ}",
        f"% AOP\n{PROFILE_60_GHZ}{ODS_SIGNS}",
    ],
    ids=range(7),
)
def test_an_unknown_layout_is_refused_until_it_is_set(tmp_path, text):
    (tmp_path / "a.cfg").write_text(text)
    (tmp_path / "a.bin").write_bytes(bytes(1 << 16))
    _, frame = read(tmp_path / "a.bin", tmp_path / "a.cfg")[1][0]
    with pytest.raises(NoctuleError, match=r"ranging\.antennas"):
        CubeProcessor().step(frame)
    row = RangingSettings(antennas=tuple((x, 0) for x in range(frame.samples.shape[1])))
    assert CubeProcessor(ranging=row).step(frame).points.shape == (0, 5)


def test_a_phase_coded_profile_has_no_antennas_to_place(tmp_path):
    (tmp_path / "a.cfg").write_text(f"% Platform:xWR18xx\n{PROFILE}bpmCfg -1 1 0 1\n")
    (tmp_path / "a.bin").write_bytes(bytes(1 << 16))
    assert read(tmp_path / "a.bin", tmp_path / "a.cfg")[1][0][1].waveform.antennas is None


def test_the_setting_names_a_board_whatever_the_profile_says(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(1 << 16))
    (tmp_path / "isk.cfg").write_text(PROFILE_60_GHZ)
    (tmp_path / "ods.cfg").write_text(PROFILE_60_GHZ)
    isk, ods, told = (
        read(tmp_path / "a.bin", tmp_path / name, board=board)[1][0][1].waveform
        for name, board in (("isk.cfg", None), ("ods.cfg", None), ("isk.cfg", "ods"))
    )
    assert isk != told == ods
    with pytest.raises(NoctuleError, match=r"needs the radar's \.cfg"):
        read(tmp_path / "a.bin", board="ods", **CHIRP, **SHAPE)


def test_a_profile_gives_chirp_layout_and_times(tmp_path):
    (tmp_path / "radar.cfg").write_text(f"% Platform:xWR18xx\n{PROFILE}")
    (tmp_path / "a.bin").write_bytes(bytes(8 * 12 * 64 * 4))
    [(_, empty)] = read(tmp_path / "a.bin", tmp_path / "radar.cfg")[1]
    assert empty.waveform.antennas[3:9] == ((-3, 0), (-4, 0), (-5, 0), (-6, 0), (-7, 0), (-2, 1))
    assert (empty.waveform.chirp_s, empty.waveform.loop_s) == pytest.approx((50e-6, 150e-6))
    radar = BeatRadar(empty.waveform.sweep, 64, noise=20)
    sent = radar.cube([Reflector(2, 3, np.pi / 6, 200)], empty.waveform, 8, np.random.default_rng(0)).samples
    (tmp_path / "a.bin").write_bytes(2 * two_lanes(sent, "qi"))
    times, frames = zip(*read(tmp_path / "a.bin", tmp_path / "radar.cfg")[1], strict=True)
    assert times == (0, 0.05)
    assert CubeProcessor().step(frames[1]).points[:, :4] == pytest.approx(np.array([[1, 3**0.5, 0, 3]]), abs=0.02)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_frames_stay_aligned_through_lost_and_reordered_packets(tmp_path, writer, caplog):
    sent = cubes(6, 8, 8, 64)
    packets = split(two_lanes(sent, "iq"))  # 11.25 packets a frame
    packets[9:14] = reversed(packets[9:14])
    del packets[33:46], packets[25]
    write_pcap(tmp_path / "a.pcap", [*packets, packets[2]], writer)
    capture, frames = read(tmp_path / "a.pcap", **CHIRP, **SHAPE, sample_order="iq")
    assert [t for t, _ in frames] == pytest.approx([100, 100.1, 100.2, 100.4, 100.5])
    assert [frame.lost > 0 for _, frame in frames] == [False, False, True, True, False]
    for _, frame in frames:
        assert np.mean(frame.samples != sent[frame.number]) == pytest.approx(frame.lost, abs=1e-3)
    assert (capture.good_frames, capture.bad_frames) == (3, 3)
    assert "3 of 6 frames have gaps" in caplog.text


@given(st.integers(1, 300), st.integers(1, 100), st.randoms(use_true_random=True))
def test_every_byte_lands_in_its_place(frame_bytes, packet_bytes, random):
    stream = bytes(random.choices(range(1, 256), k=8 * frame_bytes))
    packets = [each for each in split(stream, packet_bytes) for _ in range(random.choice((0, 1, 1, 1, 2)))]
    packets.sort(key=lambda packet: packet.sequence + 100 * random.random())
    arrived = bytearray(len(stream))
    for packet in packets:
        arrived[packet.offset : packet.offset + len(packet.data)] = packet.data
    wanted = [arrived[start : start + frame_bytes] for start in range(0, len(stream), frame_bytes)]
    found = [(frame.data, frame.lost_bytes) for frame in assemble(packets, frame_bytes)]
    assert found == [(frame, frame.count(0)) for frame in wanted if any(frame)]


def test_a_restarted_card_begins_a_new_stream():
    frames = list(assemble(split(b"a" * 25, 4) + split(b"b" * 10, 4, t=103), 10))
    assert [(each.origin_s, each.number, each.lost_bytes) for each in frames] == [
        (100, 0, 0), (100, 1, 0), (100, 2, 5), (103, 0, 0),
    ]  # fmt: skip


def test_the_real_pcap_gives_its_authors_samples(recordings):
    folder = recordings / "radar/dca1000-pcap"
    shape = {"samples": 256, "loops": 2, "transmitters": 2, "sample_order": "qi"}
    [(_, frame)] = read(folder / "test_one_frame.pcap", **CHIRP, **shape)[1]
    assert frame.lost == 0
    for index, parts in json.loads((folder / "expected.json").read_text())["samples_re_im"].items():
        assert frame.samples.ravel()[int(index)] == complex(*parts)


def test_every_real_profile_describes_a_cube(recordings, tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(2 << 20))
    for cfg in (*(recordings / "radar").glob("*/*.cfg"), *SHIPPED_PROFILES.iterdir()):
        if "subframes" not in cfg.name:
            _, frame = next(iter(open_raw(tmp_path / "a.bin", RawSettings(), SensorSettings(cfg=cfg))))
            unknown = "6432" in cfg.name or cfg.stem in ("people-counting-xwr16xx", "xwr68xx-3d")
            assert len(frame.waveform.antennas or ()) == (0 if unknown else frame.samples.shape[1]), cfg


def write_cascade(folder, part, frames, spare_bytes=0):
    """`frames` is (frames, loops, 192, samples)."""
    by_chip = frames.reshape(*frames.shape[:2], 12, 4, 4, -1).transpose(3, 0, 1, 2, 5, 4)
    for chip, samples in zip(("master", "slave1", "slave2", "slave3"), by_chip, strict=True):
        data = np.stack((samples.real, samples.imag), axis=-1).round().astype("<i2").tobytes()
        (folder / f"{chip}_{part}_data.bin").write_bytes(data + bytes(spare_bytes))
        entry = struct.pack("<HHIHH4IIQQ", *[0] * 9, len(data) // len(frames), 0, 0)
        (folder / f"{chip}_{part}_idx.bin").write_bytes(struct.pack("<4IQ", 0, 0, 0, len(frames), len(data)) + entry)


def test_cascade_files_give_sharp_angles(tmp_path):
    settings = {**CHIRP, "samples": 64, "loops": 4}
    sent = cubes(3, 4, 192, 64)
    write_cascade(tmp_path, "0000", sent[:2], spare_bytes=1 << 16)
    write_cascade(tmp_path, "0001", sent[2:])
    frames = read(tmp_path, **settings)[1]
    np.testing.assert_array_equal([frame.samples for _, frame in frames], sent)
    waveform = frames[0][1].waveform
    assert len({round(x / waveform.antennas[48][0] * 23) for x, z in waveform.antennas if z == 0}) == 86

    target = Reflector(4, 0.7, -0.5, 100, 0.15)
    cube = BeatRadar(waveform.sweep, 64, noise=30).cube([target], waveform, 4, np.random.default_rng(0))
    write_cascade(tmp_path, "0001", cube.samples[None])
    [(_, frame)] = read(tmp_path / "slave2_0001_idx.bin", **settings)[1]
    wanted = [4 * np.sin(-0.5) * np.cos(0.15), 4 * np.cos(0.5) * np.cos(0.15), 4 * np.sin(0.15), 0.7]
    assert CubeProcessor().step(frame).points[:, :4] == pytest.approx(np.array([wanted]), abs=0.01)
    with pytest.raises(NoctuleError, match="a frame is 49152 bytes"):
        read(tmp_path, **{**settings, "loops": 2})


@pytest.mark.parametrize(
    "saved",
    [
        lambda cube: cube,
        lambda cube: cube[None].astype(">c8"),
        lambda cube: np.asfortranarray(cube),
        lambda cube: cube.reshape(16, 4, 64),
        lambda cube: (cube.view(float) % 65536).view(complex),
    ],
)
def test_npy_files_as_people_save_them(tmp_path, saved):
    sent = cubes(8, 8, 64)
    np.save(tmp_path / "a.npy", saved(sent))
    [(_, frame)] = read(tmp_path / "a.npy", **CHIRP, **SHAPE)[1]
    np.testing.assert_array_equal(frame.samples, sent)


def test_samples_that_are_not_numbers_count_as_lost(tmp_path):
    sent = cubes(2, 8, 4, 64)
    sent[0, 0], sent[1] = complex(np.inf, np.nan), np.nan
    np.save(tmp_path / "a.npy", sent)
    capture, [(_, frame)] = read(tmp_path / "a.npy", **CHIRP)
    assert (frame.lost, capture.bad_frames) == (1 / 8, 2)


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("adc_data.bin", bytes(99), {}, "cube.slope_hz_per_s.*cube.sample_order"),
        ("a.bin", bytes(99), {**CHIRP, **SHAPE, "sample_order": "iq"}, "no frame"),
        ("a.bin", b"", {**CHIRP, "samples": 65536, "loops": 65536, "sample_order": "iq"}, "may hold"),
        ("a.pcap", bytes.fromhex("d4c3b2a1"), {**CHIRP, **SHAPE, "sample_order": "iq"}, "no frame"),
        ("a.npy", b"\x93NUMPY\x01", CHIRP, "not a whole array"),
        ("a.npy", b"\x93NUMPY\x01\x00\x03\x00{(\n", CHIRP, "not a whole array"),
        ("a.npy", np.zeros(5), CHIRP, "shaped"),
        ("a.npy", np.zeros((0, 4, 64)), CHIRP, "may hold"),
        ("a.npy", np.array([[None]]), CHIRP, "numbers"),
        ("a.npy", np.zeros((8, 64, 8)), {**CHIRP, **SHAPE}, "8 chirps x 64 antennas x 8 samples"),
    ],
)
def test_unusable_files_are_explained(tmp_path, name, content, settings, message):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(NoctuleError, match=f"{name}.*{message}"):
        read(path, **settings)


def test_serial_captures_are_left_to_their_decoders(recordings):
    folder = recordings / "radar/iwr6843-people-tracking"
    assert open_raw(folder / "pHistBytes_113.bin", RawSettings(), SensorSettings(cfg=folder / "AOP_3x4.cfg")) is None
