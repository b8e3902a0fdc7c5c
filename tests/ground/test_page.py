"""An operator's jobs in real Chromium, against a real station."""

import contextlib
import csv
import datetime
import http.server
import math
import re
import shutil
import threading
import time
from importlib.resources import files
from urllib.parse import urlsplit

import numpy as np
import pymap3d
import pytest
from support import maps
from support.ground import page_address
from support.pages import Reporter, clipboard, dot_of, open_tab, pixels, row, shows, touch
from support.predictions import ZURICH, ambiguous, eventually, free_port, prediction
from support.processes import running

from noctule.edge import load_settings
from noctule.edge.core.predictions import to_json
from noctule.edge.core.site_plan import SitePlan
from noctule.edge.core.status import Fault
from noctule.edge.ground.maps import open_map
from noctule.edge.ground.server import serve
from noctule.edge.ground.station import Station
from noctule.edge.link.settings import LinkSettings

HOSTILE = '<img src=x onerror="evil=1">'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
COUNT_NOTES = """window.notes = 0;
const { start } = OscillatorNode.prototype;
OscillatorNode.prototype.start = function (at) { window.notes += 1; start.call(this, at); };"""
CUT_OFF = """() => [...document.querySelectorAll("button, a, input, select, output")].filter((control) => {
  const { left, right, width } = control.getBoundingClientRect();
  return width && (left < 0 || right > innerWidth || control.scrollWidth > Math.ceil(width));
}).map((control) => control.outerHTML)"""


