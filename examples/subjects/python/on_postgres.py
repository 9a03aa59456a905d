"""The store and the notifier on Postgres, in the protocol's layout."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

import asyncpg
from protocol import HEARTBEAT_SECONDS, NOTIFIER_DEADLINE_SECONDS, Claim, Record, Response

NOW = "clock_timestamp()"
# A claim that finds its own token is a retry whose first reply was lost.
IS_FREE = f"""old.expires_at <= {NOW} OR (old.token IS NOT NULL AND old.fingerprint = $2
    AND (old.token = $3 OR old.lease_expires_at <= {NOW}))"""
IS_HELD = f"identity = $1 AND token = $2 AND expires_at > {NOW}"


class Pool:
    """Drops a connection that failed or was given up on. asyncpg's own pool would wait for it."""

    def __init__(self, url: str, size: int) -> None:
        self._url = url
        self._places = asyncio.Semaphore(size)
        self._idle: list[asyncpg.Connection] = []

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        async with self._places:
            self._idle = [idle for idle in self._idle if not idle.is_closed()]
            connection = self._idle.pop() if self._idle else await asyncpg.connect(self._url)
            try:
                yield connection
            except BaseException:
                connection.terminate()
                raise
            self._idle.append(connection)


class PostgresStore:
    def __init__(self, url: str, table: str) -> None:
        self._pool = Pool(url, 4)
        self._table = '"' + table.replace('"', '""') + '"'

    async def claim(self, claim: Claim) -> Record | None:
        read = f"""SELECT fingerprint, status, headers, body FROM {self._table} AS old
            WHERE identity = $1 AND NOT ({IS_FREE})"""
        take = f"""INSERT INTO {self._table} AS old
                (identity, fingerprint, token, lease_expires_at, expires_at)
            VALUES ($1, $2, $3, {NOW} + $4 * interval '1 ms', {NOW} + $5 * interval '1 ms')
            ON CONFLICT (identity) DO UPDATE SET fingerprint = $2, token = $3,
                lease_expires_at = excluded.lease_expires_at, expires_at = excluded.expires_at,
                status = NULL, headers = NULL, body = NULL
            WHERE {IS_FREE} RETURNING true"""
        claimant = (claim.identity, claim.fingerprint, claim.token)
        async with self._pool.connection() as connection:
            # A write that loses means that somebody else's won, so read again.
            for _ in range(10):
                if row := await connection.fetchrow(read, *claimant):
                    fingerprint, status, headers, body = row
                    return Record(fingerprint, status and Response.stored(status, headers, body))
                if await connection.fetchval(take, *claimant, claim.lease_ms, claim.ttl_ms):
                    return None
        raise RuntimeError("the record keeps changing")

    async def complete(self, claim: Claim, response: Response) -> None:
        update = f"""UPDATE {self._table} SET token = NULL, lease_expires_at = NULL,
            status = $3, headers = $4, body = $5 WHERE {IS_HELD}"""
        stored = (response.status, json.dumps(response.headers), response.body)
        async with self._pool.connection() as connection:
            await connection.execute(update, claim.identity, claim.token, *stored)

    async def release(self, claim: Claim) -> None:
        delete = f"DELETE FROM {self._table} WHERE {IS_HELD}"
        async with self._pool.connection() as connection:
            await connection.execute(delete, claim.identity, claim.token)


class PostgresNotifier:
    def __init__(self, url: str, channel: str) -> None:
        self._url, self._channel = url, channel
        self._publisher = Pool(url, 1)

    async def announce(self, identity: str) -> None:
        async with self._publisher.connection() as connection:
            await connection.execute("SELECT pg_notify($1, $2)", self._channel, identity)

    async def listen(self, wake: Callable[[str], None], subscribed: Callable[[], None]) -> NoReturn:
        def heard(_connection: object, _process: int, _channel: str, payload: object) -> None:
            wake(str(payload))

        connection = await asyncpg.connect(self._url, timeout=NOTIFIER_DEADLINE_SECONDS)
        try:
            async with asyncio.timeout(NOTIFIER_DEADLINE_SECONDS):
                await connection.add_listener(self._channel, heard)
            subscribed()
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                await connection.execute("SELECT 1", timeout=NOTIFIER_DEADLINE_SECONDS)
        finally:
            connection.terminate()
