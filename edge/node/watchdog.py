"""Tells systemd, if it started the node, that the processing loop still turns."""

import contextlib
import os
import socket

from noctule.edge.core.status import NodeStatus


def feed_watchdog(status: NodeStatus) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    health = status.health or "ok"
    # `noctule flash` reads this line to judge a new release.
    summary = f"{health}; {status.frames} frames, {status.bad_frames} bad; up {status.t:.0f} s"
    message = f"READY=1\nWATCHDOG=1\nSTATUS={summary}"
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
        notifier.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
