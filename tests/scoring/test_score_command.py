"""`noctule score` on each kind of sensor, and on truth as people save it."""

import json
import shutil
from datetime import datetime, timezone

import numpy as np
import pytest

from noctule.edge.cli import main
from noctule.edge.core.geodesy import world_at
from noctule.edge.sim import points
from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols import nmea, ti

NOON_S = datetime(2027, 1, 31, 12, tzinfo=timezone.utc).timestamp()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def command(*arguments, status=0):
        code = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert code == status, output.err
        return output.err if status else output.out

    return command


@pytest.fixture
def score(run, tmp_path):
    def command(file, header, rows, *flags, status=0):
        write(tmp_path / "truth.csv", header, rows)
        output = run("score", file, "--truth", "truth.csv", *flags, status=status)
        return output if status else json.loads(output)

    return command


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def clock(unix_s, form="%Y-%m-%dT%H:%M:%S.%fZ"):
    return datetime.fromtimestamp(unix_s, timezone.utc).strftime(form)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A capture of two walkers, and their rows of t, id, x and y."""
    moments = list(points.walkers(6, seed=3, count=2, points_each=12, occlusions=False))
    path = tmp_path_factory.mktemp("walk") / "walk.dat"
    path.write_bytes(b"".join(ti.encode(each.frame, time_s=1 + each.t) for each in moments))
    start_s = moments[0].t
    return path, [(round(m.t - start_s, 3), k, *place[:2]) for m in moments for k, place in m.truth.items()]


def test_a_radar_with_truth_in_many_forms(walk, score, run, tmp_path):
    path, rows = walk
    plain = score(path, "t,id,x,y", rows)
    assert (plain["sensor"], plain["match_m"], plain["targets_tracked"], plain["notes"]) == ("radar", 1, 2, [])
    assert plain["position"]["mean_m"] < 0.3
    assert plain["forecast"][-1]["mean_m"] < plain["forecast"][-1]["holding_still_m"]
    assert score(path, "t,x,y", [(t, x, y) for t, _, x, y in rows]) == plain
    assert score(path, "Person,Time (s),X,Y", [(f"p{k}", t, x, y) for t, k, x, y in reversed(rows)]) == plain
    later = score(path, "t,id,x,y", [(clock(NOON_S + t), *rest) for t, *rest in rows], f"--offset={-NOON_S}")
    assert later["position"] == pytest.approx(plain["position"], rel=1e-3)

    slow_s = sorted({row[0] for row in rows})[::-3]
    slow = score(path, "t,id,x,y", [row for row in rows if row[0] in slow_s])
    assert slow["position"]["mean_m"] == pytest.approx(plain["position"]["mean_m"], abs=0.01)
    blank = score(path, "t,id,x,y", [(t, k, "", "") if 2 <= t < 4 else (t, k, x, y) for t, k, x, y in rows])
    assert blank["seconds"] == pytest.approx(plain["seconds"] - 2, abs=0.06)
    assert score(path, "t,id,x,y", [row for row in rows if not 2 <= row[0] < 4]) == blank

    (tmp_path / "lines.jsonl").write_text(run("track", path))
    assert score("lines.jsonl", "t,id,x,y", rows) == plain
    (tmp_path / "twice.jsonl").write_text(2 * run("track", path))
    twice = score("twice.jsonl", "t,id,x,y", rows)
    assert (twice["frames"], twice["gospa_m"]) == (2 * plain["frames"], plain["gospa_m"])
    assert twice["id_changes"] == 2 * plain["id_changes"]


def test_two_sensors(walk, score, run, tmp_path):
    path, rows = walk
    badge = write(tmp_path / "badge.csv", "t,x,y", [(t / 2, 40, 40) for t in range(12)])
    rows = [*rows, *((t, "far", 40, 40) for t in range(7))]
    alone, both = score(path, "t,id,x,y", rows), score(path, "t,id,x,y", rows, "--with", badge)
    assert (alone["targets_tracked"], both["targets_tracked"], both["sensor"]) == (2, 3, "radar")
    named = write(
        tmp_path / "named.csv", "t,id,x,y", [(t / 2, k, x, 40) for t in range(12) for k, x in (("a", 9), ("b", 0))]
    )
    (tmp_path / "lines.jsonl").write_text(run("track", path, "--with", named))
    assert score("lines.jsonl", "t,id,x,y", rows)["sensor"] == "radar"


def test_a_nodes_lines_against_clock_time(walk, score, run, tmp_path):
    path, rows = walk
    lines = [json.loads(line) for line in run("track", path).splitlines()]
    for line in lines[30:]:  # before which the node does not know the time
        line["utc"] = clock(NOON_S + line["t"])
    (tmp_path / "lines.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    plain = score(path, "t,id,x,y", rows)
    for form, flags in (("%Y-%m-%d %H:%M:%S.%f", []), ("14:%M:%S.%f", ["--offset=-7200"])):
        found = score("lines.jsonl", "time,id,x,y", [(clock(NOON_S + t, form), *rest) for t, *rest in rows], *flags)
        assert found["position"] == pytest.approx(plain["position"], rel=1e-3)


def test_truth_that_covers_part_of_a_radars_data(walk, score):
    path, rows = walk
    first = [row for row in rows if row[0] < 4]
    assert "--without-truth skip" in score(path, "t,id,x,y", first)["notes"][0]
    assert score(path, "t,id,x,y", first, "--without-truth", "skip")["false_per_frame"] < 0.2
    empty = score(path, "t,id,x,y", [])
    assert (empty["false_per_frame"] > 1.5, empty["missed_share"], empty["notes"]) == (True, None, [])


def test_truth_that_does_not_meet_the_data(walk, score):
    path, rows = walk
    said = score(path, "t,id,x,y", [(clock(NOON_S + t), *rest) for t, *rest in rows], status=1)
    assert "does not overlap the data in time: the truth runs from 2027-01-31 12:00:00 UTC" in said
    assert f"--offset={-NOON_S:.0f}" in said
    assert "--offset=-500" in score(path, "t,id,x,y", [(t + 500, *rest) for t, *rest in rows], status=1)
    assert "in place" in score(path, "t,id,x,y", [(t, k, 1000 * x, 1000 * y) for t, k, x, y in rows], status=1)
    assert "truth's axes" in score(path, "t,id,x,y", [(t, k, x, -y) for t, k, x, y in rows])["notes"][0]
    assert "can judge no frame" in score(path, "t,id,x,y", [(t, k, "", "") for t, k, *_ in rows], status=1)
    assert "pose.origin" in score(path, "t,lat,lon", [(0, 47, 8), (9, 47, 8)], status=1)
    assert "--match" in score(path, "t,id,x,y", rows, "--match", "nan", status=1)
    assert "is no report" in score(path, "t,id,x,y", rows, "--report", "truth.csv", status=1)


def test_a_still_id_0_marks_a_doubtful_place(walk, score):
    path, rows = walk
    found = score(path, "t,id,x,y", [(t, k + 1, x, y) for t, k, x, y in rows] + [(t, 0, 40, 40) for t in range(7)])
    assert (found["targets"], "id 0" in found["notes"][0]) == (2, True)


@pytest.mark.parametrize(
    ("start_s", "written"),
    [
        (NOON_S, clock),
        (NOON_S, lambda t: clock(t + 7200, "%Y-%m-%dT%H:%M:%S.%f+02:00")),
        (NOON_S, lambda t: t),
        (NOON_S + 43_190, lambda t: clock(t, "%H:%M:%S.%f")),
    ],
    ids=["UTC", "zone", "Unix", "time of day past midnight"],
)
def test_nmea_against_clock_time(score, tmp_path, start_s, written):
    world = world_at((47.0, 8.0, 400.0))

    def place(t, north_m=0.0):
        return world.to_geodetic([[10.0 * t, north_m, 0.0]])[0].tolist()

    fixes = (nmea.encode(Fix(*place(t), hdop=1.0, unix_s=start_s + t), (start_s + t) % 86_400) for t in range(30))
    (tmp_path / "drive.nmea").write_bytes(b"".join(fixes))
    rows = [(written(start_s + t), *place(t, 3.0)[:2]) for t in np.arange(4.9, 40, 0.4).tolist()]
    found = score("drive.nmea", "time,lat,lon", rows)
    assert (found["sensor"], found["frames"], found["missed_plus_false_per_frame"]) == ("gnss", 25, 0)
    assert found["position"]["mean_m"] == pytest.approx(3, abs=0.1)


def test_height_does_not_count_far_from_the_origin(score, tmp_path):
    flight = write(tmp_path / "flight.csv", "t,lat,lon,alt", [(t, 47, 8 + t / 1e4, 3000) for t in range(20)])
    (tmp_path / "far.toml").write_text("[pose]\norigin = [46.0, 8.0, 0.0]\n")
    found = score(flight, "t,lat,lon", [(t, 47, 8 + t / 1e4) for t in range(20)], "--config", "far.toml")
    assert found["position"]["median_m"] < 1  # 52 m, by x and y alone


def test_positions_and_targets_that_stand_still(score, tmp_path):
    one = write(tmp_path / "one.csv", "t,x,y", [(t, 30, 40) for t in range(20)])
    found = score(one, "x,y", [(0, 0)])
    assert (found["sensor"], found["position"]["mean_m"], found["missed_share"]) == ("positions", 50, 1)
    assert score(one, "x,y", [(0, 0)], "--match", 51)["missed_share"] == 0
    two = write(tmp_path / "two.csv", "t,id,x,y", [(t, k, x, 0) for t in range(20) for k, x in (("a", 0), ("b", 9))])
    assert score(two, "id,x,y", [("a", 9, 0), ("b", 0, 0)])["position"]["mean_m"] == 9


def test_an_rssi_log(score, tmp_path):
    anchors, tags = {"n": (0, 10), "e": (10, 0), "s": (0, -10), "w": (-10, 0)}, {"cart": (3, 2), "crate": (-4, -5)}
    rows = [
        (t, anchor, tag, round(-59 - 20 * np.log10(np.hypot(x - a, y - b))), a, b)
        for t in range(15)
        for tag, (x, y) in tags.items()
        for anchor, (a, b) in anchors.items()
    ]
    log = write(tmp_path / "log.csv", "t,anchor,tag,rssi,x,y", rows)
    found = score(log, "t,tag,x,y", [(t, "cart", 3, 2) for t in (0, 20)], "--match", 20)
    assert (found["sensor"], found["tracks"], found["false_per_frame"]) == ("rssi", 1, 0)
    assert found["position"]["samples"] >= found["frames"] - 2 > 5
    assert "names none of the tags" in score(log, "x,y", [(3, 2)])["notes"][-1]


def test_a_real_scene_against_a_count_made_with_scipy(recordings, run):
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    scene = recordings / "radar-scenes/millieye/three-walkers"
    truth, wrong = np.genfromtxt(f"{scene}.truth.csv", delimiter=",", skip_header=1), []
    for line in map(json.loads, run("track", f"{scene}.points.csv.gz").splitlines()):
        targets = truth[np.abs(truth[:, 0] - line["t"]) < 0.002, 2:]
        if line["t"] >= 1 and not np.isnan(targets).any():
            near = cdist(targets, np.reshape([track["position"][:2] for track in line["tracks"]], (-1, 2))) < 1
            wrong.append(sum(near.shape) - 2 * near[linear_sum_assignment(near, maximize=True)].sum())
    found = json.loads(run("score", f"{scene}.points.csv.gz", "--truth", f"{scene}.truth.csv"))
    assert (found["frames"], found["missed_plus_false_per_frame"]) == (len(wrong), pytest.approx(np.mean(wrong), 1e-5))


def test_the_report_on_a_phone(walk, score, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    name, file = "</text><b>&amp;", shutil.copy(walk[0], tmp_path / f"<img src=x>{'long' * 20}.dat")
    score(
        file,
        "t,id,x,y",
        [(t, name if k == walk[1][0][1] else "b", x, y) for t, k, x, y in walk[1]],
        "--report",
        "score.html",
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page, asked = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "score.html").as_uri())
        assert (len(asked), page.locator("script, img, b").count(), page.locator("svg").count()) == (1, 0, 5)
        assert page.inner_text("h1") == f"Score of {file.name}"
        assert name in page.locator(".name").all_text_contents()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("svg .good").first.bounding_box()["width"] > 30
