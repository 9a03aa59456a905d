"""A subject for idemlab: an idempotency layer around a handler that the harness plays.

To test your own library, change the lines marked YOUR LIBRARY.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from aiohttp import ClientResponse, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from idempotency import Idempotency
from protocol import Notifier, Request, Response, Store, StreamedResponse

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length"}
ENV = os.environ


def open_layer() -> Idempotency:
    """YOUR LIBRARY: set it up from the harness's variables."""
    store: Store
    notifier: Notifier | None = None
    # Each client is imported only if it is used, to start quickly.
    if ENV["IK_STORE"] == "postgres":
        from on_postgres import PostgresStore

        store = PostgresStore(ENV["DATABASE_URL"], ENV["IK_TABLE"])
    else:
        from on_valkey import ValkeyStore

        store = ValkeyStore(ENV["VALKEY_URL"], ENV["IK_PREFIX"])
    if ENV["IK_NOTIFIER"] == "postgres":
        from on_postgres import PostgresNotifier

        notifier = PostgresNotifier(ENV["DATABASE_URL"], ENV["IK_CHANNEL"])
    elif ENV["IK_NOTIFIER"] == "valkey":
        from on_valkey import ValkeyNotifier

        notifier = ValkeyNotifier(ENV["VALKEY_URL"], ENV["IK_CHANNEL"])
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    return Idempotency(store, notifier, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms)


async def handler(harness: ClientSession, request_id: str | None) -> Response | StreamedResponse:
    """The application: it asks the harness what to answer, with no timeout and no retry.

    An answer that comes in chunks is passed on as it streams.
    """
    if request_id is None:
        return Response(201, [("content-type", "application/json")], b"{}")
    reply = await harness.post(ENV["IK_HANDLER_URL"], headers={"x-request-id": request_id})
    if reply.status == 599:
        raise RuntimeError("the harness said to throw")
    headers = [(name.lower(), value) for name, value in reply.headers.items()]
    kept = [(name, value) for name, value in headers if name not in HOP_BY_HOP]
    if "transfer-encoding" in reply.headers:
        return StreamedResponse(reply.status, kept, chunks_of(reply))
    return Response(reply.status, kept, await reply.read())


async def chunks_of(reply: ClientResponse) -> AsyncIterator[bytes]:
    async with reply:
        async for chunk in reply.content.iter_any():
            yield chunk


async def stream(response: StreamedResponse, got: web.BaseRequest) -> web.StreamResponse:
    """Reads `response` to its end, even if the client leaves."""
    sent = web.StreamResponse(status=response.status, headers=response.headers)
    async for chunk in response.chunks:
        with suppress(ConnectionError):
            await sent.prepare(got)
            await sent.write(chunk)
    return sent


async def answer(
    layer: Idempotency, harness: ClientSession, got: web.BaseRequest
) -> web.StreamResponse:
    keys: list[str] = got.headers.getall("idempotency-key", [])
    request = Request(
        scope=got.headers.get("x-scope", "anonymous"),
        operation="conformance",
        key_header=", ".join(keys) if keys else None,
        method=got.method,
        target=got.raw_path,
        body=await got.content.read(),
    )
    # YOUR LIBRARY: put the request through it.
    response = await layer.handle(request, partial(handler, harness, got.headers.get("x-request-id")))
    if isinstance(response, StreamedResponse):
        return await stream(response, got)
    return web.Response(status=response.status, headers=response.headers, body=response.body)


async def main() -> None:
    harness = ClientSession(
        connector=TCPConnector(limit=0), timeout=ClientTimeout(), cookie_jar=DummyCookieJar()
    )
    runner = web.ServerRunner(web.Server(partial(answer, open_layer(), harness), access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print("listening", runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
