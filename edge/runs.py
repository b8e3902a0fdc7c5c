"""A finished run's predictions, from the lines that a node printed or by tracking a recording again."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from noctule.edge.config import Settings
from noctule.edge.inputs import read_inputs
from noctule.edge.pipeline import Pipeline
from noctule.edge.predictions import Prediction, from_json
from noctule.edge.status import NodeStatus

log = logging.getLogger(__name__)

_PREDICTION_START = re.compile(rb'{"t": ?[^,]+, ?"origin":')


def read_run(path: Path, settings: Settings) -> Iterator[tuple[Prediction, NodeStatus]]:
    with path.open("rb") as file:
        if _PREDICTION_START.match(file.peek()):
            for number, line in enumerate(file, 1):
                try:
                    prediction, _ = from_json(line)
                except ValueError as error:
                    log.warning("%s, line %d is left out: %s", path, number, error)
                    continue
                origin = prediction.world.origin if prediction.world else None
                yield prediction, NodeStatus(path.stem, 0, prediction.t, origin=origin)
            return
    pipeline = Pipeline(settings)
    for prediction in pipeline.run(read_inputs(path, settings)):
        yield prediction, pipeline.status(path.stem, 0, prediction.t)
