"""The manual's way from a recording to a board, command by command."""

import json
import re
import shlex
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from support.board import Board, needs_sshd, wrap_checkout

from noctule.edge.cli import main
from noctule.edge.demo.scenes import radar_scene
from noctule.firmware_bridge.recorder import Recorder
from noctule.firmware_bridge.settings import SensorSettings


def manuals_commands():
    page = (Path(__file__).parents[2] / "docs/tuning.md").read_text(encoding="utf-8")
    block = re.findall(r"```console\n(.*?)```", page, re.DOTALL)[0]
    return [shlex.split(line, comments=True) for line in re.findall(r"(?m)^noctule (.*)", block)]


def record_walk(path):
    """What the demo would record, without waiting for it. The guides' tests run the demo itself."""
    scene = radar_scene(seed=0)
    with closing(Recorder(path, settings_json=json.dumps(scene.settings).encode())) as recorder:
        recorder.sensor_opened(0, 0.0, SensorSettings(), None)
        for t, wire, _ in takewhile(lambda moment: moment.t < 12, scene.moments):
            recorder.sensor_bytes(0, t, wire)


@needs_sshd
def test_a_walk_is_recorded_tuned_narrowed_flashed_and_checked(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    demo, tune, store, export, check, (_, _, *settings) = manuals_commands()
    record_walk(Path(demo[-1]))
    for command in ([*tune, "--iterations=2", "--workers=1"], store, export, check):
        assert main(command) == 0, capfd.readouterr()
    assert [path.name for path in Path("bundles/tuned").glob("model.*")] == ["model.int8.tflite"]
    assert main([*export, "--out=tuned", "--force"]) == 1
    assert "would lose its float32 weights" in capfd.readouterr().err

    assert main([*store, "--config=bundles/tuned"]) == 0
    exactly = "check walk.mcap walk.jsonl --within 0.002"
    with Board(tmp_path / "board").serving() as board:
        wheelhouse = wrap_checkout(tmp_path / "wheels").parent
        assert board.flash(*settings, f"--wheelhouse={wheelhouse}", f"--sensor={tmp_path / 'absent'}") == 0
        Path("bundles").rename("gone")
        current = board.tree.home / "current"
        on_board = f"{current}/noctule {exactly} --config {current}/site/settings.toml"
        assert "passed" in board.shell(on_board).stdout
        (carried,) = (current / "site").rglob("model.int8.tflite")
        carried.write_bytes(b"")  # so it was not the shipped model that passed
        assert "model.int8.tflite" in board.shell(f"{on_board} 2>&1 || true").stdout

    Path("walk.mcap").rename("moved.mcap")
    assert main(export) == 1
    assert "walk.mcap, which is gone" in capfd.readouterr().err
    assert main(["export", "tuned", "moved.mcap", "--format=onnx"]) == 0
