"""Whether a 95% region holds the truth."""

from noctule.edge.scoring import CHI_SQUARED_95, is_inside

__all__ = ["CHI_SQUARED_95", "is_inside"]
