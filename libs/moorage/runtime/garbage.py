"""Collects cyclic garbage by the clock.

A service raises Python's thresholds, since most of what it makes lives long. Under a light load the older generations
would then go uncollected for hours, and keep every cohort tree and playout that has been replaced since.
"""

import asyncio
import gc
import time

# In seconds.
_LEAST_REST = 30.0
# Collecting takes at most this share of the time, so with a large State it is rare.
_SHARE = 0.0005


class GarbageCollector:
    def status(self) -> dict[str, str]:
        return {}

    async def run(self) -> None:
        cost = 0.0
        while True:
            await asyncio.sleep(max(_LEAST_REST, cost / _SHARE))
            started = time.thread_time()
            gc.collect()
            cost = time.thread_time() - started
