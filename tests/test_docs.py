"""The manual's examples. `python` and `sh` blocks are run, and `toml` and `console` blocks parsed.

Only commands that touch nothing but local files may stand in an `sh` block.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from support.guides import GUIDES

from noctule.edge import load_settings, testing
from noctule.edge.cli import make_parser
from noctule.edge.core.schema import convert
from noctule.edge.ground.maps import PlanSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *sorted(GUIDES.glob("*.md"))]
LIVE_PAGE = ROOT / "docs/testing.md"


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [code for language, code in found if not languages or language in languages]


def name_of(page):
    return str(page.relative_to(ROOT))


def pages_with(*languages):
    return pytest.mark.parametrize("page", [each for each in PAGES if blocks(each, *languages)], ids=name_of)


def run_examples(page, folder):
    for line in "".join(blocks(page, "sh")).splitlines():
        assert re.match(r"noctule (bench|check|decode|settings|track|verify) ", f"{line} "), "fence it as console"
    shutil.copytree(Path(testing.__file__).with_name("examples"), folder, dirs_exist_ok=True)
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = folder / "test_example.py"
    script.write_text("\n".join(blocks(page, "python")))
    python = ["-m", "pytest"] if "def test_" in script.read_text() else []
    for command in ([sys.executable, *python, script], ["sh", "-ec", "\n".join(blocks(page, "sh"))]):
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module", autouse=True)
def live_examples(tmp_path_factory):
    """They mostly wait for a sensor that plays in real time, so the other tests run meanwhile."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit(run_examples, LIVE_PAGE, tmp_path_factory.mktemp("live"))


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "python", "sh") and each != LIVE_PAGE], ids=name_of
)
def test_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


@pages_with("toml")
def test_settings_examples_load(page, tmp_path):
    for code in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(code)
        (tmp_path / "anchors.csv").write_text("anchor,x,y\nhall,0,0\n")
        if "[[points]]" in code:  # a floor plan's
            assert convert(msgspec.toml.decode(code), PlanSettings).points
        else:
            assert load_settings([tmp_path / "example.toml"]) != load_settings()


@pages_with("sh", "console")
def test_commands_have_the_flags_that_are_shown(page):
    for line in re.findall(r"(?m)^(?:\w*\$ +)?noctule (.*?)(?: [>|].*)?$", "".join(blocks(page)).replace("\\\n", "")):
        arguments = shlex.split(line, comments=True)
        assert make_parser(arguments[0]).parse_args(arguments).run


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/results/*.md"))], ids=name_of)
def test_links_lead_somewhere(page):
    for name, heading in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    listed = set(re.findall(r"]\(([^)#]+)", (ROOT / "docs/README.md").read_text(encoding="utf-8")))
    assert {page.relative_to(ROOT / "docs").as_posix() for page in PAGES[2:]} - listed == {"README.md"}


def test_live_examples_run(live_examples):
    live_examples.result()
