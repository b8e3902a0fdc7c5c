"""Links under test, and sockets on loopback for them to talk to."""

import socket
from contextlib import closing, suppress

import numpy as np
import pymap3d
from support.predictions import ZURICH, prediction

from noctule.edge.link.base import LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.link.settings import LinkSettings


def link_to(url, name="mast", run_id=1, **settings):
    return closing(open_link(url, LinkContext(LinkSettings(**settings), name, run_id, wants_pose=True)))


def udp_socket(host="127.0.0.1", port=0):
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    listener.bind((host, port))
    listener.setblocking(False)
    return listener


def url_of(peer, prefix=""):
    return "{}udpout:{}:{}".format(prefix, *peer.getsockname())


def datagrams(peer):
    """Each that has arrived, with its sender."""
    received = []
    with suppress(BlockingIOError):
        while True:
            received.append(peer.recvfrom(65536))
    return received


def far_northbound(bearing_deg):
    """A target 500 km from the origin that goes due north at 20 m/s, known to 1 m in plan and 50 m in height."""
    lat, lon, _ = pymap3d.aer2geodetic(bearing_deg, 0, 500e3, *ZURICH)
    axes = np.transpose([pymap3d.uvw2enu(*pymap3d.enu2uvw(*axis, lat, lon), *ZURICH[:2]) for axis in np.eye(3)])
    far = prediction(0, pymap3d.geodetic2enu(lat, lon, ZURICH[2], *ZURICH), axes @ [0, 20, 0], origin=ZURICH)
    far.tracks.covariances[0, :3, :3] = axes @ np.diag([1, 1, 50**2]) @ axes.T
    return far
