"""What one finished Job costs while 50,000 others wait in 1,000 queues, against the same with a tenth as many."""

import asyncio
from time import process_time

from tests.pipeline.world import World
from tests.simulator.support import flavor, job, node, queues

QUEUES = 1000


def measure(count, waiting_in_each):
    """CPU seconds and items of work, for an hour in which nothing changes and then for one Job's end."""
    objects = [node("n", cpu=16, copies=100), flavor("f"), job("brief", "q0", runtime="2h")]
    for index in range(count):
        objects += queues(f"q{index}", {"f": {"cpu": 1}}, cohortName=f"c{index % 20}")
        objects.append(job(f"j{index}", f"q{index}", copies=waiting_in_each + (index > 0)))
    world, costs = World(*objects), []

    async def script(world):
        world.start()
        await asyncio.sleep(1800)
        assert len(world.state.pending) == count * waiting_in_each
        for _ in range(2):
            world.sent.clear()
            started = process_time()
            await asyncio.sleep(3600)
            costs.append((process_time() - started, sum(len(batch.items) for _, batch in world.sent)))
        assert len(world.state.pending) == count * waiting_in_each - 1

    world.run(script)
    return costs


def main(options):
    count = options.sized(QUEUES)
    print(f"{count:,} queues.\n")
    print("| Waiting Jobs | Idle hour: CPU, work sent | One Job ends: CPU, work sent |\n| --- | --- | --- |")
    for each in (5, 50):
        cells = " | ".join(f"{cpu * 1000:.1f} ms, {work}" for cpu, work in measure(count, each))
        print(f"| {each * count:,} | {cells} |")
