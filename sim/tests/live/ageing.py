"""The Python example on Postgres, with bugs that show only in a server that lives for long."""

import argparse
import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import asyncpg
import server
from idempotency import Idempotency
from server import ENV

parser = argparse.ArgumentParser()
parser.add_argument("--sweeps-every", type=float, default=60, metavar="SECONDS")
parser.add_argument("--sweeps-running-records", action="store_true")
parser.add_argument("--leaks", type=int, default=0, metavar="BYTES_A_KEY")
ON = parser.parse_args()


class Layer(Idempotency):
    """Keeps something for each key that it has had a waiter for."""

    kept: dict[str, bytes]

    @contextmanager
    def _waiter(self, identity: str) -> Iterator[asyncio.Event]:
        with super()._waiter(identity) as woken:
            yield woken
        if ON.leaks:
            self.kept[identity] = os.urandom(ON.leaks)


async def sweep() -> None:
    """Deletes expired records. The bug takes those with no response for abandoned ones."""
    is_abandoned = "status IS NULL" if ON.sweeps_running_records else "false"
    delete = f"DELETE FROM {ENV['IK_TABLE']} WHERE expires_at <= now() OR {is_abandoned}"
    while True:
        await asyncio.sleep(ON.sweeps_every)
        with suppress(Exception):
            connection = await asyncpg.connect(ENV["DATABASE_URL"])
            try:
                await connection.execute(delete)
            finally:
                connection.terminate()


async def main() -> None:
    Layer.kept = {}
    server.Idempotency = Layer
    await asyncio.gather(sweep(), server.main())


asyncio.run(main())
