"""The Python example on Postgres, with the ways of handling bodies that its arguments name."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from enum import StrEnum

import idempotency
import server
from idempotency import Idempotency
from on_postgres import Pool, PostgresStore
from protocol import Claim, Request, Response, StreamedResponse
from server import ENV

LIMIT = 512 * 1024
POOL_SIZE = 10


class Switch(StrEnum):
    PINS_CONNECTION = "pins-connection"
    STREAM_FREES_KEY = "stream-frees-key"
    LARGE_FREES_KEY = "large-frees-key"
    LARGE_LEFT_TO_LEASE = "large-left-to-lease"
    JSONB = "jsonb"
    METHOD_IGNORED = "method-ignored"


ON = {Switch(argument) for argument in sys.argv[1:]}


class Store(PostgresStore):
    def __init__(self, url: str, table: str) -> None:
        super().__init__(url, table)
        self.pool = self._pool = Pool(url, POOL_SIZE)

    async def complete(self, claim: Claim, response: Response) -> None:
        if len(response.body) > LIMIT:
            return await self._complete_large(claim)
        if Switch.JSONB in ON:
            async with self.pool.connection() as connection:
                text = await connection.fetchval("SELECT $1::jsonb::text", response.body.decode())
        else:
            text = json.dumps(json.loads(response.body))
        await super().complete(claim, replace(response, body=text.encode()))

    async def _complete_large(self, claim: Claim) -> None:
        if Switch.LARGE_FREES_KEY in ON:
            await self.release(claim)
        elif Switch.LARGE_LEFT_TO_LEASE not in ON:
            await super().complete(claim, Response.problem(410, "The response was too large to keep"))


class Layer(Idempotency):
    _store: Store

    async def handle(
        self, request: Request, handler: Callable[[], Awaitable[Response | StreamedResponse]]
    ) -> Response | StreamedResponse:
        async def pinning() -> Response | StreamedResponse:
            # The connection goes back only when the whole request has ended.
            await request_scope.enter_async_context(self._store.pool.connection())
            return await handler()

        if len(request.body) > LIMIT:
            return Response.problem(413, "The request is too large")
        if Switch.METHOD_IGNORED in ON:
            request = replace(request, method="POST")
        pins = Switch.PINS_CONNECTION in ON and request.key_header is not None
        async with AsyncExitStack() as request_scope:
            return await super().handle(request, pinning if pins else handler)

    async def _storing(self, claim: Claim, response: StreamedResponse) -> AsyncIterator[bytes]:
        frees = Switch.STREAM_FREES_KEY in ON
        async for chunk in response.chunks if frees else super()._storing(claim, response):
            yield chunk
        if frees:
            await self._store.release(claim)


async def main() -> None:
    if Switch.PINS_CONNECTION in ON:
        idempotency.STORE_DEADLINE_SECONDS = 0.4
    store = Store(ENV["DATABASE_URL"], ENV["IK_TABLE"])
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    layer = Layer(store, None, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms)
    server.open_layer = lambda: layer
    await server.main()


asyncio.run(main())
