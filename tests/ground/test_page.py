"""The page in real Chromium, and its server."""

import contextlib
import http.client
import re
import shutil
import time
from urllib.parse import urlsplit

import pytest
from support.predictions import ZURICH, ambiguous, eventually, free_port, prediction
from support.processes import running

from noctule.edge.core.predictions import to_json
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.ground.server import serve
from noctule.edge.ground.station import Station
from noctule.edge.link.base import LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.link.settings import LinkSettings

HOSTILE = '<img src=x onerror="evil=1">'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
INKED = """() => {
  const canvas = document.getElementById("plan");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((_, i) => i % 4 === 0 && data[i + 3] > 200 && Math.abs(data[i] - data[i + 1]) > 30).length;
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A tablet's. It must raise no error, and ask no other host."""
    context = browser.new_context(
        viewport={"width": 820, "height": 1100}, has_touch=True, permissions=["clipboard-read"]
    )
    page, errors, hosts = context.new_page(), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield page
    context.close()
    assert (errors, hosts) == ([], {"127.0.0.1"})


@pytest.fixture
def station():
    with Station(LinkSettings(urls=(f"udpin:127.0.0.1:{free_port()}",))) as station:
        yield station


def test_an_operator_sees_copies_and_exports_live_tracks(page, station):
    url = station.receivers[0].url.text.replace("udpin", "udpout")
    with (
        serve(station, port=0) as address,
        contextlib.closing(open_link(url, LinkContext(LinkSettings(), "n", 1))) as link,
    ):

        def shows(text, coast=0):
            status = NodeStatus(HOSTILE, 1, 0, True, ZURICH, faults=(Fault.NO_POSE,), field_of_view_deg=120, range_m=9)
            link.announce(status, 0)
            link.publish(prediction(time.monotonic(), [0, 5, 0], origin=ZURICH, names={1: HOSTILE}, coast=coast), 0)
            return text in page.inner_text("#tracks")

        page.goto(address)
        page.get_by_text("Waiting for a node").wait_for()
        assert page.evaluate(INKED) == 0
        eventually(lambda: shows(f"{HOSTILE}\tlive\t1.0"))
        assert f"{HOSTILE}\tno pose" in page.inner_text("#nodes")
        assert page.locator("img").count() == 0
        assert page.evaluate(INKED) > 200
        assert page.evaluate("document.documentElement.scrollWidth") == 820

        page.tap("#tracks button")
        assert page.evaluate("navigator.clipboard.readText()") == "47.3977870, 8.5455940"
        with page.expect_download() as download:
            page.get_by_text("KML").tap()
        assert "8.545594,47.39778" in download.value.path().read_text()

        def shows_places():
            link.publish(ambiguous(time.monotonic(), ZURICH), 0)
            return "A\t60%\t50 m on 037°" in page.inner_text("#places")

        assert page.is_hidden("#places-section")
        eventually(shows_places)
        eventually(lambda: shows("coasting", coast=1) and page.is_hidden("#places-section"))
        page.locator("#tracks").get_by_text("stale").wait_for()
        page.mouse.move(100, 300)
        page.mouse.wheel(0, -2000)
        page.get_by_text("1 more; zoom to them").wait_for()
        page.tap("#fit")
        page.locator("#tracks button").wait_for()
        page.route("**/view.json", lambda route: route.abort())
        page.get_by_text("this picture is old").wait_for()


def test_a_recording_plays_under_a_time_slider(page, tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_bytes(b"".join(to_json(prediction(100 + t, [t, 2, 0])) for t in range(60)) + b'{"t":160,"ori')
    with running("ground", path, "--port", 0) as ground:
        page.goto(ground.until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", ground.log))[0])
        page.get_by_text("Pause").click()
        for t in (40, 7):
            page.locator("#time").fill(str(t))
            page.get_by_text(f"{t}.00, 2.00", exact=True).wait_for()
        assert page.inner_text("#clock") == "7.0 of 59.0 s"
        assert page.get_by_text("KML").is_hidden()
        assert "line 61 is left out" in ground.log


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("/view.json", "localhost:1", 200),
        ("/view.json", "elsewhere.example", 421),
        ("/view.json?t=soon", "127.0.0.1", 400),
        ("/../server.py", "127.0.0.1", 404),
        ("/tracks.geojson", "127.0.0.1", 200),
    ],
)
def test_the_server_answers_only_what_it_should(station, path, host, status):
    with serve(station, port=0) as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request("GET", path, headers={"Host": host})
        assert connection.getresponse().status == status
        connection.close()
