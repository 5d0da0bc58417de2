import argparse
import os
import resource
import tempfile
from pathlib import Path

import aiohttp
import uvloop

from bench.overhead import cpu, footprint, isolation
from bench.overhead.rig import Rig, Upstream
from tests.support import redis_servers

PARTS = {
    part.__name__: part
    for part in (
        cpu.requests,
        cpu.growth,
        isolation.neighbours,
        isolation.streams,
        isolation.scrapes,
        footprint.start,
    )
}


async def run(parts, litellm_folder, baseline):
    upstream = await Upstream().start()
    with tempfile.TemporaryDirectory() as folder, redis_servers.standalone(Path(folder)) as redis:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            for part in parts:
                await PARTS[part](Rig(Path(folder), upstream, redis.url, client, litellm_folder, baseline))
    await upstream.stop()


def main():
    parser = argparse.ArgumentParser(
        "python -m bench.overhead", description="What the proxy costs. Takes half an hour."
    )
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument(
        "--litellm", type=Path, metavar="VENV", help="an environment with litellm[proxy] in it"
    )
    parser.add_argument("--baseline", metavar="COMMIT", help="also run the proxy of this commit")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(run(arguments.only or PARTS, arguments.litellm, arguments.baseline))


if __name__ == "__main__":
    main()
