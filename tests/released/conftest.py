import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """What users stored with release 0.1.0; see make_fixtures.py."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extraction_filter = lambda member, _: member  # the cards' modes and links are part of them
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def noted(stored):
    """What that release read from them."""
    return lambda name: json.loads((stored / "noted" / f"{name}.json").read_text())
