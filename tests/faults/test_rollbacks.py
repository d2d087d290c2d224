"""A rolled-back log can grow past a reader's place again, so that its offsets never seem to go back."""

import asyncio
from contextlib import aclosing, nullcontext

import pytest

from moorage.bus.port import Entry, LogReset, Page
from moorage.events.facts import Namespace
from moorage.events.records import Epoch, put
from moorage.runtime.log import Log
from moorage.watcher.core import Watcher
from tests.pipeline.world import scenario
from tests.simulator.support import node, pod

FACT = put(Namespace(id="a"))


@pytest.mark.parametrize(
    ("entry", "skipped"),
    [
        (Entry(9, "watcher", "w", FACT, sequence=6), False),
        (Entry(9, "watcher", "w", FACT, sequence=7), True),
        (Entry(9, "binder", "b", put(Epoch(id="binder", token="b")), sequence=0), False),
        (Entry(9, "binder", "b", put(Epoch(id="binder", token="b")), sequence=1), True),
    ],
    ids=["the next record", "one further on", "a new epoch", "the repeat of an unseen epoch"],
)
async def test_a_gap_in_sequence_numbers_is_compaction_in_a_replay_and_a_rollback_after_it(entry, skipped):
    class Bus:
        async def read_state(self):
            epoch = Entry(0, "watcher", "w", put(Epoch(id="watcher", token="w")), sequence=0)
            yield Page([epoch, Entry(6, "watcher", "w", FACT, sequence=5)], 7, caught_up=True)
            yield Page([entry], 9, caught_up=True)

    with pytest.raises(LogReset, match="offset 9") if skipped else nullcontext():
        await Log().follow(Bus())


def test_a_binder_whose_epoch_the_watcher_skipped_does_not_wait_for_ever():
    @scenario(node("n"), pod("p"))
    async def _(world):
        read_state = world.bus.read_state

        async def skipping_a_page():
            world.bus.read_state = read_state
            async with aclosing(read_state()) as pages:
                async for page in pages:
                    if page.reached != end + 1:
                        yield page

        world.bus.read_state, end = skipping_a_page, float("inf")
        world.start(Watcher)
        await world.settle()
        end = world.processes[0][1].state.offset
        world.start(*world.services[1:])
        await asyncio.sleep(5)
        assert "binder" in world.state.epochs
        assert not world.state.synced_epoch
        await world.settle()
        assert world.nodes_by_pod() == {"p": "n"}
