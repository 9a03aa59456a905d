"""A usual design on Valkey: the claim is `SET NX PX`, so its record ends with its lease."""

import asyncio
import json
import sys
import uuid
from dataclasses import replace
from enum import StrEnum

import idempotency
import server
from protocol import Claim, Record, Response
from redis.asyncio import Redis
from redis.exceptions import ReadOnlyError
from server import ENV


class Switch(StrEnum):
    NO_FINGERPRINT = "no-fingerprint"
    NO_EXPIRY = "no-expiry"
    WAITS_FOR_EVER = "waits-for-ever"
    ONLY_UUIDS = "only-uuids"


ON = {Switch(argument) for argument in sys.argv[1:]}
IF_HELD = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call(unpack(ARGV, 2)) end"


def name_of(claim: Claim) -> str:
    return f"{ENV['IK_PREFIX']}:{claim.identity.hex()}"


def value_of(claim: Claim, *response: object) -> str:
    return json.dumps([claim.fingerprint.hex(), claim.token, *response])


class SetIfAbsent:
    def __init__(self) -> None:
        self._redis = Redis.from_url(ENV["VALKEY_URL"])

    async def claim(self, claim: Claim) -> Record | None:
        name, value = name_of(claim), value_of(claim)
        if await self._write("SET", name, value, "NX", "PX", claim.lease_ms):
            return None
        found = await self._redis.get(name)
        # A claim that finds its own value is a retry whose first reply was lost.
        if found == value.encode():
            return None
        if found is None:
            return await self.claim(claim)
        fingerprint, _, *stored = json.loads(found)
        response = Response.stored(*stored[:2], bytes.fromhex(stored[2])) if stored else None
        record = Record(bytes.fromhex(fingerprint), response)
        return (
            replace(record, fingerprint=claim.fingerprint) if Switch.NO_FINGERPRINT in ON else record
        )

    async def complete(self, claim: Claim, response: Response) -> None:
        value = value_of(claim, response.status, json.dumps(response.headers), response.body.hex())
        expiry = () if Switch.NO_EXPIRY in ON else ("PX", claim.ttl_ms)
        await self._if_held(claim, "SET", name_of(claim), value, *expiry)

    async def release(self, claim: Claim) -> None:
        await self._if_held(claim, "DEL", name_of(claim))

    async def _if_held(self, claim: Claim, *command: object) -> None:
        await self._write("EVAL", IF_HELD, 1, name_of(claim), value_of(claim), *command)

    async def _write(self, *command: object) -> object:
        try:
            return await self._redis.execute_command(*command)
        except ReadOnlyError:
            # After a failover, only a new connection reaches the primary.
            await self._redis.connection_pool.disconnect(inuse_connections=False)
            raise


def parse_uuid(header: str) -> str | None:
    try:
        return header if uuid.UUID(header).version == 4 else None
    except ValueError:
        return None


def open_layer() -> idempotency.Idempotency:
    lease_ms, wait_ms, ttl_ms = (int(ENV[f"IK_{name}_MS"]) for name in ("LEASE", "WAIT", "TTL"))
    wait_ms = sys.maxsize if Switch.WAITS_FOR_EVER in ON else wait_ms
    return idempotency.Idempotency(
        SetIfAbsent(), None, lease_ms=lease_ms, wait_ms=wait_ms, ttl_ms=ttl_ms
    )


if Switch.ONLY_UUIDS in ON:
    idempotency.parse_key = parse_uuid
server.open_layer = open_layer
asyncio.run(server.main())
