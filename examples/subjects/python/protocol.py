"""The protocol's values, the hashes that every server must compute alike, and the two interfaces."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NoReturn, Protocol

from ada_url import URL

QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
KEY = re.compile(r"[\x20-\x7e]{1,255}")
HEARTBEAT_SECONDS = 1.0
NOTIFIER_DEADLINE_SECONDS = 2.0


@dataclass(frozen=True)
class Request:
    scope: str
    operation: str
    key_header: str | None
    method: str
    target: str
    body: bytes


@dataclass(frozen=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @classmethod
    def stored(cls, status: int, headers: str | bytes, body: bytes) -> "Response":
        return cls(status, [(name, value) for name, value in json.loads(headers)], body)

    @classmethod
    def problem(cls, status: int, title: str) -> "Response":
        body = json.dumps({"status": status, "title": title}).encode()
        return cls(status, [("content-type", "application/problem+json")], body)


@dataclass(frozen=True)
class StreamedResponse:
    status: int
    headers: list[tuple[str, str]]
    chunks: AsyncIterator[bytes]


@dataclass(frozen=True)
class Claim:
    identity: bytes
    fingerprint: bytes
    token: str
    lease_ms: int
    ttl_ms: int


@dataclass(frozen=True)
class Record:
    fingerprint: bytes
    response: Response | None


class Store(Protocol):
    async def claim(self, claim: Claim) -> Record | None:
        """Takes the key, or gives the record that is in the way."""

    async def complete(self, claim: Claim, response: Response) -> None: ...

    async def release(self, claim: Claim) -> None: ...


class Notifier(Protocol):
    async def announce(self, identity: str) -> None: ...

    async def listen(self, wake: Callable[[str], None], subscribed: Callable[[], None]) -> NoReturn:
        """Listens on one new connection, and raises when that fails or misses a heartbeat."""


def parse_key(header: str) -> str | None:
    """The key, unless the header is malformed."""
    if quoted := QUOTED.fullmatch(header):
        header = re.sub(r"\\(.)", r"\1", quoted[1])
    elif header.startswith('"') or "," in header:
        return None
    return header if KEY.fullmatch(header) else None


def _field(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return len(data).to_bytes(4) + data


def identity_of(request: Request, key: str) -> bytes:
    return hashlib.sha256(_field(request.scope) + _field(request.operation) + _field(key)).digest()


def fingerprint_of(request: Request) -> bytes:
    is_absolute = request.target.lower().startswith(("http:", "https:"))
    url = URL(request.target if is_absolute else f"http://origin{request.target}")
    chosen_headers = (0).to_bytes(4)
    head = _field(request.method) + _field(url.pathname + url.search) + chosen_headers
    return hashlib.sha256(head + _field(request.body)).digest()
