"""Cyclic garbage goes though too little is allocated for Python to look for it."""

import asyncio
import gc
import time
import weakref

from moorage.runtime.garbage import GarbageCollector
from moorage.simulator.clock import VirtualLoop


class Cycle:
    def __init__(self):
        self.itself = self


def test_a_cycle_that_has_grown_old_is_collected(monkeypatch):
    # The rest between collections grows with their cost, and so with whatever earlier tests have left on the heap.
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)

    async def main():
        collecting = asyncio.create_task(GarbageCollector().run())
        await asyncio.sleep(1)
        cycle = Cycle()
        await asyncio.sleep(40)
        gone, cycle = weakref.ref(cycle), None
        assert gone()
        await asyncio.sleep(40)
        assert gone() is None
        collecting.cancel()

    gc.disable()
    try:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(main())
    finally:
        gc.enable()
