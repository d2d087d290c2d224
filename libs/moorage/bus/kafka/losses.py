"""Reports lost work without flooding the log."""

import logging
import math
import time

log = logging.getLogger(__name__)

QUIET_SECONDS = 10.0


class Losses:
    def __init__(self) -> None:
        self._reported = -math.inf
        self._unreported = 0

    def report(self, message: str) -> None:
        if time.monotonic() - self._reported < QUIET_SECONDS:
            self._unreported += 1
            return
        log.warning(
            "%s%s", message, f" (and {self._unreported} more since the last report)" if self._unreported else ""
        )
        self._reported = time.monotonic()
        self._unreported = 0
