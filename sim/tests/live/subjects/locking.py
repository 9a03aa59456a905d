"""A subject that holds a Postgres lock while its handler runs. It has no lease, poll or notifier."""

import asyncio
import json
import logging
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from enum import StrEnum

import asyncpg
import server
from on_postgres import Pool
from protocol import Request, Response, StreamedResponse, fingerprint_of, identity_of, parse_key
from server import ENV

Handler = Callable[[], Awaitable[Response | StreamedResponse]]


class Switch(StrEnum):
    ROW_LOCK = "row-lock"
    WAITS_FOR_EVER = "waits-for-ever"
    # The rest are bugs.
    READS_BEFORE_LOCKING = "reads-before-locking"
    SAVES_WITHOUT_THE_LOCK = "saves-without-the-lock"


ON = {Switch(argument) for argument in sys.argv[1:]}
TABLE, TTL_MS, WAIT_MS = ENV["IK_TABLE"], int(ENV["IK_TTL_MS"]), int(ENV["IK_WAIT_MS"])
STORE_DEADLINE_SECONDS = 5

CREATE = f"""SELECT pg_advisory_xact_lock(0); CREATE TABLE IF NOT EXISTS {TABLE} (
    identity bytea PRIMARY KEY, fingerprint bytea, status int, headers text, body bytea,
    expires_at timestamptz)"""
# `lock_timeout` starts again for each new holder, so the statement has a limit too.
LIMIT_THE_WAIT = f"""SET LOCAL lock_timeout = {max(WAIT_MS, 1)};
    SET LOCAL statement_timeout = {WAIT_MS + 500}"""
ADVISORY_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 0))"
ROW_LOCK = f"INSERT INTO {TABLE} VALUES ($1) ON CONFLICT (identity) DO UPDATE SET identity = $1"
READ = f"""SELECT fingerprint, status, headers, body FROM {TABLE}
    WHERE identity = $1 AND expires_at > clock_timestamp()"""
SAVE = f"""INSERT INTO {TABLE}
    VALUES ($1, $2, $3, $4, $5, clock_timestamp() + {TTL_MS} * interval '1 ms')
    ON CONFLICT (identity) DO UPDATE SET fingerprint = $2, status = $3, headers = $4, body = $5,
        expires_at = excluded.expires_at"""

pool = Pool(ENV["DATABASE_URL"], 64)


async def run(handler: Handler) -> Response:
    response = await handler()
    if isinstance(response, Response):
        return response
    return Response(response.status, response.headers, b"".join([it async for it in response.chunks]))


async def lock_and_read(connection: asyncpg.Connection, identity: bytes) -> asyncpg.Record | None:
    lock = ROW_LOCK if Switch.ROW_LOCK in ON else ADVISORY_LOCK
    await connection.execute("BEGIN" if Switch.WAITS_FOR_EVER in ON else f"BEGIN; {LIMIT_THE_WAIT}")
    if Switch.READS_BEFORE_LOCKING in ON:
        row = await connection.fetchrow(READ, identity)
        await connection.execute(lock, identity)
        return row
    await connection.execute(lock, identity)
    return await connection.fetchrow(READ, identity)


async def save(connection: asyncpg.Connection, *row: object) -> None:
    if Switch.SAVES_WITHOUT_THE_LOCK in ON and connection.is_closed():
        async with pool.connection() as another:
            await another.execute(SAVE, *row)
    else:
        await connection.execute(SAVE, *row)
        await connection.execute("COMMIT")


class Layer:
    async def handle(self, request: Request, handler: Handler) -> Response:
        if request.key_header is None:
            return await run(handler)
        key = parse_key(request.key_header)
        if key is None:
            return Response.problem(400, "Malformed Idempotency-Key")
        try:
            return await self._once(identity_of(request, key), fingerprint_of(request), handler)
        except (asyncpg.LockNotAvailableError, asyncpg.QueryCanceledError):
            return Response.problem(409, "The request is still running")
        except Exception:
            logging.exception("the store or the handler failed")
            return Response.problem(500, "The request failed")

    async def _once(self, identity: bytes, fingerprint: bytes, handler: Handler) -> Response:
        """On any exception the pool closes the connection, which frees the lock."""
        patience = None if Switch.WAITS_FOR_EVER in ON else WAIT_MS / 1000 + STORE_DEADLINE_SECONDS
        async with asyncio.timeout(patience) as timer, pool.connection() as connection:
            if row := await lock_and_read(connection, identity):
                await connection.execute("ROLLBACK")
                if row["fingerprint"] != fingerprint:
                    return Response.problem(422, "The key was used for another request")
                stored = Response.stored(*row[1:])
                return replace(stored, headers=[*stored.headers, ("idempotent-replayed", "true")])

            timer.reschedule(None)
            response = await run(handler)
            timer.reschedule(asyncio.get_running_loop().time() + STORE_DEADLINE_SECONDS)
            if response.status == 429:
                await connection.execute("ROLLBACK")
            else:
                stored = (response.status, json.dumps(response.headers), response.body)
                await save(connection, identity, fingerprint, *stored)
            return response


async def main() -> None:
    async with pool.connection() as connection:
        await connection.execute(CREATE)
    server.open_layer = Layer
    await server.main()


asyncio.run(main())
