"""`noctule simulate`. The guides' tests use its files; here they are held to their truth."""

import csv
import math
import re
from pathlib import Path

import pytest

from noctule.edge.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_flight_finds_the_beacon_where_it_is_said_to_be(capsys):
    assert main(["simulate", "search"]) == 0
    lat, lon = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert main(["ground", "flight.csv", "--export", "finds.csv"]) == 0
    (find,) = csv.DictReader(Path("finds.csv").read_text().splitlines())
    east_deg = (float(find["lon"]) - lon) * math.cos(math.radians(lat))
    assert 111_200 * math.hypot(east_deg, float(find["lat"]) - lat) < float(find["major_m"]) < 40


def test_only_the_very_same_file_is_replaced(capsys):
    assert main(["simulate", "search", "--out", "new"]) == main(["simulate", "search", "--out", "new"]) == 0
    first = Path("new/flight.csv").read_bytes()
    assert main(["simulate", "search", "--out", "new", "--seed", "1"]) == 1
    assert "new/flight.csv exists" in capsys.readouterr().err
    assert Path("new/flight.csv").read_bytes() == first
