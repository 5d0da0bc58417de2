"""How long the proxy takes to start, and how much memory it has then."""

import asyncio
import statistics

_STARTS = 11


async def start(rig):
    print(f"\nFrom the command to /readyz, and the memory a second later; the median of {_STARTS} starts")
    runs = {name: [] for name in rig.commits}
    for _ in range(_STARTS):
        for name, commit in rig.commits.items():
            with rig.tokenweir("sqlite", commit=commit) as proxy:
                await asyncio.sleep(1)
                runs[name].append((proxy.ready_seconds, proxy.memory_mb()))
    for name, measured in runs.items():
        seconds, memory_mb = map(statistics.median, zip(*measured, strict=True))
        print(f"  {name:<12}{seconds:6.2f} s{memory_mb:6.0f} MB")
