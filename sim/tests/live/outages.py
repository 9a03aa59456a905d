"""The Python example on Postgres, with bugs that need time, a shutdown, a failover or a stall."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from enum import StrEnum
from typing import Any, TypeVar

import asyncpg
import idempotency
import server
from idempotency import Idempotency
from on_postgres import IS_HELD, NOW, Pool, PostgresStore
from protocol import Claim, Record, Request, Response
from server import ENV

T = TypeVar("T")


class Switch(StrEnum):
    LEASE_WITHOUT_ZONE = "lease-without-zone"
    LEASE_IN_SERVER_ZONE = "lease-in-server-zone"
    LEASE_BY_OWN_CLOCK = "lease-by-own-clock"
    SHUTDOWN_FREES_KEYS = "shutdown-frees-keys"
    STAYS_ON_DEMOTED_NODE = "stays-on-demoted-node"
    TAKEOVER_READS_THEN_WRITES = "takeover-reads-then-writes"
    COMPLETE_READS_THEN_WRITES = "complete-reads-then-writes"
    WAITS_ON_A_MUTEX = "waits-on-a-mutex"
    RUNS_WHEN_RETRIES_END = "runs-when-retries-end"
    RENEWS_ONCE = "renews-once"
    ASKS_IF_STANDBY = "asks-if-standby"
    ASKS_IF_READ_ONLY = "asks-if-read-only"


ON = {Switch(argument) for argument in sys.argv[1:]}
MUTEXES: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


async def is_demoted(connection: asyncpg.Connection) -> bool:
    """The two ways in which pools check a connection before they lend it."""
    if Switch.ASKS_IF_STANDBY in ON:
        return bool(await connection.fetchval("SELECT pg_is_in_recovery()"))
    return (
        Switch.ASKS_IF_READ_ONLY in ON
        and await connection.fetchval("SHOW transaction_read_only") == "on"
    )


class ForgivingPool(Pool):
    """Keeps a connection after an error from the database, as most pools do."""

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        refusal = None
        if self._idle and await is_demoted(self._idle[-1]):
            while self._idle:
                self._idle.pop().terminate()
        async with super().connection() as connection:
            try:
                yield connection
            except asyncpg.ReadOnlySQLTransactionError as error:
                refusal = error
        if refusal:
            raise refusal


def now() -> str:
    """The time from which a lease counts, and by which it is judged, in SQL."""
    if Switch.LEASE_BY_OWN_CLOCK in ON:
        # A sleep on the monotonic clock must work under libfaketime too.
        time.sleep(0.001)
        return f"to_timestamp({time.time()})"
    if Switch.LEASE_IN_SERVER_ZONE in ON:
        return time.strftime("timestamp '%Y-%m-%d %H:%M:%S'")
    return NOW


class Store(PostgresStore):
    """Claims in up to three statements: an insert, a read, and a takeover."""

    def __init__(self, url: str, table: str) -> None:
        super().__init__(url, table)
        self.running: set[Claim] = set()
        if Switch.STAYS_ON_DEMOTED_NODE in ON:
            self._pool = ForgivingPool(url, 4)

    async def claim(self, claim: Claim) -> Record | None:
        start = f"({NOW} AT TIME ZONE 'UTC')" if Switch.LEASE_WITHOUT_ZONE in ON else now()
        lease_end, end = f"{start} + $4 * interval '1 ms'", f"{NOW} + $5 * interval '1 ms'"
        is_free = f"""(expires_at <= {NOW} OR token IS NOT NULL AND fingerprint = $2
            AND (token = $3 OR lease_expires_at <= {now()}))"""
        insert = f"""INSERT INTO {self._table}
                (identity, fingerprint, token, lease_expires_at, expires_at)
            VALUES ($1, $2, $3, {lease_end}, {end}) ON CONFLICT DO NOTHING RETURNING true"""
        read = f"""SELECT {is_free}, fingerprint, status, headers, body
            FROM {self._table} WHERE identity = $1"""
        may_take = "true" if Switch.TAKEOVER_READS_THEN_WRITES in ON else is_free
        take = f"""UPDATE {self._table} SET fingerprint = $2, token = $3,
            lease_expires_at = {lease_end}, expires_at = {end},
            status = NULL, headers = NULL, body = NULL
            WHERE identity = $1 AND {may_take} RETURNING true"""
        values = (claim.identity, claim.fingerprint, claim.token, claim.lease_ms, claim.ttl_ms)
        async with self._pool.connection() as connection:
            while not await connection.fetchval(insert, *values):
                row = await connection.fetchrow(read, *values[:3])
                if row and not row[0]:
                    return Record(row[1], row[2] and Response.stored(*row[2:]))
                if row and await connection.fetchval(take, *values):
                    break
        self.running.add(claim)
        if Switch.RENEWS_ONCE in ON:
            self._renewal = asyncio.create_task(self._renew_at_half_time(claim))
        return None

    async def complete(self, claim: Claim, response: Response) -> None:
        self.running.discard(claim)
        if Switch.COMPLETE_READS_THEN_WRITES not in ON:
            return await super().complete(claim, response)
        read = f"SELECT true FROM {self._table} WHERE {IS_HELD}"
        write = f"""UPDATE {self._table} SET token = NULL, lease_expires_at = NULL,
            status = $2, headers = $3, body = $4 WHERE identity = $1"""
        stored = (response.status, json.dumps(response.headers), response.body)
        async with self._pool.connection() as connection:
            if await connection.fetchval(read, claim.identity, claim.token):
                await connection.execute(write, claim.identity, *stored)

    async def _renew_at_half_time(self, claim: Claim) -> None:
        renew = f"""UPDATE {self._table} SET lease_expires_at = {NOW} + $3 * interval '1 ms'
            WHERE {IS_HELD}"""
        await asyncio.sleep(claim.lease_ms / 2000)
        if claim not in self.running:
            return
        async with self._pool.connection() as connection:
            await connection.execute(renew, claim.identity, claim.token, claim.lease_ms)

    async def shut_down(self) -> None:
        for claim in list(self.running):
            await self.release(claim)
        os._exit(0)


class Layer(Idempotency):
    async def handle(self, request: Request, *rest: Any) -> Response:
        if Switch.WAITS_ON_A_MUTEX not in ON or request.key_header is None:
            return await super().handle(request, *rest)
        async with MUTEXES[request.key_header]:
            return await super().handle(request, *rest)


async def retry_and_carry_on(call: Callable[[], Awaitable[T]]) -> T | None:
    """Outlasts a short outage. After a long one it gives what a claim that won gives."""
    for _ in range(16):
        with suppress(Exception):
            return await call()
        await asyncio.sleep(0.5)
    return None


async def main() -> None:
    store = Store(ENV["DATABASE_URL"], ENV["IK_TABLE"])
    if Switch.SHUTDOWN_FREES_KEYS in ON:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: loop.create_task(store.shut_down()))
    if Switch.RUNS_WHEN_RETRIES_END in ON:
        idempotency.call_store = retry_and_carry_on
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    layer = Layer(store, None, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms)
    server.open_layer = lambda: layer
    await server.main()


asyncio.run(main())