@pytest.fixture(scope="module")
def tablet():
    """One tab for all tests, as a new one takes longer than most of them."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu"])
        page = browser.new_page(has_touch=True, permissions=["clipboard-read"])
        page.set_default_timeout(20_000)
        page.add_init_script(COUNT_NOTES)
        yield page


@pytest.fixture
def page(tablet):
    """It must raise no error, take no name for markup, and ask no other host."""
    errors, hosts = [], set()
    listeners = {"pageerror": lambda e: errors.append(e), "request": lambda r: hosts.add(urlsplit(r.url).hostname)}
    for event, listener in listeners.items():
        tablet.on(event, listener)
    tablet.set_viewport_size({"width": 1000, "height": 700})
    tablet.emulate_media(color_scheme="light")
    yield tablet
    marked_up = tablet.locator("img[onerror]").count()
    for event, listener in listeners.items():
        tablet.remove_listener(event, listener)
    assert (errors, hosts - {None}, marked_up) == ([], {"127.0.0.1"}, 0)


@pytest.fixture
def ground(page):
    """A live station. `node` starts a node that reports to it, and `open` shows its page."""
    port = free_port()
    with Station(LinkSettings(urls=(f"udpin:127.0.0.1:{port}",))) as station, contextlib.ExitStack() as stack:

        class Ground:
            def end(self):
                station.ended = "the demo has ended"

            def node(self, *arguments, **options):
                reporter = Reporter(port, *arguments, **options)
                stack.callback(reporter.stop)
                return reporter

            def open(self, source=None, path=""):
                page.goto(stack.enter_context(serve(station, port=0, base_map=open_map(source))) + path)

        yield Ground()


def degrees(east_m, north_m):
    return pymap3d.enu2geodetic(east_m, north_m, 0, *ZURICH)[:2]


def test_tracks_are_picked_and_copied_from_rows_that_hold_still(page, ground):
    ground.open()
    shows(page, "#summary", "Waiting for a node")
    gate = ground.node("gate", 1, {1: (0, 5), 2: (4, 5), 3: (-4, 9)}, ZURICH, {3: HOSTILE})
    row(page, HOSTILE).wait_for()
    ground.node("mast", 2, {1: (2, 12)}, ZURICH)
    shows(page, "#summary", "4 tracks from 2 nodes")
    assert len(set(page.eval_on_selector_all("#tracks li", "all => all.map(li => li.style.cssText)"))) == 4

    x, y = dot_of(page, "gate #2")
    touch(page, [(x + 9, y)], [(x + 12, y + 2)])  # a finger misses a little, and slips
    shows(page, "#details-name", "Track gate #2")
    assert page.inner_text("#tracks .picked b") == "gate #2"
    assert page.get_attribute("#fit", "aria-pressed") == "true"
    page.mouse.click(*dot_of(page, "mast #1"))
    shows(page, "#details-name", "Track mast #1")

    row(page, "gate #1").locator(".subject").tap()
    shows(page, "#details-name", "Track gate #1")
    still = [row(page, HOSTILE).locator(".action"), page.locator("#facts button")]
    boxes = [each.bounding_box() for each in still]
    gate.tracks = {3: (-4, 9), 4: (1, 1)}
    shows(page, "#facts", "gone")
    row(page, "gate #4").wait_for()
    assert [each.bounding_box() for each in still] == boxes
    still[0].tap()
    place = "{:.7f}, {:.7f}".format(*degrees(-4, 9))
    assert (clipboard(page), page.inner_text("#toast")) == (place, f"Copied {HOSTILE}: {place}")

    gate.predict = lambda t: ambiguous(t, ZURICH)
    row(page, "hiker").locator(".subject").tap()
    shows(page, "#facts", "50 m on 037°")
    page.locator("#facts button").last.tap()
    assert clipboard(page) == "{:.7f}, {:.7f}".format(*degrees(30, -40))


def test_the_view_stays_where_fingers_put_it_and_unplaced_nodes_stand_apart(page, ground):
    gate = ground.node("gate", 1, {1: (0, 5)}, ZURICH, {1: "Ada"})
    ground.open()
    x, y = dot_of(page, "Ada")
    scale = page.inner_text("#scale")
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (30, 60, 120)))
    eventually(lambda: page.inner_text("#scale") != scale)
    assert page.get_attribute("#fit", "aria-pressed") == "false"
    held = dot_of(page, "Ada")

    ground.node("far", 2, {}, (48.0, 9.0, 400.0))
    ground.node("shed", 3, {1: (2, 3)})
    gate.stop()
    ground.node("gate", 4, {1: (0, 5)}, ZURICH, {1: "Bo"})
    shows(page, "#tracks", "shed #1 (unplaced)")
    assert dot_of(page, "Bo") == pytest.approx(held, abs=1)
    assert "2.00 m E\n3.00 m N" in row(page, "shed #1 (unplaced)").inner_text()
    row(page, "shed #1 (unplaced)").locator(".subject").tap()
    shows(page, "#frame :checked", "Unplaced: shed")
    dot_of(page, "shed #1 (unplaced)")


def test_finds_and_events_ring_until_they_are_acknowledged(page, ground, monkeypatch):
    monkeypatch.setattr("noctule.edge.ground.server.token_for", lambda _: "as-on-a-network")
    gate = ground.node("gate", 1, {1: (0, 5)}, ZURICH)
    ground.open()
    shows(page, "#summary", "1 track")
    open_tab(page, "alerts")
    page.wait_for_selector("#sound[aria-pressed=true]")
    gate.event("leave", "road", 1)
    shows(page, "#alerts", "#1 left road")
    assert (page.is_hidden("#banner"), page.evaluate("notes")) == (True, 0)

    gate.find(7, (3, 4), HOSTILE)
    gate.event("approach", HOSTILE, 1, 2.1)
    shows(page, "#alert-count", "2")
    assert page.inner_text("#banner-text") == f"#1 nears {HOSTILE}, in 2.1 s"
    assert page.evaluate("notes") > 0
    page.tap("#banner-open")
    shows(page, "#details-name", "Track #1")
    page.wait_for_timeout(500)  # a button that has only just changed takes no press
    page.tap("#banner-acknowledge")
    shows(page, "#banner-text", f"Found {HOSTILE}")
    page.tap("#banner-open")
    shows(page, "#facts", "{:.7f}, {:.7f}".format(*degrees(3, 4)))
    page.uncheck("#finds-matter")
    assert page.is_hidden("#banner")
    page.check("#finds-matter")
    page.tap("#acknowledge-all")
    page.wait_for_selector("#banner", state="hidden")

    page.reload()
    open_tab(page, "alerts")
    shows(page, "#alerts", f"Found {HOSTILE}")
    assert (page.is_hidden("#banner"), page.evaluate("notes")) == (True, 0)


@pytest.mark.parametrize("origin", [None, ZURICH])
def test_a_drawn_zone_gives_settings_that_a_node_takes(page, ground, tmp_path, origin):
    corners_m = {1: (-3, 2), 2: (4, 3), 3: (1, 8)}
    ground.node("gate", 1, corners_m, origin)
    ground.open()
    shows(page, "#summary", "3 tracks")
    first, second, third = (dot_of(page, f"#{number}") for number in corners_m)
    open_tab(page, "zones")
    page.tap("#draw")
    for corner in (first, second, third, (first[0] + 150, first[1] + 60)):
        page.touchscreen.tap(*corner)
    shows(page, "#zone-advice", "crosses itself")
    page.tap("#undo")
    page.fill("#zone-name", 'the "pit" \\ é')
    shows(page, "#zone-settings", "pit")
    page.tap("#copy-zone")
    (tmp_path / "zone.toml").write_text(clipboard(page), encoding="utf-8")
    (zone,) = load_settings([tmp_path / "zone.toml"]).zones
    drawn_m = zone.corners_m or [pymap3d.geodetic2enu(*each, ZURICH[2], *ZURICH)[:2] for each in zone.corners_deg]
    assert (zone.name, bool(zone.corners_deg)) == ('the "pit" \\ é', bool(origin))
    assert np.array(drawn_m) == pytest.approx(np.array(list(corners_m.values())), abs=0.06)


def test_zones_learnt_paths_and_a_flight_are_drawn_where_they_lie(page, ground):
    drone = ground.node("drone", 1, {1: (0, 0), 2: (40, 40)}, ZURICH, field_of_view_deg=90, range_m=8, heading_deg=90)
    ground.open()
    shows(page, "#summary", "2 tracks")
    drone.plan(SitePlan({HOSTILE: ((0, 30), (10, 30), (10, 38), (0, 38))}, (((20, 36), (32, 36)),)), {HOSTILE: 2})
    for east_m in range(0, 40, 4):
        drone.status["position"] = (east_m, 10, 2)
        time.sleep(0.06)

    def tints():
        """The strongest of red, green and blue at each place, or None on white. The view may still be fitting."""
        first, second = np.array([dot_of(page, "#1"), dot_of(page, "#2")])
        picture = pixels(page).astype(int)
        places_m = np.array([(4, 33), (26, 36), (14, 11.5), (14, 23)])
        colours = [picture[y, x] for x, y in (first + places_m / 40 * (second - first)).astype(int)]
        return [int(colour.argmax()) if np.ptp(colour) > 12 else None for colour in colours]

    eventually(lambda: tints() == [0, 2, 1, None])
    open_tab(page, "zones")
    shows(page, "#zones", f"{HOSTILE}\n2 inside · drone")


def quarters_round(page, title):
    x, y = map(round, dot_of(page, title))
    picture = pixels(page)
    return [tuple(picture[y + down, x + right]) for down in (-30, 30) for right in (-30, 30)]


@pytest.mark.parametrize("first_seen", [{}, {"bounds": "-60,-30,-59.9999,-29.9999"}], ids=["nowhere", "far away"])
def test_tiles_lie_at_their_coordinates_and_damage_stops_only_them(page, ground, tmp_path, first_seen):
    column, line = maps.tile_of(*degrees(3, 5), 20)
    tile = maps.quartered(corner=(round(column % 1 * 256), round(line % 1 * 256)))
    tiles = {(20, int(column), int(line)): tile}
    with page.expect_response("**/map/20/**" if first_seen else "**/map/about.json"):
        ground.open(maps.write_tiles(tmp_path / "a.mbtiles", tiles, attribution="Mappers", **first_seen))
    ground.node("gate", 1, {1: (3, 5)}, ZURICH)
    eventually(lambda: quarters_round(page, "#1") == list(maps.QUARTERS))
    assert (page.inner_text("#credit"), page.inner_text("#health-text")) == ("Mappers", "All well")

    (tmp_path / "a.mbtiles").write_bytes(b"damaged while it was open" * 100)
    page.reload()
    shows(page, "#health-text", "tiles cannot be read")
    dot_of(page, "#1")


def test_a_tile_server_is_asked_once_it_is_named(page, ground):
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    ground.node("gate", 1, {}, ZURICH)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        ground.open(f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png")
        shows(page, "#health-text", "tiles cannot be read")
        server.shutdown()
    assert "/19/{}/{}.png".format(*map(int, maps.tile_of(*ZURICH[:2], 19))) in asked


@pytest.mark.parametrize("origin", [None, ZURICH])
def test_a_floor_plan_is_turned_and_scaled_by_two_points(page, ground, tmp_path, origin):
    """The image's right is north, and its middle is at the track."""
    ground.node("gate", 1, {1: (3, 5)}, origin)
    key, place = (
        ("position_deg", lambda *at: list(map(float, degrees(*at)))) if origin else ("position_m", lambda *at: [*at])
    )
    ground.open(maps.write_plan(tmp_path, ([0, 0], key, place(1, 1)), ([400, 200], key, place(5, 9))))
    eventually(lambda: quarters_round(page, "#1") == [maps.GREEN, maps.YELLOW, maps.RED, maps.BLUE])


