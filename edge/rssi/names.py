"""Which names stand for one radio."""

import re
from functools import lru_cache

_ADDRESS = re.compile(r"[0-9a-f]{2}(?:[:.-]?[0-9a-f]{2}){5}(?:(?:[:.-]?[0-9a-f]{2}){2})?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def radio_key(name: str) -> str:
    """A MAC address or EUI-64 has one key in any letter case, with any separators. Other names are their own key."""
    return re.sub(r"[:.-]", "", name).lower() if _ADDRESS.fullmatch(name) else name
