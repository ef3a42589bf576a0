"""A Dask scheduler or worker that neither listens nor looks beyond loopback."""

import asyncio
import logging
import sys

import dask
import distributed.utils
from distributed import Scheduler, Worker

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def run(role, address=None):
    if role == "scheduler":
        node = await Scheduler(port=0, **LOOPBACK)
        print(node.address, flush=True)
    else:
        node = await Worker(address, nthreads=1, local_directory=".", **LOOPBACK)
    await node.finished()


if __name__ == "__main__":
    # Address discovery would open a socket toward a public address.
    distributed.utils._get_ip = lambda *_, **__: "127.0.0.1"
    dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    logging.disable(logging.WARNING)
    asyncio.run(run(*sys.argv[1:]))
