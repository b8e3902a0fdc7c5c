import itertools
import json
import random
import tracemalloc

import numpy as np
import pytest
from support.wire import SAMPLES, decode, plain, random_pieces, sentence, settings_for, single_bytes, sweep

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Fix, PointFrame, RssiReading
from noctule.firmware_bridge.protocols import PROTOCOLS, Recogniser, ld2450, nmea, rylr, urad, xbee
from noctule.firmware_bridge.protocols.decoder import MAX_LINE_BYTES
from noctule.firmware_bridge.protocols.json_values import finite
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import GatewaySettings, Ld2450Settings, SensorSettings, UradSettings
from noctule.firmware_bridge.stream import Stream


def damaged(wire, rng):
    for at in range(len(wire)):
        yield wire[:at] + bytes([wire[at] ^ 1 << rng.randrange(8)]) + wire[at + 1 :]
        yield wire[:at] + wire[at + 1 :]
        yield wire[:at] + rng.randbytes(1) + wire[at:]


def readings(protocol, wire, **gateway):
    frames, decoder = decode(protocol, [wire], SensorSettings(gateway=GatewaySettings(**gateway)))
    return [(frame.anchor, frame.tag, frame.dbm) for frame in frames], decoder.bad_frames


@pytest.mark.parametrize("sample", SAMPLES)
def test_pieces_do_not_matter_and_the_protocol_is_recognised(sample):
    protocol, encode = SAMPLES[sample]
    wire = b"".join(map(encode, range(1, 6)))
    frames, decoder = decode(protocol, [wire])
    assert (len(frames), decoder.bad_frames) == (5, 0)
    for pieces in (single_bytes(wire), random_pieces(wire, longest=30)):
        again, decoder = decode(protocol, pieces)
        assert (plain(again), decoder.bad_frames) == (plain(frames), 0)
    assert Recogniser(settings_for(protocol)).feed(wire[7:]).name == protocol


@pytest.mark.parametrize("sample", SAMPLES)
def test_back_by_the_second_frame_after_damage_at_any_offset(sample):
    protocol, encode = SAMPLES[sample]
    before, wire, after, second = map(encode, (1, 2, 3, 4))
    first, *_, last = plain(decode(protocol, [before, wire, after, second])[0])
    for broken in damaged(wire, random.Random(sample)):
        decoder = PROTOCOLS[protocol](settings_for(protocol))
        frames = [frame for piece in (before, broken, after, second) for frame, _, _ in decoder.feed(piece)]
        assert plain([frames[0], frames[-1]]) == [first, last], broken


def test_a_polled_urad_is_back_at_the_next_poll():
    settings = SensorSettings(urad=UradSettings(samples=51))
    wire, good = (urad.encode(sweep(seed, settings.urad)) for seed in (1, 2))
    for broken in damaged(wire, random.Random(0)):
        frames, decoder = decode("urad", [b"", broken, b"", good], settings)
        assert (len(frames), decoder.bad_frames) == ((2, 0) if len(broken) == len(wire) else (1, 1))
        np.testing.assert_array_equal(frames[-1].down, sweep(2, settings.urad).down)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_noise_gives_no_frames_and_takes_no_memory(protocol):
    decoder, rng = PROTOCOLS[protocol](settings_for(protocol)), random.Random(0)
    pieces = [rng.randbytes(4000) for _ in range(20)] + [b"7" * 4000] * 100
    tracemalloc.start()
    frames = sum(len(decoder.feed(piece)) for piece in pieces)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frames == 0 or protocol == "urad"
    assert held_bytes < 2 * MAX_LINE_BYTES + getattr(decoder, "max_line_bytes", MAX_LINE_BYTES)


def test_an_overlong_line_is_refused_and_the_next_kept():
    assert readings("csv", b"A," + b" " * MAX_LINE_BYTES + b"-50\nB,-60\n") == ([("B", "gateway", -60)], 1)


def test_the_ld2450_makers_example():
    wire = bytes.fromhex("AAFF0300 0E03B1861000 4001" + "00" * 16 + "55CC")
    np.testing.assert_array_equal(decode("ld2450", [wire])[0][0].points, [[-0.782, 1.713, 0, -0.16, np.nan]])
    (flipped,), _ = decode("ld2450", [wire], SensorSettings(ld2450=Ld2450Settings(flip_x=True, flip_speed=True)))
    assert flipped.points[0, :4].tolist() == [0.782, 1.713, 0, 0.16]


