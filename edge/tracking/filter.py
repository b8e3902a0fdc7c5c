"""Filters the positions or radar plots of one target."""

from typing import Any

from noctule.edge.tracking._filter import FilterKernel
from noctule.edge.tracking.settings import FilterSettings, with_keywords


class TargetFilter(FilterKernel):
    """Takes a `FilterSettings`, any of its fields as keywords, or both. Its track has the id 1."""

    def __init__(self, settings: FilterSettings | None = None, /, **keywords: Any) -> None:
        super().__init__(with_keywords(settings or FilterSettings(), keywords))
