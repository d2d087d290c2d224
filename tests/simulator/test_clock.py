import asyncio

import pytest

from moorage.simulator.clock import VirtualLoop

YEAR = 365 * 86400


def run(delays, until=None):
    """Returns when each timer fired, whether the loop came to rest, and the time at the end."""

    async def main():
        loop, fired = asyncio.get_running_loop(), []
        for delay in delays:
            loop.call_later(delay, lambda: fired.append(loop.time()))
        return fired, await loop.rest(until), loop.time()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main())


def test_time_jumps_from_timer_to_timer_and_rests_after_the_last():
    assert run([3600, 5, 30 * YEAR]) == ([5, 3600, 30 * YEAR], True, 30 * YEAR)


def test_what_is_due_exactly_at_the_limit_happens_and_nothing_later():
    assert run([60, 60.5], until=60) == ([60], False, 60)


def test_a_run_that_is_cut_short_ends_at_the_limit():
    assert run([10, 100], until=60) == ([10], False, 60)


def test_waiting_for_what_cannot_happen_is_an_error_and_not_a_hang():
    with asyncio.Runner(loop_factory=VirtualLoop) as runner, pytest.raises(RuntimeError, match="cannot happen"):
        runner.run(asyncio.Event().wait())