def test_an_ld2450s_leftover_goes_and_someone_who_sits_still_stays():
    def frame(n):
        leftover, sitter = (0.3, 3.4, 0, 0, 0), (-1, 2 + n // 8 % 2 / 1000, 0, 0, 0)
        return ld2450.encode(PointFrame(None, np.array([leftover, sitter] if n % 2 else [sitter, leftover])))

    wire, stream = [frame(n) for n in range(100)], Stream(SensorSettings())
    live = [frame for n, data in enumerate(wire) for _, frame in stream.feed(n / 10, data)]
    assert plain(live) == plain(decode("ld2450", wire)[0])
    assert [sorted(frame.points[:, 0]) for frame in live] == [[-1, 0.3]] * 30 + [[-1]] * 70
    assert (stream.frozen, stream.bad_frames) == (False, 0)


def urad_rows(path, channels, samples, range_m, doppler_hz=0.0):
    rng, t = np.random.default_rng(0), np.arange(samples) / urad.SAMPLE_RATE_HZ
    beat_hz = 2 * range_m * urad.sweep(UradSettings(), samples).slope_hz_per_s / 3e8
    phases = rng.uniform(0, 2 * np.pi, (2, 1))
    rows = []
    for n in range(8):
        turns = np.outer([beat_hz + doppler_hz, doppler_hz - beat_hz], t) + doppler_hz * n / 97
        ramps = 300 * np.exp(1j * (2 * np.pi * turns + phases))
        row = np.concatenate([{"i": ramps.real, "q": ramps.imag}[channel].ravel() for channel in channels])
        rows.append([*np.rint(2048 + row + rng.normal(0, 3, len(row))), n / 97])
    np.savetxt(path, rows, "%g")
    return path


@pytest.mark.parametrize("samples", [100, 200])
@pytest.mark.parametrize("doppler_hz", [0, 300])
def test_urad_rows_of_one_channel_are_refused_and_short_sweeps_are_not(tmp_path, samples, doppler_hz):
    for range_m in np.linspace(3, 25, 12):
        for channel in "iq":
            with pytest.raises(NoctuleError, match="only I or only Q"):
                list(read_capture(urad_rows(tmp_path / "rows", channel, samples, range_m, doppler_hz)))
        both = urad_rows(tmp_path / "rows", "iq", samples // 2, range_m / 2, doppler_hz)
        assert [frame.up.shape for _, frame in read_capture(both)] == [(1, samples // 2)] * 8


def test_the_settings_vouch_for_a_short_urad_sweep_without_echoes(tmp_path):
    (rows := tmp_path / "rows").write_text(("2048 " * 400 + "0\n") * 3)
    with pytest.raises(NoctuleError, match=r"sensor\.urad\.samples = 100"):
        list(read_capture(rows))
    assert len(list(read_capture(rows, SensorSettings(urad=UradSettings(samples=100))))) == 3


def test_urad_bits():
    assert urad.start_commands(UradSettings()) == (b"\x10", bytes.fromhex("0e 60be1905901518 f9"))
    (frame,), _ = decode("urad", [bytes.fromhex("123456") * 200 + bytes.fromhex("800801") * 200])
    assert frame.up[0, :2].tolist() == [0x123 - 2048, 0x456 - 2048 + 1j]


def test_a_cut_urad_row_is_not_a_shorter_sweep():
    row = b"2000 " * 800 + b"12.5\n"
    frames, decoder = decode("urad-rows", [row, row[:2004]])
    assert (len(frames), decoder.bad_frames) == (1, 1)


def test_published_xbee_frames():
    with_rssi = bytes.fromhex("7E000A8100021400 68656C6C6F 54")
    without = bytes.fromhex("7E0018900013A20041554B8CFFFEC2542C32352C333237312C300A48")
    assert readings("xbee", without + with_rssi) == ([("0002", "gateway", -20)], 0)
    assert xbee.encode("0002", -20, b"hello") == with_rssi


def test_xbee_modes_with_any_payload():
    rng = random.Random(0)
    for escaped in (False, True):
        payloads = [bytes(rng.choices(b"\x7e\x7d\x11\x13\x5e\x5d\x31\x00\x01a", k=n % 40)) for n in range(300)]
        wire = b"".join(xbee.encode("0001", -17 - n % 110, data, escaped=escaped) for n, data in enumerate(payloads))
        for pieces in ([wire], random_pieces(wire, longest=9)):
            assert [frame.dbm for frame in decode("xbee", pieces)[0]] == [-17 - n % 110 for n in range(300)]


def test_rylr_data_may_hold_commas_and_a_wrong_length():
    wire = b"+OK\r\n+RCV=1,11,door_open=2,-71,47\r\n+RCV=2,25,BIN-001,75,17.4200,78.6560,-45,12\r\n+RCV=3,5,HEL\r\n"
    assert readings("rylr", wire) == ([("1", "gateway", -71), ("2", "gateway", -45)], 1)


def test_the_two_arrangements():
    wire = rylr.encode("5", -70)
    assert readings("rylr", wire, id="me", role="tag")[0] == [("5", "me", -70)]
    assert readings("rylr", wire, id="me", role="anchor")[0] == [("me", "5", -70)]
    for role in ("tag", "anchor"):
        named = b'{"anchor":"A","rssi":-1}\n{"tag":7,"rssi":-2}\n{"anchor":"A","id":"T","rssi":-3}\n'
        assert readings("json", named, id="me", role=role)[0] == [("A", "me", -1), ("me", "7", -2), ("A", "T", -3)]


def test_a_tag_reports_what_it_heard_in_its_packets():
    wire = xbee.encode("00AA", -30, b"A:-60 B:-75")
    pattern = r"(?P<id>\w):(?P<rssi>-\d+)"
    assert readings("xbee", wire, pattern=pattern)[0] == [("A", "00AA", -60), ("B", "00AA", -75)]


def test_values_outside_the_valid_range_are_dropped_and_counted():
    wire = b"A,42\nA,0\nA,-200\nA,nan\n007,-70\n"
    assert readings("csv", wire) == ([("007", "gateway", -70)], 4)
    assert readings("csv", wire, valid_dbm=(-20, 50)) == ([("A", "gateway", 42), ("A", "gateway", 0)], 3)


def test_csv_columns_come_from_a_header_or_the_settings():
    assert readings("csv", b"booting\nRSSI, Anchor, snr\n-50,A,3\n") == ([("A", "gateway", -50)], 0)
    assert readings("csv", b"1200,-50,A\n", columns=("millis", "rssi", "id")) == ([("A", "gateway", -50)], 0)


def test_a_fields_own_name_goes_before_its_synonyms():
    for fields in itertools.permutations({"id": "phone", "MAC": "02", "address": "x", "rssi": -70, "dbm": -9}.items()):
        names, values = zip(*fields, strict=True)
        table = f"{','.join(names)}\n{','.join(map(str, values))}\n"
        for protocol, text in (("json", json.dumps(dict(fields))), ("csv", table)):
            assert readings(protocol, text.encode()) == ([("phone", "gateway", -70)], 0)
    assert readings("json", b'{"mac":"02","id":null,"rssi":-70}')[0] == [("02", "gateway", -70)]
    assert readings("csv", b"mac,id,rssi\n02,,-70\n")[0] == [("02", "gateway", -70)]


@pytest.mark.parametrize(
    ("protocol", "line", "direct", "relayed"),
    [
        ("pattern", "Lora RX (id=0x1 fr=0xaa to=0xff, HopLim=%s Ch=0x8 rxSNR=9 rxRSSI=-45 hopStart=3)", 3, 2),
        ("json", '{"id":"aa","rssi":-45,"hop_start":3,"hops_away":%s}', 0, 1),
        ("json", '{"id":"aa","rssi":-45,"hopStart":3%s}', ',"hopLimit":3', ""),
        ("csv", "id,rssi,hop_limit,hop_start\naa,-45,%s,3", 3, 0),
    ],
)
def test_a_relayed_packet_is_no_reading_of_its_sender(protocol, line, direct, relayed):
    pattern = r"Lora RX .*fr=0x(?P<id>\w+).*rxRSSI=(?P<rssi>-?\d+)"
    assert readings(protocol, (line % direct).encode(), pattern=pattern) == ([("aa", "gateway", -45)], 0)
    assert readings(protocol, (line % relayed).encode(), pattern=pattern) == ([], 0)


def test_a_moving_anchor_gives_its_place():
    lines = [{"rssi": -5, "x": 1, "y": 2, "z": 3}, {"rssi": -5, "lat": 47, "lon": 8, "alt": 9}, {"rssi": -5, "lat": 99}]
    frames, decoder = decode("json", [json.dumps(line).encode() + b"\n" for line in lines])
    assert frames == [
        RssiReading("sender", "gateway", -5, anchor_position=(1, 2, 3)),
        RssiReading("sender", "gateway", -5, anchor_geodetic=(47, 8, 9)),
    ]
    assert decoder.bad_frames == 1


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        (
            r"Lora RX .*fr=0x(?P<id>\w+).*rxRSSI=(?P<rssi>-?\d+)",
            "Lora RX (id=0x3d820dc9 fr=0xc0065b1b to=0xa6e7499a, WantAck=0, rxSNR=5.5 rxRSSI=-71 hopStart=3)",
            ("c0065b1b", "gateway", -71),
        ),
        (r"RSSI: ?(?P<rssi>-?\d+)", "[00:01:10.010,498] <inf> LoRa RX RSSI: -52 dBm", ("sender", "gateway", -52)),
    ],
)
def test_patterns(pattern, line, expected):
    assert readings("pattern", line.encode(), pattern=pattern) == ([expected], 0)


@pytest.mark.parametrize("pattern", ["(", r"(?P<id>\w+)", r"(?P<rssi>\d+)(?P<anchr>\w)", None])
def test_a_bad_pattern_is_explained(pattern):
    with pytest.raises(NoctuleError, match=r"sensor\.gateway\.pattern"):
        decode("pattern", [], SensorSettings(protocol="pattern", gateway=GatewaySettings(pattern=pattern)))


def test_nmea_runs_over_midnight_and_skips_repeats():
    decoder = nmea.NmeaDecoder(SensorSettings())
    fix = Fix(-33.9999999999, -70.5, 512.25, 4, 12, 0.8, -21.5)
    decoded = decoder.feed(b"".join(nmea.encode(fix, t) for t in (86399, 86399.5, 86399.5, 86400, 86399.5, 86401)))
    assert [(t, fix.utc_s) for fix, t, _ in decoded] == [(86399, 86399), (86399.5, 86399.5), (86400, 0), (86401, 1)]
    assert decoded[0][0] == Fix(-34, -70.5, 512.25, 4, 12, 0.8, -21.5, 86399)


def test_nmea_prefers_the_sentence_with_height_but_needs_none():
    def rmc(second, status="A"):
        return sentence(f"GPRMC,12000{second},{status},4730.0,N,00815.0,E,0,0,010126,,")

    frames, _ = decode("nmea", [rmc(0), nmea.encode(Fix(47.5, 8.25, 400), 43200), rmc(1, "V"), rmc(2)])
    np.testing.assert_array_equal(
        [(fix.lat, fix.lon, fix.alt) for fix in frames], [(47.5, 8.25, 400), (47.5, 8.25, np.nan)]
    )
    decoder = nmea.NmeaDecoder(SensorSettings())
    assert [len(decoder.feed(rmc(second))) for second in range(4)] == [0, 2, 1, 1]


def test_a_gst_gives_its_own_epoch_an_accuracy():
    wire = [nmea.encode(Fix(47, 8, accuracy_m=900), 1), nmea.encode(Fix(47, 8), 2), sentence("GPGST,,,,,,,,")]
    wire += [sentence("GPGST,000003.00,2.0,7.0,1.0,0,7.0,1.0,9.0"), nmea.encode(Fix(47, 8), 3)]
    frames, decoder = decode("nmea", wire)
    np.testing.assert_allclose([fix.accuracy_m for fix in frames], [900, np.nan, 5])
    assert decoder.bad_frames == 0


def test_nmea_without_a_fix_is_alive_but_says_nothing():
    frames, decoder = decode("nmea", [sentence("GPGGA,,,,,,0,00,99.99,,,,,,"), sentence("GPGLL,,,,,,V,N")])
    assert (frames, decoder.messages, decoder.bad_frames) == ([], 2, 0)


def test_a_number_may_be_text_or_numpys_but_no_truth_value():
    assert [finite(value) for value in (-70, "-70", np.float64(-70))] == [-70.0] * 3
    for value in (True, None, "nan", 10**400):
        with pytest.raises(ValueError, match="number"):
            finite(value)
