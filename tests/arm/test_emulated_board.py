"""Flashes the aarch64 wheels onto a board whose Python runs under qemu. .ci/arm prepares what this needs."""

import itertools
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.board import Board
from support.processes import NOCTULE, running

from noctule.edge.config import write_settings
from noctule.edge.demo.scenes import SCENES
from noctule.edge.inference.bundle import shipped_bundles
from noctule.edge.rssi.settings import RssiSettings

pytestmark = [pytest.mark.arm, pytest.mark.timeout(1800)]
TESTS = Path(__file__).parents[1]
KERNEL_TESTS = [
    "bridge/test_ti.py",
    "dsp/test_cubes.py",
    "dsp/test_isvmd.py",
    "dsp/test_ranging.py",
    "forecasting/test_motion.py",
    "forecasting/test_track_forecaster.py",
    "gnss/test_slstm_stage.py",
    "inference/test_window.py",
    "link/test_payload.py",
    "tracking/test_ekf.py",
    "tracking/test_filter.py",
    "tracking/test_parts.py",
    "tracking/test_tracker.py",
]
SECONDS = 10
ROUNDING_M = 1e-4
ELF_MACHINE, AARCH64 = 18, 183


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("board"), os.environ["NOCTULE_ARM_PYTHON"]).serving() as board:
        wheels = ["--wheelhouse", os.environ["NOCTULE_ARM_WHEELHOUSE"], "--extra=raw"]
        assert board.flash(*wheels, f"--sensor={board.folder / 'absent'}", "--trial=3") == 0
        assert board.health.running
        board.close()
        board.noctule = board.root / "usr/local/bin/noctule"
        yield board


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


def record(name, folder):
    """A simulated sensor's bytes, and the arguments that go with them."""
    scene = SCENES[name](7)
    moments = itertools.takewhile(lambda moment: moment.t < SECONDS, scene.moments)
    (folder / "capture").write_bytes(b"".join(moment.wire for moment in moments))
    write_settings(folder / "site.toml", scene.settings)
    return [folder / "capture", "--config", folder / "site.toml", "--rate=20"]


def track(program, *arguments):
    """The ids in each line, and every position and forecast."""
    lines = [json.loads(line)["tracks"] for line in output(program, "track", *arguments).splitlines()]
    assert any(lines)
    places = [place["position"] for line in lines for each in line for place in (each, *each["forecast"])]
    return [[each["id"] for each in line] for line in lines], np.array(places)


def test_the_kernels_are_for_aarch64(board):
    kernels = list(board.tree.home.glob("current/environment/lib/*/site-packages/noctule/**/*.so"))
    assert kernels
    assert {kernel.read_bytes()[ELF_MACHINE] for kernel in kernels} == {AARCH64}


def test_every_shipped_model_passes_on_both_runtimes(board):
    rows = [line.split() for line in output(board.noctule, "verify").splitlines()]
    assert {(row[0], row[2]) for row in rows} == set(itertools.product(shipped_bundles(), ("litert", "onnxruntime")))


def test_the_kernel_tests_pass(board):
    python = board.tree.home / "current/environment/bin/python"
    python.with_name("noctule").symlink_to(board.noctule)
    variables = {**os.environ, "PYTHONPATH": os.environ["NOCTULE_ARM_TOOLS"]}
    variables["NOCTULE_RECORDINGS"] = os.devnull  # too long for an emulator

    def run(files):
        return output(python, "-m", "pytest", "-q", "-pno:cacheprovider", *files, cwd=TESTS, env=variables)

    with ThreadPoolExecutor() as halves:
        print(*halves.map(run, (KERNEL_TESTS[::2], KERNEL_TESTS[1::2])))


@pytest.mark.parametrize("scene", [name for name in SCENES if name != "rssi"])
def test_tracks_and_forecasts_agree_with_this_machine(board, tmp_path, scene):
    arguments = record(scene, tmp_path)
    (ids, here_m), (board_ids, there_m) = track(NOCTULE, *arguments), track(board.noctule, *arguments)
    assert board_ids == ids
    assert there_m == pytest.approx(here_m, abs=ROUNDING_M)


def test_the_particle_filter_differs_no_more_than_between_draws(board, tmp_path):
    """One last bit can change which particles survive, and all after that."""
    arguments = record("rssi", tmp_path)
    (ids, here_m), (board_ids, there_m) = track(NOCTULE, *arguments), track(board.noctule, *arguments)
    write_settings(tmp_path / "redraw.toml", {"rssi": {"particles": RssiSettings().particles + 64}})
    _, redrawn_m = track(NOCTULE, *arguments, "--config", tmp_path / "redraw.toml")
    assert board_ids == ids
    assert np.linalg.norm(there_m - here_m) < 2 * np.linalg.norm(redrawn_m - here_m)


def test_a_replay_through_a_serial_port_agrees_with_this_machine(board, noctule, tmp_path):
    capture, *settings = record("gnss", tmp_path)
    expected = [json.loads(line) for line in noctule("track", capture, *settings).stdout.splitlines()]
    with running("replay", capture) as sensor:
        port = sensor.until(lambda: sensor.output).strip()
        with running("run", "--sensor", port, "--protocol=nmea", *settings[:2], program=board.noctule) as node:
            node.until(lambda: len(node.lines()) >= len(expected))
            last = node.lines()[len(expected) - 1]
    assert last["tracks"][0]["position"] == pytest.approx(expected[-1]["tracks"][0]["position"], abs=0.5)
