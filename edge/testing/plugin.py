"""A pytest plugin: put `pytest_plugins = ["noctule.edge.testing.plugin"]` in conftest.py."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest

from noctule.edge.config import load_settings
from noctule.edge.core.predictions import Prediction
from noctule.edge.testing.loop import run_in_the_loop
from noctule.edge.testing.results import LIVE, Results, Tolerance, compare


class NodeInTheLoop:
    examples = Path(__file__).with_name("examples")

    def run(self, recording: Path | str, config: Iterable[Path | str] = (), **options: Any) -> list[Prediction]:
        """What a node predicts when it hears the recording. `faults={"flip": 0.05}` damages frames on the way."""
        return run_in_the_loop(Path(recording), load_settings(config), **options)

    def check(self, recording: Path | str, results: Path | str, tolerance: Tolerance = LIVE, **options: Any) -> None:
        """Fails the test unless `run` agrees with the stored results."""
        expected = Results(Path(results))
        verdict = compare(self.run(recording, **options), expected, tolerance)
        if not verdict.passed:
            pytest.fail(verdict.text)


@pytest.fixture
def node_in_the_loop() -> NodeInTheLoop:
    return NodeInTheLoop()
