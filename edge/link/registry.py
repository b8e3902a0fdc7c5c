"""Opens a link by its URL, importing only the format that it needs."""

from importlib import import_module

from noctule.edge.link.base import Link, LinkContext
from noctule.edge.link.urls import OWN_LINK, parse_url
from noctule.firmware_bridge.plugins import load_class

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
    if text.startswith(OWN_LINK):
        return load_class(url.format, Link)(url, context)
    module, name = _LINKS[url.format]
    link: Link = getattr(import_module(f"noctule.edge.link.{module}"), name)(url, context)
    return link
