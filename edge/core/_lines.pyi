from typing import TypeVar

from noctule.edge.core.predictions import Prediction

_Track = TypeVar("_Track")

def line_tracks(prediction: Prediction, track_type: type[_Track]) -> list[_Track]: ...