def test_the_pages_geodesy_is_pymap3ds(page, ground):
    ground.open(path="geodesy.js")
    convert = """async ([origin, place, local]) => {
      const world = new (await import("./geodesy.js")).WorldFrame(origin);
      return [world.toLocal(place), world.toGeodetic(local)];
    }"""
    for origin in (ZURICH, (-17.0, 179.99, 0.0), (78.2, 15.6, 3000.0)):
        place = (origin[0] + 0.2, origin[1] + 0.3)
        local_m = pymap3d.geodetic2enu(*place, origin[2], *origin)[:2]
        found_m, found = page.evaluate(convert, [origin, place, local_m])
        assert math.dist(found_m, local_m) < 0.01
        assert found == pytest.approx(place, abs=2e-7)


def test_the_past_is_shown_and_exported_and_a_loss_stays_in_sight(page, ground):
    def typed(unix_s):
        return datetime.datetime.fromtimestamp(unix_s, datetime.timezone.utc).isoformat()[:19].removesuffix(":00")

    def exported():
        with page.expect_download() as download:
            page.tap("#exports a")
        return {float(line["x"]) for line in csv.DictReader(download.value.path().read_text().splitlines())}

    gate = ground.node("gate", 1, {1: (1, 5)}, placed=True)
    ground.open()
    shows(page, "#tracks", "1.00 m E")
    second = math.ceil(time.time() + 0.3)
    time.sleep(second + 0.1 - time.time())
    gate.tracks = {2: (2, 5)}
    shows(page, "#tracks", "2.00 m E")
    gate.stop()
    row(page, "#2").locator(".subject").tap()

    open_tab(page, "history")
    page.fill("#moment", typed(second))
    page.tap("#go button")
    shows(page, "#past", f"{typed(second)[11:]}")
    shows(page, "#facts", "gone")
    page.tap("[data-sets=to]")
    assert exported() == {1}
    page.fill("#to", "")
    eventually(lambda: exported() == {1, 2})
    open_tab(page, "tracks")
    shows(page, "#tracks", "1.00 m E")
    page.tap("#live")
    shows(page, "#summary", "1 silent")
    assert page.is_hidden("#past")
    assert "gate" in page.inner_text("#health-sign[data-state=trouble]")
    ground.end()
    shows(page, "#health-sign[data-state=neutral]", "the demo has ended")


