"""A finished run's predictions, from the lines that a node printed or by tracking a recording again."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from noctule.edge.config import Settings
from noctule.edge.inputs import read_inputs
from noctule.edge.pipeline import Pipeline
from noctule.edge.predictions import Prediction, from_json
from noctule.edge.status import NodeStatus
from noctule.firmware_bridge.recordings import file_start

log = logging.getLogger(__name__)

_PREDICTION_KEYS = re.compile(rb'"(?:origin|coasting_s)":')  # which stored results lack


def read_run(path: Path, settings: Settings) -> Iterator[tuple[Prediction, Callable[[], NodeStatus]]]:
    """Each prediction, and a call for the node's status that holds until the next is taken."""
    start = file_start(path)
    if b"\0" not in start and b'"tracks":' in start and _PREDICTION_KEYS.search(start):
        for prediction in _printed(path):
            origin = prediction.world.origin if prediction.world else None
            yield prediction, partial(NodeStatus, path.stem, 0, prediction.t, origin=origin)
        return
    pipeline = Pipeline(settings)
    for prediction in pipeline.run(read_inputs(path, settings)):
        yield prediction, partial(pipeline.status, path.stem, 0, prediction.t)


def _printed(path: Path) -> Iterator[Prediction]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield from_json(line.removeprefix(codecs.BOM_UTF8))[0]
            except ValueError as error:
                log.warning("%s, line %d is left out: %s", path, number, error)
