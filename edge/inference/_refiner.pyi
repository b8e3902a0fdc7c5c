from noctule.edge.core.tracks import TrackTable
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.model import Model
from noctule.edge.inference.settings import FilterProperties
from noctule.firmware_bridge.frames import Floats

class Windows:
    guard: Guard
    def __init__(self, model: Model, properties: FilterProperties) -> None: ...
    def gather(self, t: float, table: TrackTable, sensor_m: Floats) -> int:
        """Takes the table's measurements, and returns how many of the model's rows it has filled."""

    def apply(self, states: Floats, covariances: Floats) -> None:
        """Once the model has run, corrects the rows of the gathered table in place."""
