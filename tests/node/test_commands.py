import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.protocols import ti

SCENES = {"radar": (3, 0.2), "beat": (2, 0.5), "rssi": (3, 3.0), "gnss": (1, 6.0), "fusion": (5, 0.5)}


@pytest.fixture(scope="module")
def demos(noctule):
    """They play in real time, so all play at once."""
    with ThreadPoolExecutor(len(SCENES)) as pool:
        return {scene: pool.submit(noctule, "demo", "--headless", "--scene", scene, "--seconds", 3) for scene in SCENES}


@pytest.mark.parametrize("scene", SCENES)
def test_the_demo_ends_with_errors_against_truth(demos, scene):
    output, (targets, most_error_m) = demos[scene].result().stdout, SCENES[scene]
    assert f"Targets tracked: {targets} of {targets}" in output
    assert 0 < float(re.search(r"Position error against truth: mean ([\d.]+) m", output)[1]) < most_error_m


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--sensor", "/dev/ttyNOPE"], "/dev/ttyNOPE: no such port"),
        (["run", "--sensor", "/dev/null", "--link", "/dev/ttyNOPE"], "cannot open link /dev/ttyNOPE"),
        (["run", "--sensor", "/dev/null", "--link", "14550"], "write udpout:HOST:PORT"),
        (["run", "--config", "typo.toml"], "did you mean 'forecast.steps'"),
        (["track", "absent.dat"], "absent.dat: No such file"),
        (["track", "notes.txt"], "neither a known sensor's capture nor a table"),
        (["track", "backwards.csv"], "line 3: time goes back"),
        (["track", "two.csv"], "different targets"),
        (["track", "two.csv", "--rate", "0"], "sensor.rate_hz"),
        (["ground", "--link", "cot+udpin:127.0.0.1:1"], "listens to MAVLink or MQTT"),
        (["ground", "--link", "udpout:127.0.0.1:1", "--forward", "tcp:127.0.0.1:1"], "give cot+tcp:"),
        (["demo", "--seconds", "-1"], "--seconds must be above 0"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_gives_one_line_and_a_failing_exit(noctule, tmp_path, arguments, message):
    (tmp_path / "typo.toml").write_text("[forecast]\nstpes = 3")
    (tmp_path / "notes.txt").write_text("Remember the batteries.\n")
    (tmp_path / "backwards.csv").write_text("t,x,y\n9,0,0\n1,0,0\n")
    (tmp_path / "two.csv").write_text("t,id,range_m,azimuth_deg\n0,a,1,0\n0,b,5,5\n")
    (line,) = noctule(*arguments, status=1, cwd=tmp_path).stderr.splitlines()
    assert line.startswith("noctule: error: ")
    assert message in line


@pytest.fixture
def capture(tmp_path):
    path = tmp_path / "walk.dat"
    path.write_bytes(b"".join(ti.encode(moment.frame) for moment in walkers(5, count=2)))
    return path


def test_track_prints_the_documented_line_for_every_frame(noctule, capture):
    lines = [json.loads(line) for line in noctule("track", capture, "--rate", 20).stdout.splitlines()]
    assert [line["t"] for line in lines] == pytest.approx(np.arange(100) / 20)
    *_, last = walkers(5, count=2)
    found = sorted(track["position"][:2] for track in lines[-1]["tracks"])
    assert np.array(found) == pytest.approx(
        np.array(sorted(each[:2].tolist() for each in last.truth.values())), abs=0.3
    )
    track = lines[-1]["tracks"][0]
    assert [step["t"] for step in track["forecast"]] == pytest.approx(4.95 + 0.6 * np.arange(1, 6))
    for estimate in (track, *track["forecast"]):
        assert np.linalg.eigvalsh(estimate["covariance"]).min() > 0


def test_a_closed_pipe_ends_a_command_quietly(noctule_command, capture):
    result = subprocess.run(f"{noctule_command} track {capture} --rate 20 | head -1", shell=True, capture_output=True)
    assert (result.stdout.count(b"\n"), result.stderr) == (1, b"")


def test_help_lists_the_commands_without_loading_a_training_framework():
    code = "import sys, contextlib\nfrom noctule.edge.cli import main\nwith contextlib.suppress(SystemExit): main([])"
    code += "\nassert not {'torch', 'scipy', 'matplotlib', 'onnxruntime'} & set(sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"demo", "run", "ground", "decode", "track", "replay", "train", "calibrate"} <= set(output.split())
