"""TCP connections that stay fresh and notice a dead peer, and their TLS."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING

from noctule.edge.link.settings import TlsSettings
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    import ssl

SEND_BUFFER_BYTES = 16 << 10  # small, so that a slow peer gets fresh tracks and not a backlog
PEER_TIMEOUT_S = 7  # a write just before the probes give up starts it again, so the worst case is twice this
PROBE_AFTER_S = 2
_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": PROBE_AFTER_S,
    "TCP_KEEPALIVE": PROBE_AFTER_S,  # its name on macOS
    "TCP_KEEPINTVL": 1,
    "TCP_KEEPCNT": PEER_TIMEOUT_S - PROBE_AFTER_S,
    "TCP_USER_TIMEOUT": PEER_TIMEOUT_S * 1000,  # no probes go out while data is unacknowledged
}


def tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _OPTIONS.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def read_password(path: Path) -> str:
    """The first line, with any spaces in it."""
    return path.read_text("utf-8-sig", "replace").partition("\n")[0]


def tls_context(settings: TlsSettings) -> "ssl.SSLContext":
    import ssl

    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise NoctuleError(f"cannot load link.tls.ca_file {settings.ca_file} as PEM: {error.strerror}") from None
    if settings.certificate_file is not None:
        _load_identity(context, settings.certificate_file, settings.key_file, settings.key_password_file)
    elif settings.key_file is not None:
        raise NoctuleError("link.tls.key_file needs link.tls.certificate_file")
    return context


def _load_identity(context: "ssl.SSLContext", certificate: Path, key: Path | None, password_file: Path | None) -> None:
    encrypted = False

    def password() -> str:
        """Without this callback, OpenSSL would ask at the terminal."""
        nonlocal encrypted
        encrypted = True
        return "" if password_file is None else read_password(password_file)

    try:
        context.load_cert_chain(certificate, key, password)
    except (OSError, ValueError) as error:
        if missing := [path for path in (certificate, key, password_file) if path and not path.exists()]:
            cause = f"there is no {missing[0]}"
        elif getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = f"{key or certificate} is not the key of {certificate}"
        elif isinstance(error, PermissionError):
            cause = "this user may not read one of them"
        elif encrypted and password_file is None:
            cause = f"{key or certificate} is protected by a passphrase; set link.tls.key_password_file"
        elif encrypted:
            cause = f"the passphrase in {password_file} does not open {key or certificate}"
        else:
            cause = f"a certificate and its key are needed, both as PEM and not .p12 or .jks ({error})"
        raise NoctuleError(f"cannot load the files of [link.tls]: {cause}") from None
