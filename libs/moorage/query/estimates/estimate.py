"""An estimate, and the reasons why there may be none. They are written on tenants' objects, so they name no work."""

from datetime import datetime
from math import ceil
from typing import NamedTuple

from moorage.events.audit import moment
from moorage.quota.flavors.eligibility import NEVER

NO_LIMIT = "it waits for work that has no limit on its run time"
NEVER_QUOTA = f"{NEVER}no flavor that suits it has enough quota"
NEVER_NODES = "it could never fit on the nodes that it can use now, even if all work ended"
BEHIND = "it is behind work whose start is unknown"
RESOURCE_QUOTA = "a ResourceQuota stops it, and no work with a limit on its run time will make room"
FILTERED = "an admission filter stops it, and would still do so once all work with a limit has ended"
OVER_BUDGET = "its budget will not cover it within a year, beside the work that goes first"
FAILED = "the estimate could not be made; the flavor assigner's log says why"
AUTOSCALER = "it waits for an autoscaler"


class Estimate(NamedTuple):
    """It has both times, in seconds since 1970, or else a reason."""

    likely: float | None = None
    latest: float | None = None
    why_none: str = ""
    # Whether it could be admitted now. Its times are then later only by its victims' grace period.
    at_once: bool = False


def whole_second(seconds: float | None) -> datetime | None:
    """It is rounded up, as the time in a reservation's message is."""
    return None if seconds is None else moment(ceil(seconds))
