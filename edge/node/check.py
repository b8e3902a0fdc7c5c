"""Finds at the start what would otherwise stop a node at its first packet or fix."""

from noctule.edge.config import Settings


def check_sources(settings: Settings) -> None:
    """Reads the site's files and models. Settings that name none cost nothing."""
    rssi = settings.rssi
    if rssi.anchors or rssi.anchors_file or rssi.map or rssi.method != "particles":
        from noctule.edge.rssi.tracker import RssiTracker

        RssiTracker(rssi, settings.inference)
    if settings.gnss.model:
        from noctule.edge.gnss.tracker import FixTracker

        FixTracker(settings.gnss, settings.inference)
