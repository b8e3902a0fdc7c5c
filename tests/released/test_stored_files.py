"""What users stored with release 0.1.0 opens whole."""

import json
import math
import socket
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
from released.values import differences, plain
from support.predictions import eventually, free_port

from noctule.edge import load_settings, read_inputs
from noctule.edge.cli import main
from noctule.edge.ground.receivers import open_receiver
from noctule.edge.inference.model import load_model
from noctule.edge.inference.runtimes import RUNTIMES
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.link import payload
from noctule.edge.recording.reading import recorded_settings
from noctule.edge.rssi.radio_map import load_map
from noctule.firmware_bridge.recordings import read_capture

# How far a track may lie from the release's. The methods may change; the targets may not.
RECORDINGS_WITHIN_M = {"radar": 0.5, "beat": 1, "rssi": 5, "gnss": 3, "profile": 0.5, "flight": 0.5, "parts": 0.5}


@pytest.fixture(autouse=True)
def among_the_files(stored, monkeypatch):
    monkeypatch.chdir(stored)


def migrated(tables):
    """Settings of version 1, as they are expected today. A migration that moves or drops a key says so here."""
    return {name: table for name, table in tables.items() if name != "version"}


def without(fields, *keys):
    return {key: value for key, value in fields.items() if key not in keys} if isinstance(fields, dict) else fields


def only_typed(tables, typed):
    """A file's other keys take the defaults of the day."""
    if isinstance(typed, dict):
        return {key: only_typed(tables[key], value) for key, value in typed.items()}
    return [*map(only_typed, tables, typed)] if isinstance(typed, list) else tables


def assert_same_targets(lines, released_path, within_m):
    before = [json.loads(line) for line in Path(released_path).read_text().splitlines()]
    assert lines[-1]["t"] == pytest.approx(before[-1]["t"], abs=0.5)
    agreeing = []
    for old in before[len(before) * 2 // 3 :]:  # by then any tracker has confirmed them
        new = min(lines, key=lambda line: abs(line["t"] - old["t"]))
        agreeing.append(len(new["tracks"]) == len(old["tracks"]) > 0)
        for track in old["tracks"]:
            same_tag = [each["position"][:2] for each in new["tracks"] if each["tag"] == track["tag"]]
            agreeing[-1] &= any(math.dist(place, track["position"][:2]) < within_m for place in same_tag)
    assert np.mean(agreeing) >= 0.7
    assert lines[-1]["origin"] == pytest.approx(before[-1]["origin"])


def tracked(capfd, *arguments):
    assert main(["track", *arguments]) == 0
    return [json.loads(line) for line in capfd.readouterr().out.splitlines()]


@pytest.mark.parametrize("name", RECORDINGS_WITHIN_M)
def test_a_recording_gives_every_frame(noted, name):
    inputs = [(t, type(frame).__name__, frame) for t, frame in read_inputs(Path(f"{name}.mcap"), load_settings())]
    expected = [[t, kind, without(fields, "receiver")] for t, kind, fields in noted(name)["inputs"]]  # it is `sensor`
    assert list(differences(expected, plain(inputs))) == []


@pytest.mark.parametrize("name", RECORDINGS_WITHIN_M)
def test_a_recording_gives_every_setting_and_its_profile(noted, name):
    settings = load_settings(base=recorded_settings(Path(f"{name}.mcap")))
    expected = migrated(noted(name)["settings"])
    # These were unset, which version 1 stored as their defaults.
    expected["tracker"] |= dict.fromkeys(("range_noise_m", "azimuth_noise_rad", "doppler_noise_mps"))
    expected["sensor"] = without(expected["sensor"], "cfg")  # the profile itself comes with the frames
    assert list(differences(expected, plain(settings))) == []
    profile = getattr(next(iter(read_capture(f"{name}.mcap")))[1], "profile", None)
    assert (profile and list(profile.commands)) == noted(name)["profile"]


@pytest.mark.parametrize(("name", "within_m"), RECORDINGS_WITHIN_M.items())
def test_a_recording_shows_the_same_targets(capfd, name, within_m):
    assert_same_targets(tracked(capfd, f"{name}.mcap"), f"{name}.tracks.jsonl", within_m)


@pytest.mark.parametrize("name", ["every-key.toml", "site.toml", "tuned/settings.toml", "int8/settings.toml"])
def test_a_settings_file_gives_every_key(stored, noted, name):
    text = json.dumps(noted(name.replace("/", "-"))).replace("/srv/site", str(stored))
    expected = only_typed(json.loads(text), msgspec.toml.decode(Path(name).read_text()))
    assert list(differences(migrated(expected), plain(load_settings([name])))) == []


def test_the_template_sets_nothing():
    assert load_settings(["template.toml"]) == load_settings()


@pytest.mark.parametrize("runtime", [name for name, runtime in RUNTIMES.items() if runtime.installed])
@pytest.mark.parametrize("name", ["tuned", "int8"])
def test_a_bundle_gives_its_manifest_and_the_same_answers(noted, name, runtime):
    model, before = load_model(Path(name), settings=InferenceSettings(runtime=runtime)), noted(name)
    assert list(differences(before["manifest"], plain(model.manifest))) == []
    answers = model(**{key: np.array(rows) for key, rows in before["inputs"].items()})
    for key, expected in before["outputs"].items():
        assert np.linalg.norm(answers[key] - expected) < 0.03 * np.linalg.norm(expected)  # each format rounds its way


@pytest.mark.parametrize("name", ["tuned", "int8"])
def test_a_bundle_serves_the_node(capfd, name):
    assert_same_targets(tracked(capfd, "radar.mcap", "--config", name), "radar.tracks.jsonl", 0.5)


def test_a_site_gives_its_whole_map_and_finds_the_tag(noted, capfd, caplog):
    assert list(differences(noted("map"), plain(load_map(load_settings(["site.toml"]).rssi.map)))) == []
    assert_same_targets(tracked(capfd, "tags.csv", "--config", "site.toml"), "tags.tracks.jsonl", 3)
    assert "`calibrate rssi` now makes a better map" in caplog.text


def test_stored_results_and_printed_lines_are_read_to_the_last_digit(capfd):
    assert main(["check", "radar.tracks.jsonl", "radar.results.jsonl", "--within=0.0002"]) == 0
    assert "all 60 lines agree" in capfd.readouterr().out


def test_a_nodes_datagrams_give_every_field(noted):
    readers = {
        payload.TRACK: lambda data: {"head": payload.track_head(data), **plain(payload.unpack_tracks([data]))},
        payload.ENDED: payload.unpack_ended,
        payload.STATUS: payload.unpack_status,
        payload.NAME: payload.unpack_name,
    }
    port, expected, heard = free_port(), noted("payloads"), []
    with (
        closing(open_receiver(f"udpin:127.0.0.1:{port}", load_settings().link)) as ground,
        socket.socket(type=socket.SOCK_DGRAM) as node,
    ):
        heard += ground.receive(0.0)
        for line in Path("datagrams.hex").read_text().split():
            node.sendto(bytes.fromhex(line), ("127.0.0.1", port))
        eventually(lambda: heard.extend(ground.receive(0.0)) or len(heard) >= len(expected))
    assert {kind for kind, _ in heard} == readers.keys()
    assert list(differences(expected, plain([(kind, readers[kind](data)) for kind, data in heard]))) == []
