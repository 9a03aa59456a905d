"""The Python example on Postgres, with the design choices and bugs that its arguments name."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import TypeVar

import asyncpg
import idempotency
import server
from idempotency import Idempotency
from on_postgres import IS_HELD, NOW, Pool, PostgresNotifier, PostgresStore
from protocol import Claim, Record, Response
from server import ENV

T = TypeVar("T")


class Switch(StrEnum):
    NOTIFIES_IN_WRITE = "notifies-in-write"
    COMMENTS = "comments"
    ANNOUNCEMENT_FAILS_REQUEST = "announcement-fails-request"
    ONLY_READS_FIRST = "only-reads-first"
    NEEDS_STORE_TO_START = "needs-store-to-start"
    STALE_POOL = "stale-pool"
    DEAF_POLLER = "deaf-poller"


ON = {Switch(argument) for argument in sys.argv[1:]}


class StalePool(Pool):
    """Does not read from an idle connection, so it learns of a closed one only by using it."""

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        async with super().connection() as connection:
            connection._transport.resume_reading()
            yield connection
            connection._transport.pause_reading()


class Store(PostgresStore):
    async def claim(self, claim: Claim) -> Record | None:
        if Switch.ONLY_READS_FIRST in ON:
            return await self._read(claim)
        if Switch.DEAF_POLLER in ON and await self._insert(claim):
            return None
        return await super().claim(claim)

    async def complete(self, claim: Claim, response: Response) -> None:
        if Switch.ONLY_READS_FIRST in ON:
            await self._insert(claim)
        if Switch.NOTIFIES_IN_WRITE not in ON:
            return await super().complete(claim, response)
        update = f"""WITH done AS (
                UPDATE {self._table} SET token = NULL, lease_expires_at = NULL,
                status = $3, headers = $4, body = $5 WHERE {IS_HELD} RETURNING identity
            ) SELECT pg_notify($6, encode(identity, 'hex')) FROM done"""
        stored = (response.status, json.dumps(response.headers), response.body)
        async with self._pool.connection() as connection:
            await connection.execute(update, claim.identity, claim.token, *stored, ENV["IK_CHANNEL"])

    async def _read(self, claim: Claim) -> Record | None:
        select = f"""SELECT fingerprint, status, headers, body FROM {self._table}
            WHERE identity = $1 AND status IS NOT NULL"""
        async with self._pool.connection() as connection:
            row = await connection.fetchrow(select, claim.identity)
        return Record(row[0], Response.stored(*row[1:])) if row else None

    async def _insert(self, claim: Claim) -> bool:
        insert = f"""INSERT INTO {self._table}
                (identity, fingerprint, token, lease_expires_at, expires_at)
            VALUES ($1, $2, $3, {NOW} + $4 * interval '1 ms', {NOW} + $5 * interval '1 ms')
            ON CONFLICT DO NOTHING RETURNING true"""
        values = (claim.identity, claim.fingerprint, claim.token, claim.lease_ms, claim.ttl_ms)
        async with self._pool.connection() as connection:
            return bool(await connection.fetchval(insert, *values))


class Notifier(PostgresNotifier):
    async def announce(self, identity: str) -> None:
        if Switch.COMMENTS in ON:
            notify = "-- name: Announce :exec\n/* after UPDATE keys; */ SELECT pg_notify($1, $2)"
            async with self._publisher.connection() as connection:
                await connection.execute(notify, self._channel, identity)
        elif Switch.NOTIFIES_IN_WRITE not in ON:
            await super().announce(identity)


class Layer(Idempotency):
    async def _end(self, claim: Claim, response: Response) -> None:
        if Switch.ANNOUNCEMENT_FAILS_REQUEST in ON and self._notifier:
            await self._store.complete(claim, response)
            await self._notifier.announce(claim.identity.hex())
        else:
            await super()._end(claim, response)

    def _wake(self, identity: str) -> None:
        if Switch.DEAF_POLLER not in ON:
            super()._wake(identity)


async def call_once(call: Callable[[], Awaitable[T]]) -> T:
    async with asyncio.timeout(idempotency.STORE_DEADLINE_SECONDS):
        return await call()


async def main() -> None:
    url = ENV["DATABASE_URL"]
    store = Store(url, ENV["IK_TABLE"])
    if Switch.NEEDS_STORE_TO_START in ON:
        await (await asyncpg.connect(url)).close()
    if Switch.STALE_POOL in ON:
        store._pool = StalePool(url, 4)
        idempotency.call_store = call_once
    if Switch.DEAF_POLLER in ON:
        idempotency.FIRST_GAP_SECONDS = idempotency.MAX_GAP_SECONDS = 0.2
    notifier = Notifier(url, ENV["IK_CHANNEL"]) if ENV["IK_NOTIFIER"] == "postgres" else None
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    layer = Layer(store, notifier, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms)
    server.open_layer = lambda: layer
    await server.main()


asyncio.run(main())
