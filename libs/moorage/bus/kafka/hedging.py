"""Asks a question that any broker can answer, without waiting long on one that is frozen."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

Target = TypeVar("Target")
Answer = TypeVar("Answer")

# In seconds. A broker that works answers far sooner, so a second one is seldom asked.
HEDGE_AFTER = 0.3


async def first_answer(ask: Callable[[Target], Coroutine[Any, Any, Answer]], targets: Iterable[Target]) -> Answer:
    """Asks each target in turn, when the one before has failed or is slow. If all fail, it raises the last error.

    A target that is named again is asked again only if it is slow, and not if it has failed.
    """
    unasked = deque(targets)
    asking: dict[asyncio.Task[Answer], Target] = {}
    try:
        while True:
            if unasked:
                target = unasked.popleft()
                asking[asyncio.create_task(ask(target))] = target
            done, _ = await asyncio.wait(
                asking, timeout=HEDGE_AFTER if unasked else None, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                target = asking.pop(task)
                unasked = deque(each for each in unasked if each != target)
                if task.exception() is None or not (asking or unasked):
                    return task.result()
    finally:
        for task in asking:
            task.cancel()
        if asking:
            await asyncio.gather(*asking, return_exceptions=True)
