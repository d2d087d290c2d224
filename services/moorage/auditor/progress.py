"""Watches the auditor's reading of `state` from outside, for the liveness probe."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from moorage.model.errors import BadInput, Unavailable

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 5.0
# A minute. Counting checks leaves out a pause of the whole process.
_STUCK_CHECKS = 12


class Progress:
    """The auditor is stuck if it has been behind for a minute, with the broker answering, and has taken no page."""

    def __init__(self) -> None:
        self._reached = -1
        self._checks = 0

    @property
    def stuck(self) -> bool:
        return self._checks >= _STUCK_CHECKS

    def moved(self, reached: int) -> None:
        self._reached, self._checks = reached, 0

    async def watch(self, open_heads: Callable[[], AsyncGenerator[int]]) -> None:
        while True:
            try:
                # The auditor says what is wrong with the broker, and a restart would not mend it.
                with suppress(Unavailable, BadInput):
                    async with aclosing(open_heads()) as heads:
                        async for head in heads:
                            self._checks = self._checks + 1 if head > self._reached else 0
                            if self._checks == _STUCK_CHECKS:
                                logger.error("auditor is stuck: it has had work for a minute, and has not moved")
                            await asyncio.sleep(_CHECK_SECONDS)
            finally:
                self._checks = 0
            await asyncio.sleep(_CHECK_SECONDS)
