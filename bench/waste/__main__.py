import argparse
import asyncio
import logging

from bench.waste import bills, marks, misses, real_caches

PARTS = {
    "healthy": misses.report_healthy,
    "planted": misses.report_planted,
    "auto": marks.report,
    "bills": bills.report,
    "llama": real_caches.report_llama,
    "recordings": real_caches.report_recordings,
}

parser = argparse.ArgumentParser(description="Replays real sessions against prompt caches.")
parser.add_argument("--only", choices=PARTS, action="append")
logging.basicConfig(level=logging.ERROR)
for part in parser.parse_args().only or PARTS:
    asyncio.run(PARTS[part]())
