"""A connection to an MQTT broker that a select loop can wait on. paho's own thread connects and reconnects."""

import contextlib
import logging
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from noctule.edge.link import tcp
from noctule.edge.link.settings import LinkSettings
from noctule.edge.link.urls import LinkUrl
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

DEFAULT_PREFIX = "noctule"
KEEPALIVE_S = 10
MAX_RETRY_S = 4
CLOSE_TIMEOUT_S = 2.0
MAX_UNREAD = 10_000
MAX_UNSENT = 200
MAX_BEHIND_S = 0.5
MAX_MESSAGE_BYTES = 4 << 20


class Broker:
    """Topics are PREFIX/NODE/KIND. `node` is this end's name, if it publishes."""

    def __init__(self, url: LinkUrl, settings: LinkSettings, kinds: Sequence[str], node: str | None = None) -> None:
        if "+" in url.topic or "#" in url.text:
            raise NoctuleError(f"link {url.text!r}: a topic prefix cannot hold + or #")
        self.url = url
        self.down = False
        self._prefix, self._kinds = url.topic.strip("/") or DEFAULT_PREFIX, kinds
        self._node = node and node.translate({ord(special): f"%{ord(special):02X}" for special in "%/+#"})
        self._unread: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNREAD)
        self._unsent: deque[tuple[float, MQTTMessageInfo]] = deque()
        self._causes: set[str] = set()  # logged since the link went down
        self._closing = False
        self._presence = threading.Lock()  # so that nothing says `online` after `close` has denied it
        self._bell, self._ringer = socket.socketpair()
        self._bell.setblocking(False)
        self._ringer.setblocking(False)

        # Under the same id, a new connection ends the old one at once, and with it the old last will.
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id=f"noctule{os.urandom(8).hex()}")
        if settings.mqtt.username is not None:
            secret = settings.mqtt.password_file
            client.username_pw_set(settings.mqtt.username, tcp.read_password(secret) if secret else None)
        if url.transport == "mqtts":
            client.tls_set_context(tcp.tls_context(settings.tls))
        if node is not None:
            client.will_set(self._topic("online"), b"false", qos=1, retain=True)
        client.on_connect, client.on_message = self._connected, self._received
        client.on_socket_open = lambda _client, _data, connection: tcp.tune(cast(socket.socket, connection))
        client.on_connect_fail = lambda *_: self._lost(str(sys.exc_info()[1]))  # paho calls it in its handler
        client.on_disconnect = lambda *_: self._lost("disconnected")
        client.reconnect_delay_set(max_delay=MAX_RETRY_S)
        client.connect_async(url.host, url.port, KEEPALIVE_S)
        client.loop_start()

    def fileno(self) -> int:
        return self._bell.fileno()

    def receive(self) -> list[tuple[str, bytes]]:
        """The kind and body of each message that has arrived."""
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(MAX_UNREAD)
        return [self._unread.popleft() for _ in range(len(self._unread))]

    def publish(self, kind: str, body: bytes, *, fresh_only: bool = False) -> None:
        """Drops the message if the broker is away or behind, sooner if `fresh_only`. paho would queue without end."""
        unsent, now_s = self._unsent, time.monotonic()
        if not self._client.is_connected():
            unsent.clear()
            return
        while unsent and (unsent[0][1].rc or unsent[0][1].is_published()):
            unsent.popleft()
        if len(unsent) < MAX_UNSENT and not (fresh_only and unsent and now_s - unsent[0][0] > MAX_BEHIND_S):
            unsent.append((now_s, self._client.publish(self._topic(kind), body)))

    def close(self) -> None:
        self._client.on_disconnect = self._client.on_message = None
        with self._presence:
            self._closing = True
        if self._node is not None:
            self._client.publish(self._topic("online"), b"false", retain=True)
        self._client.disconnect()
        # paho waits until all is sent, which for a broker that has stalled means until the keep-alive fails.
        stopper = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopper.start()
        stopper.join(CLOSE_TIMEOUT_S)
        self._bell.close()
        self._ringer.close()

    def _topic(self, kind: str) -> str:
        return f"{self._prefix}/{self._node}/{kind}"

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._lost(str(reason))
            return
        log.info("link %s is up", self.url.text)
        self.down = False
        self._causes.clear()
        for kind in self._kinds:
            client.subscribe(f"{self._prefix}/+/{kind}")
        if self._node is not None:
            self._say_online()
            client.subscribe(self._topic("online"))

    def _say_online(self) -> None:
        with self._presence:
            if not self._closing:
                self._client.publish(self._topic("online"), b"true", qos=1, retain=True)

    def _lost(self, reason: str) -> None:
        if reason not in self._causes:
            self._causes.add(reason)
            log.warning("link %s is down (%s); retrying", self.url.text, reason)
        self.down = True

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        kind = message.topic.rpartition("/")[2]
        if kind == "online":
            if message.payload == b"false":  # the will of an earlier run, or of another node with this name
                self._say_online()
        elif len(message.payload) <= MAX_MESSAGE_BYTES:
            self._unread.append((kind, bytes(message.payload)))
            with contextlib.suppress(BlockingIOError):
                self._ringer.send(b"!")
