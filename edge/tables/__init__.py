"""Tables: CSV with a header, as people really save it."""

from noctule.edge.tables.reader import Table
from noctule.edge.tables.text import NotATableError

__all__ = ["NotATableError", "Table"]
