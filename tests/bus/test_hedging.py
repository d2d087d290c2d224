"""Who is asked, and when, on the virtual clock."""

import asyncio

import pytest

from moorage.bus.kafka.hedging import HEDGE_AFTER, first_answer
from moorage.simulator.clock import VirtualLoop


def asked(*targets):
    """The answer, and how many hedges had passed when each target was asked."""
    times = []

    async def ask(target):
        times.append((target, round(asyncio.get_running_loop().time() / HEDGE_AFTER)))
        await asyncio.sleep({"frozen": 100, "slow": 10}.get(target, 0))
        if target in ("frozen", "refusing"):
            raise OSError(target)
        return target

    async def main():
        answer = await first_answer(ask, targets)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return answer, times

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main())


def test_one_that_answers_is_the_only_one_asked():
    assert asked("a", "b") == ("a", [("a", 0)])


def test_a_failure_is_passed_over_at_once_and_silence_after_a_moment():
    assert asked("refusing", "frozen", "refusing", "a") == ("a", [("refusing", 0), ("frozen", 0), ("a", 1)])


def test_a_slow_answer_still_counts():
    assert asked("slow", "refusing", "frozen")[0] == "slow"


def test_when_all_fail_the_last_error_is_raised():
    with pytest.raises(OSError, match="frozen"):
        asked("frozen", "refusing")
