"""What the auditor and the accountant keep for themselves, each on a compacted topic."""

from typing import Literal

from moorage.events.audit import Loss, Share
from moorage.model.meta import Struct

# Each follows the prefix. Faust names a changelog after its group and its table.
POSITION_TOPIC = "auditor-position"
ACCOUNTANT_GROUP = "accountant"
USAGE_TABLE = "usage"
CHANGELOG_TOPIC = f"{ACCOUNTANT_GROUP}-{USAGE_TABLE}-changelog"


def changelog_writer(partition: int) -> str:
    """The transactional id, after the prefix, that writes one partition of the changelog."""
    return f"{ACCOUNTANT_GROUP}-{partition}"


class Position(Struct, frozen=True, kw_only=True, omit_defaults=False):
    """Every event from `state` up to `offset` is on `audit`."""

    formatversion: Literal[1] = 1
    # The ids of the two topics.
    log: str
    audit: str
    # Starts each id. It is the time, in milliseconds, at which auditing began or last went on after a gap.
    era: int
    offset: int = -1
    # Of the last record, in seconds.
    at: float = 0.0
    # The last day on which everything was restated, counted from 1970.
    day: int = 0
    # Of the facts that stood at `offset`. A replay that comes to another has lost some to compaction.
    checksum: int = 0
    # Workloads that came after their class's refusal was cleared, so that it was not theirs.
    unrefused: tuple[str, ...] = ()
    # Set while a gap that ends here has yet to be published.
    gap: Loss | None = None


class Row(Struct, frozen=True, kw_only=True, tag_field="type", omit_defaults=False):
    """A value in the accountant's table. Times are in milliseconds."""

    # In the value, because the changelog's records have no headers.
    formatversion: Literal[1] = 1


class Total(Row, frozen=True, kw_only=True, tag="total"):
    """One partition's part of a day's usage of one flavor."""

    day: str
    cluster_queue: str
    namespace: str
    flavor: str
    # By resource: amounts times milliseconds, and the cost as an exact fraction.
    used: dict[str, int] = {}
    cost: dict[str, str] = {}
    # The id of the last event that added to it.
    applied: str = ""


class Run(Row, frozen=True, kw_only=True, tag="run"):
    """A workload that holds quota. What it used before `since` is in the totals."""

    cluster_queue: str
    namespace: str
    shares: tuple[Share, ...]
    since: int


class Mark(Row, frozen=True, kw_only=True, tag="mark"):
    """How far one partition of `audit` has been counted."""

    next_offset: int = 0
    # The highest id, and the latest time.
    applied: str = ""
    at: int = 0
    # Where the last gap stopped every run. Work that is found running since earlier is billed from here.
    settled: int = 0


AnyRow = Total | Run | Mark
