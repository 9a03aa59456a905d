"""The store and the notifier on Valkey or Redis, in the protocol's layout."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NoReturn

from protocol import HEARTBEAT_SECONDS, NOTIFIER_DEADLINE_SECONDS, Claim, Record, Response
from redis.asyncio import Redis
from redis.commands.core import AsyncScript
from redis.exceptions import ReadOnlyError

CLAIM = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local fingerprint, status, headers, body, token, lease = unpack(
  redis.call('HMGET', KEYS[1], 'fingerprint', 'status', 'headers', 'body', 'token', 'lease'))
if status then return {fingerprint, status, headers, body} end
if token and (fingerprint ~= ARGV[1] or (token ~= ARGV[2] and tonumber(lease) > now)) then
  return {fingerprint}
end
lease = string.format('%.0f', now + ARGV[3])
redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1], 'token', ARGV[2], 'lease', lease)
redis.call('PEXPIRE', KEYS[1], ARGV[4])
"""
IF_HELD = "if redis.call('HGET', KEYS[1], 'token') == ARGV[1] then {} end"
COMPLETE = IF_HELD.format("""
redis.call('HSET', KEYS[1], 'status', ARGV[2], 'headers', ARGV[3], 'body', ARGV[4])
redis.call('HDEL', KEYS[1], 'token', 'lease')
""")
RELEASE = IF_HELD.format("redis.call('DEL', KEYS[1])")


class ValkeyStore:
    def __init__(self, url: str, prefix: str) -> None:
        self._prefix = prefix
        self._client = Redis.from_url(url)
        scripts = map(self._client.register_script, (CLAIM, COMPLETE, RELEASE))
        self._claim, self._complete, self._release = scripts

    async def _run(self, script: AsyncScript, claim: Claim, *values: str | int | bytes) -> Any:
        try:
            return await script([f"{self._prefix}:{claim.identity.hex()}"], values)
        except ReadOnlyError:
            # After a failover, only a new connection reaches the primary.
            await self._client.connection_pool.disconnect(inuse_connections=False)
            raise

    async def claim(self, claim: Claim) -> Record | None:
        values = (claim.fingerprint.hex(), claim.token, claim.lease_ms, claim.ttl_ms)
        match await self._run(self._claim, claim, *values):
            case [held, status, headers, body]:
                response = Response.stored(int(status), headers, body)
                return Record(bytes.fromhex(held.decode()), response)
            case [held]:
                return Record(bytes.fromhex(held.decode()), None)
        return None

    async def complete(self, claim: Claim, response: Response) -> None:
        values = (claim.token, response.status, json.dumps(response.headers), response.body)
        await self._run(self._complete, claim, *values)

    async def release(self, claim: Claim) -> None:
        await self._run(self._release, claim, claim.token)


class ValkeyNotifier:
    def __init__(self, url: str, channel: str) -> None:
        self._client, self._channel = Redis.from_url(url), channel

    async def announce(self, identity: str) -> None:
        await self._client.publish(self._channel, identity)

    async def listen(self, wake: Callable[[str], None], subscribed: Callable[[], None]) -> NoReturn:
        # Anything that arrives shows that the connection lives, the answer to a ping included.
        patience = HEARTBEAT_SECONDS + NOTIFIER_DEADLINE_SECONDS
        async with self._client.pubsub() as pubsub, asyncio.timeout(patience) as silence:
            await pubsub.subscribe(self._channel)
            while True:
                message = await pubsub.get_message(timeout=HEARTBEAT_SECONDS)
                if message is None:
                    await pubsub.ping()
                    continue
                silence.reschedule(asyncio.get_running_loop().time() + patience)
                if message["type"] == "subscribe":
                    subscribed()
                elif message["type"] == "message":
                    wake(message["data"].decode(errors="replace"))
