"""Flashes the aarch64 wheels onto a board whose Python runs under qemu. .ci/arm prepares what this needs."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.board import Board
from support.processes import running

from noctule.edge.config import write_settings
from noctule.edge.demo.scenes import SCENES
from noctule.edge.inference.bundle import shipped_bundles

pytestmark = [pytest.mark.arm, pytest.mark.timeout(1800)]
TESTS = Path(__file__).parents[1]
KERNEL_TESTS = [
    "bridge/test_ti.py",
    "dsp/test_isvmd.py",
    "link/test_payload.py",
    "tracking/test_ekf.py",
]
SECONDS = 10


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


def test_the_kernels_are_for_aarch64(board):
    kernels = list(board.tree.home.glob("current/environment/lib/*/site-packages/noctule/**/*.so"))
    assert kernels
    assert {kernel.read_bytes()[18] for kernel in kernels} == {183}


def test_every_shipped_model_passes_on_both_runtimes(board):
    rows = [line.split() for line in output(board.noctule, "verify").splitlines()]
    assert {(row[0], row[2]) for row in rows} == set(itertools.product(shipped_bundles(), ("litert", "onnxruntime")))


def test_the_kernel_tests_pass(board):
    python = board.tree.home / "current/environment/bin/python"
    python.with_name("noctule").symlink_to(board.noctule)
    variables = {**os.environ, "PYTHONPATH": os.environ["NOCTULE_ARM_TOOLS"]}
    print(output(python, "-m", "pytest", "-q", "-pno:cacheprovider", *KERNEL_TESTS, cwd=TESTS, env=variables))


@pytest.mark.parametrize("scene", SCENES)
def test_tracks_and_forecasts_agree_with_this_machine(board, noctule, tmp_path, scene):
    arguments = record(scene, tmp_path)
    here = [json.loads(line) for line in noctule("track", *arguments).stdout.splitlines()]
    there = [json.loads(line) for line in output(board.noctule, "track", *arguments).splitlines()]

    def ids(lines):
        return [[track["id"] for track in line["tracks"]] for line in lines]

    def coordinates_m(lines):
        tracks = [track for line in lines for track in line["tracks"]]
        return [value for track in tracks for place in (track, *track["forecast"]) for value in place["position"]]

    assert any(ids(here))
    assert ids(there) == ids(here)
    print(scene, max(abs(a - b) for a, b in zip(coordinates_m(here), coordinates_m(there), strict=True)))
    assert coordinates_m(there) == pytest.approx(coordinates_m(here), abs=0.01)


def test_a_replay_through_a_serial_port_agrees_with_this_machine(board, noctule, tmp_path):
    capture, *settings = record("gnss", tmp_path)
    expected = [json.loads(line) for line in noctule("track", capture, *settings).stdout.splitlines()]
    with running("replay", capture) as sensor:
        port = sensor.until(lambda: sensor.output).strip()
        with running("run", "--sensor", port, "--protocol=nmea", *settings[:2], program=board.noctule) as node:
            node.until(lambda: len(node.lines()) >= len(expected))
            last = node.lines()[len(expected) - 1]
    assert last["tracks"][0]["position"] == pytest.approx(expected[-1]["tracks"][0]["position"], abs=0.5)
