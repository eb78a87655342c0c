"""Who may ask: only under the host names we were given, and beyond loopback only with a token."""

import ipaddress
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stream_q.query import UsageError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    names: Sequence[str] = ()
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise UsageError(
                f"Listening on {self.host} needs a token. Set STREAM_Q_TOKEN, or pass --token-file "
                "(a missing file is filled with a new token)."
            )
        if self.token and (len(self.token) < _SHORTEST_TOKEN or not self.token.isascii()):
            raise UsageError(f"A token needs at least {_SHORTEST_TOKEN} ASCII characters.")

    def knows(self, hostname: str) -> bool:
        """Another name may be a hostile page's own, pointed at this address."""
        return hostname.lower() in (name.lower() for name in (*_LOOPBACK, self.host, *self.names))

    def admits(self, authorization: str) -> bool:
        expected = f"Bearer {self.token}".encode()
        return not self.token or secrets.compare_digest(authorization.encode(), expected)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def token_from(path: Path) -> str:
    """The token in a file, which is made, private, if it is missing."""
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(f"{secrets.token_urlsafe(24)}\n")
    return path.read_text(encoding="utf-8-sig").strip()
