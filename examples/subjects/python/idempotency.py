"""The idempotency layer: claim the key, then run, replay, wait or refuse."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from protocol import (
    NOTIFIER_DEADLINE_SECONDS,
    Claim,
    Notifier,
    Request,
    Response,
    Store,
    StreamedResponse,
    fingerprint_of,
    identity_of,
    parse_key,
)

FIRST_GAP_SECONDS = 0.05
MAX_GAP_SECONDS = 1.0
STORE_DEADLINE_SECONDS = 5.0
BACK_OFF_SECONDS = 0.5

T = TypeVar("T")
log = logging.getLogger(__name__)


async def call_store(call: Callable[[], Awaitable[T]]) -> T:
    """One store call. It is tried twice, since the first try may find a dead connection."""
    async with asyncio.timeout(STORE_DEADLINE_SECONDS):
        with suppress(Exception):
            return await call()
        return await call()


class Idempotency:
    def __init__(
        self, store: Store, notifier: Notifier | None, *, lease_ms: int, wait_ms: int, ttl_ms: int
    ) -> None:
        self._store, self._notifier = store, notifier
        self._lease_ms, self._wait_ms, self._ttl_ms = lease_ms, wait_ms, ttl_ms
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._background: set[asyncio.Task[None]] = set()
        if notifier:
            self._in_background(self._keep_listening(notifier))

    async def handle(
        self, request: Request, handler: Callable[[], Awaitable[Response | StreamedResponse]]
    ) -> Response | StreamedResponse:
        """The caller must read a streamed response to its end, even if its client has left."""
        if request.key_header is None:
            return await handler()
        key = parse_key(request.key_header)
        if key is None:
            return Response.problem(400, "Malformed Idempotency-Key")

        identity, token = identity_of(request, key), secrets.token_hex(16)
        claim = Claim(identity, fingerprint_of(request), token, self._lease_ms, self._ttl_ms)
        try:
            # Registered before the first claim, so that no wake falls between the two.
            with self._waiter(identity.hex()) as woken:
                if instead := await self._await_turn(claim, woken):
                    return instead
        except Exception:
            log.exception("could not claim")
            return Response.problem(503, "The store is unavailable")

        # A handler that throws leaves the key to its lease.
        response = await handler()
        if isinstance(response, StreamedResponse):
            return replace(response, chunks=self._storing(claim, response))
        await self._end(claim, response)
        return response

    async def _storing(self, claim: Claim, response: StreamedResponse) -> AsyncIterator[bytes]:
        """Passes each chunk on as it comes. The stream ends only once the response is stored."""
        seen = []
        async for chunk in response.chunks:
            seen.append(chunk)
            yield chunk
        await self._end(claim, Response(response.status, response.headers, b"".join(seen)))

    async def _await_turn(self, claim: Claim, woken: asyncio.Event) -> Response | None:
        """What to answer, unless it is this request's turn to run."""
        deadline = monotonic() + self._wait_ms / 1000
        next_poll, gap = 0.0, FIRST_GAP_SECONDS
        while True:
            tried = monotonic()
            woken.clear()
            record = await call_store(lambda: self._store.claim(claim))
            if record is None:
                return None
            if record.fingerprint != claim.fingerprint:
                return Response.problem(422, "The key was used for another request")
            if stored := record.response:
                return replace(stored, headers=[*stored.headers, ("idempotent-replayed", "true")])
            if tried >= deadline:
                return Response.problem(409, "The request is still running")
            # A try that a wake caused leaves the schedule as it is.
            if tried >= next_poll:
                next_poll, gap = tried + gap, min(gap * 2, MAX_GAP_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(next_poll, deadline) - monotonic()):
                    await woken.wait()

    async def _end(self, claim: Claim, response: Response) -> None:
        """Stores or frees, and announces without waiting. The caller gets its response regardless."""
        try:
            if response.status == 429:
                await call_store(lambda: self._store.release(claim))
            else:
                await call_store(lambda: self._store.complete(claim, response))
        except Exception:
            log.exception("could not end a run")
        if self._notifier:
            self._in_background(self._announce(self._notifier, claim.identity.hex()))

    @contextmanager
    def _waiter(self, identity: str) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        waiters = self._waiters.setdefault(identity, set())
        waiters.add(woken)
        try:
            yield woken
        finally:
            waiters.remove(woken)
            if not waiters:
                del self._waiters[identity]

    def _wake(self, identity: str) -> None:
        for woken in self._waiters.get(identity, ()):
            woken.set()

    def _wake_all(self) -> None:
        for identity in self._waiters:
            self._wake(identity)

    async def _announce(self, notifier: Notifier, identity: str) -> None:
        try:
            async with asyncio.timeout(NOTIFIER_DEADLINE_SECONDS):
                await notifier.announce(identity)
        except Exception:
            log.exception("could not announce")

    async def _keep_listening(self, notifier: Notifier) -> None:
        while True:
            try:
                # Whatever was announced while nobody listened is lost, hence waking everybody.
                await notifier.listen(self._wake, subscribed=self._wake_all)
            except Exception:
                log.exception("the listener failed")
            await asyncio.sleep(BACK_OFF_SECONDS)

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        # The event loop keeps only a weak reference to a task.
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
