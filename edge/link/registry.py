"""Opens a link by its URL, importing only the format that it needs."""

from importlib import import_module

from noctule.edge.link.base import Link, LinkContext
from noctule.edge.link.urls import parse_url

_LINKS = {
    "mavlink": ("telemetry", "MavlinkLink"),
    "json": ("json_lines", "JsonLink"),
    "stdout": ("stdout", "StdoutLink"),
    "cot": ("cot", "CotLink"),
    "rssi": ("readings", "RssiLink"),
    "mqtt": ("mqtt", "MqttLink"),
}


def open_link(text: str, context: LinkContext) -> Link:
    url = parse_url(text)
    module, name = _LINKS[url.format]
    link: Link = getattr(import_module(f"noctule.edge.link.{module}"), name)(url, context)
    return link
