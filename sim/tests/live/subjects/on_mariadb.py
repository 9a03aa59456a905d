"""The Python example with its records in MariaDB, which the harness knows nothing of."""

import asyncio
import json
import ssl
import sys
from enum import StrEnum

import aiomysql
import server
from idempotency import Idempotency
from protocol import Claim, Record, Response
from pymysql.constants import CLIENT
from server import ENV


class Switch(StrEnum):
    TLS = "tls"
    # The rest are bugs.
    COUNTS_FOUND_ROWS = "counts-found-rows"
    UNFENCED = "unfenced"
    FAILS_OPEN = "fails-open"


ON = {Switch(argument) for argument in sys.argv[1:]}
TABLE = ENV["IK_TABLE"]
HOST, PORT = ENV.get("IK_STORE_ADDRESS", ENV["MARIADB_ADDRESS"]).rsplit(":", 1)

NOW = "UTC_TIMESTAMP(6)"
CREATE = f"""CREATE TABLE IF NOT EXISTS {TABLE} (
    identity BINARY(32) PRIMARY KEY, fingerprint BINARY(32), token CHAR(32), status INT,
    headers BLOB, body LONGBLOB, lease_ends DATETIME(6), key_ends DATETIME(6))"""
# A claim that finds its own token is a retry whose first reply was lost.
CLEAR = f"""DELETE FROM {TABLE} WHERE identity = %(identity)s AND (key_ends <= {NOW}
    OR status IS NULL AND fingerprint = %(fingerprint)s
        AND (token = %(token)s OR lease_ends <= {NOW}))"""
INSERT = f"""INSERT INTO {TABLE} (identity, fingerprint, token, lease_ends, key_ends)
    VALUES (%(identity)s, %(fingerprint)s, %(token)s,
        {NOW} + INTERVAL %(lease_ms)s * 1000 MICROSECOND,
        {NOW} + INTERVAL %(ttl_ms)s * 1000 MICROSECOND)
    ON DUPLICATE KEY UPDATE identity = identity"""
READ = f"SELECT fingerprint, status, headers, body FROM {TABLE} WHERE identity = %(identity)s"
IS_HELD = "identity = %(identity)s" + ("" if Switch.UNFENCED in ON else " AND token = %(token)s")
COMPLETE = f"""UPDATE {TABLE} SET status = %(status)s, headers = %(headers)s, body = %(body)s
    WHERE {IS_HELD}"""
RELEASE = f"DELETE FROM {TABLE} WHERE {IS_HELD}"


class MariaDbStore:
    def __init__(self, pool: aiomysql.Pool) -> None:
        self._pool = pool

    async def execute(self, sql: str, **values: object) -> tuple[int, tuple | None]:
        """The number of rows that it changed, and the first that it read."""
        async with self._pool.acquire() as connection:
            try:
                cursor = await connection.cursor()
                return await cursor.execute(sql, values), await cursor.fetchone()
            except BaseException:
                connection.close()
                raise

    async def claim(self, claim: Claim) -> Record | None:
        try:
            while True:
                await self.execute(CLEAR, **vars(claim))
                inserted, _ = await self.execute(INSERT, **vars(claim))
                if inserted:
                    return None
                _, row = await self.execute(READ, **vars(claim))
                if row:
                    return Record(row[0], row[1] and Response.stored(*row[1:]))
        except aiomysql.OperationalError:
            if Switch.FAILS_OPEN in ON:
                return None
            raise

    async def complete(self, claim: Claim, response: Response) -> None:
        stored = {**vars(response), "headers": json.dumps(response.headers)}
        await self.execute(COMPLETE, **vars(claim), **stored)

    async def release(self, claim: Claim) -> None:
        await self.execute(RELEASE, **vars(claim))


async def main() -> None:
    pool = await aiomysql.create_pool(
        host=HOST,
        port=int(PORT),
        user="tls" if Switch.TLS in ON else "plain",
        db="test",
        autocommit=True,
        init_command="SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        ssl=ssl.create_default_context(cafile=ENV["MARIADB_CA"]) if Switch.TLS in ON else None,
        # With this flag, an insert that meets a duplicate counts one row too.
        client_flag=CLIENT.FOUND_ROWS if Switch.COUNTS_FOUND_ROWS in ON else 0,
    )
    store = MariaDbStore(pool)
    await store.execute(CREATE)
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    layer = Idempotency(store, None, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms)
    server.open_layer = lambda: layer
    await server.main()


asyncio.run(main())