def test_a_recording_plays_as_in_any_player(page, tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_bytes(b"".join(to_json(prediction(100 + t, [t, 2, 0])) for t in range(60)) + b'{"t":160,"ori')
    with running("ground", path, "--port", 0, "--map", tmp_path / "run.jsonl") as ground:
        page.goto(page_address(ground))
        shows(page, "#health-text", "not a database")
        page.hover("#time")
        page.mouse.down()
        page.wait_for_timeout(100)
        held = page.inner_text("#clock")
        page.wait_for_timeout(250)
        assert page.inner_text("#clock") == held
        assert float(held.split()[0]) == pytest.approx(29.5, abs=0.5)
        page.mouse.up()
        page.locator("#time").fill("58.9")
        page.wait_for_selector("#play[aria-label=Play]")
        shows(page, "#tracks", "59.00 m E")
        page.tap("#play")
        eventually(lambda: float(page.inner_text("#clock").split()[0]) < 20)
        assert "line 61 is left out" in ground.log
    shows(page, "#health-text", "this picture is old")


def test_every_control_fits_each_screen_in_light_and_dark(page, ground):
    gate = ground.node("n" * 32, 1, {k: (k, 5) for k in range(1, 8)}, (-33.9, -170.6, 0.0), faults=(Fault.NO_POSE,))
    ground.open()
    shows(page, "#health-text", "no pose")
    gate.event("enter", "z" * 32, 1)
    page.wait_for_selector("#banner")
    for width, height in ((360, 740), (844, 340), (820, 1100)):
        page.set_viewport_size({"width": width, "height": height})
        for tab in ("alerts", "zones", "history", "health", "legend", "tracks"):
            page.dispatch_event(f"[aria-controls={tab}-panel]", "click")
            page.evaluate("new Promise(requestAnimationFrame)")
            assert page.evaluate(CUT_OFF) == []
        assert page.locator("header").bounding_box()["height"] < 60
        assert page.locator("#scene").bounding_box()["height"] > 0.45 * height
    assert pixels(page).mean() > 200
    page.emulate_media(color_scheme="dark")
    eventually(lambda: pixels(page).mean() < 70)
    page.tap("#theme")
    eventually(lambda: pixels(page).mean() > 200)
    open_tab(page, "legend")
    shows(page, "#legend", "Forecast, 0.5 s ahead")


def test_the_legend_draws_every_mark():
    legend, marks = ((files("noctule.edge.ground") / f"page/{name}.js").read_text() for name in ("legend", "marks"))
    assert set(re.findall(r"marks\.(\w+)\(", legend)) == set(re.findall(r"export \w+ (\w+)", marks))
