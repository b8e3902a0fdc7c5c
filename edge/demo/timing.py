"""Times the node's stages on this machine, with simulated frames."""

import itertools
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple, TypeVar

import msgspec

from noctule.edge.config import Settings, load_settings
from noctule.edge.demo.scenes import Scene
from noctule.edge.forecasting.forecaster import make_forecaster
from noctule.edge.link.base import LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.link.settings import LinkSettings
from noctule.edge.pipeline import Pipeline
from noctule.firmware_bridge.protocols import named

ResultT = TypeVar("ResultT")


class Timing(NamedTuple):
    frames_per_s: float
    stages_s: dict[str, float]  # CPU time a frame

    @property
    def core_share(self) -> float:
        return self.frames_per_s * sum(self.stages_s.values())


def time_scene(scene: Scene, seconds: float, own: Settings) -> Timing:
    """Uses the forecast and runtime settings of `own`, the user's."""
    tables = msgspec.to_builtins({**scene.settings, "forecast": own.forecast, "inference": own.inference}, enc_hook=str)
    settings = load_settings(flags=tables)
    moments = list(itertools.takewhile(lambda moment: moment.t < seconds, scene.moments))
    decoder = named(scene.protocol)(settings.sensor, None)
    decode_s, frames = _timed(lambda: [(each.t, frame) for each in moments for frame, _, _ in decoder.feed(each.wire)])

    predictions = list(Pipeline(settings).run(frames))  # also loads the code that the timed passes need
    pipeline, forecaster = Pipeline(settings), make_forecaster(settings.forecast, settings.inference)
    pipeline.step(*frames[0])
    pipeline_s, _ = _timed(lambda: deque(pipeline.run(frames[1:]), maxlen=0))
    forecast_s, _ = _timed(lambda: deque((forecaster.step(each.t, each.tracks) for each in predictions), maxlen=0))

    with socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        url, context = f"udpout:127.0.0.1:{ground.getsockname()[1]}", LinkContext(LinkSettings(), "bench", 0)
        with closing(open_link(url, context)) as link:
            send_s, _ = _timed(lambda: list(map(link.publish, predictions, itertools.repeat(0.0))))

    stages_s = {"decode": decode_s, "track": max(pipeline_s - forecast_s, 0.0), "forecast": forecast_s, "send": send_s}
    return Timing(len(frames) / seconds, {stage: total_s / len(frames) for stage, total_s in stages_s.items()})


def _timed(work: Callable[[], ResultT]) -> tuple[float, ResultT]:
    start_s = time.thread_time()
    result = work()
    return time.thread_time() - start_s, result
