"""Follows the guides in a shell. tests/export follows the one that trains a model."""

import json
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.guides import lacking, read_guide
from support.predictions import free_port
from support.processes import NOCTULE, running

from noctule.edge import load_settings
from noctule.edge.sim.fusion import TwoRadarRoom

# Shorter demos, and only ports that nothing else uses.
CHANGES = {
    r"--scene drone": "--scene drone --seconds 8",
    r"demo --headless": "demo --headless --seconds 2",
    r"^noctule ground(?=.*# leave)": "noctule ground --port 0 --link udpin:127.0.0.1:14550",
}


def follow(name, folder):
    """Returns what each command printed."""
    files, steps = read_guide(name)
    for file, code in files.items():
        (folder / file).write_text(code)
    variables = {"PATH": f"{NOCTULE.parent}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    options = {"cwd": folder, "env": os.environ | variables | {"XDG_DATA_HOME": folder, "XDG_STATE_HOME": folder}}
    changes, printed = CHANGES | {"14550": str(free_port(socket.SOCK_DGRAM))}, []
    with ExitStack() as terminals:
        for command, shown in steps:
            for old, new in changes.items():
                command = re.sub(old, new, command)
            if command.endswith("# leave it running"):
                job = terminals.enter_context(running(*command.partition("#")[0].split()[1:], **options))
                job.until(lambda: not lacking(shown, job.output + job.log))  # noqa: B023
                if job.output.startswith("/dev/pts/"):
                    changes["/dev/pts/3"] = job.output.strip()
                continue
            if command.startswith("noctule check"):  # the guide has said to stop the node
                terminals.close()
            result = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
            printed.append(result.stdout + result.stderr)
            assert result.returncode == 0 and not lacking(shown, printed[-1]), f"$ {command}\n{printed[-1][-3000:]}"
    return printed


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """These mostly wait for a sensor that plays in real time, so the other guides are followed meanwhile."""
    with ThreadPoolExecutor() as pool:
        names = ("demos", "first-radar", "drone-search")
        yield {name: pool.submit(follow, name, tmp_path_factory.mktemp(name)) for name in names}


@pytest.mark.usefixtures("live")
def test_the_rooms_second_radar_is_found_and_both_visitors_are_tracked(tmp_path):
    score, _ = json.JSONDecoder().raw_decode(follow("room", tmp_path)[-1])
    mount = load_settings([tmp_path / "mounts.toml"]).of_sensor(1).mount
    place_m, yaw_deg = TwoRadarRoom.RADARS[1]
    assert (mount.offset_m, mount.yaw_deg) == (pytest.approx(place_m, abs=0.1), pytest.approx(yaw_deg, abs=1))
    assert (score["sensor"], score["targets_tracked"], score["position"]["mean_m"] < 0.2) == ("radar", 2, True)


def test_a_survey_cuts_the_error_to_what_it_promises(tmp_path):
    printed = follow("survey", tmp_path)
    bare_m, surveyed_m = (json.loads(each)["position"]["mean_m"] for each in printed if each.startswith("{"))
    assert surveyed_m < 0.6 * bare_m
    assert float(re.search(r"Expected mean error: (\S+)", "".join(printed))[1]) == pytest.approx(surveyed_m, rel=0.4)


def test_the_drones_demo_ends_with_all_finds_though_one_was_made_in_an_outage(live):
    output, *_ = live["drone-search"].result()
    assert "Targets found: 4 of 4" in output and "from any target: 0" in output and "during the outage" in output
    assert max(map(float, re.findall(r"walker \d +([\d.]+) m", output))) < 2


def test_the_demos_recording_gives_its_three_tracks_again(live):
    assert len(json.loads(live["demos"].result()[-1])["tracks"]) == 3


def test_the_first_radars_recording_passes_its_check(live):
    assert live["first-radar"].result()[-1].startswith("passed")
