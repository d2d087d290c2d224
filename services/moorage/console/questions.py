"""The query parameters of each path. One that is not listed is refused."""

import re
from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.console.history.spending import LABEL, WORDS, words_of
from moorage.model.meta import LONGEST_NAME, Struct
from moorage.model.topology import LABEL_KEY, MOST_LEVELS

MOST_DAYS = 3660

Offset = Annotated[int, Meta(ge=0, le=2**31, description="How many rows to skip.")]
Search = Annotated[str, Meta(max_length=LONGEST_NAME, description="Words that must all be found.")]
QueueName = Annotated[str, Meta(max_length=LONGEST_NAME, description="Only the work of this ClusterQueue.")]


class Question(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Paged(Question, frozen=True):
    offset: Offset = 0
    limit: Annotated[int, Meta(ge=1, le=1000, description="The most rows to give.")] = 100

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def after_page(self, total: int) -> int | None:
        """The offset of the next page, if there is one."""
        return self.page.stop if self.page.stop < total else None


class PlanQuestion(Paged, frozen=True):
    queue: QueueName = ""
    search: Search = ""


class WorkloadsQuestion(PlanQuestion, frozen=True):
    state: Annotated[
        Literal["all", "waiting", "running", "held"], Meta(description="Admitted and Evicting count as running.")
    ] = "all"
    node: Annotated[str, Meta(max_length=LONGEST_NAME, description="Only work with a pod on this node.")] = ""


class NodesQuestion(Paged, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=5000, description="The most nodes to give.")] = 1000
    search: Search = ""
    by: Annotated[str, Meta(max_length=2048, description="Node labels to group by, with commas between.")] = ""

    def __post_init__(self) -> None:
        if len(self.levels) > MOST_LEVELS or not all(re.fullmatch(LABEL_KEY, each) for each in self.levels):
            raise ValueError(f"by: give up to {MOST_LEVELS} keys of node labels")

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.by.split(","))))


class UsageQuestion(Paged, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=10_000, description="The most rows to give.")] = 1000
    by: Annotated[
        str, Meta(max_length=2048, description=f"Any of {', '.join(WORDS)} and {LABEL}KEY, with commas between.")
    ] = "queue"
    first: Annotated[date | None, Meta(description="In UTC. Default: the first of the last day's month.")] = field(
        default=None, name="from"
    )
    last: Annotated[date | None, Meta(description="The last day to count. Default: today.")] = field(
        default=None, name="to"
    )
    sort: Annotated[
        str, Meta(max_length=LONGEST_NAME, description="cost or a resource, for the largest first. Default: by name.")
    ] = ""
    after: Annotated[
        str,
        Meta(
            max_length=3000, description="The `nextAfter` of the last page. Unlike an offset, new rows do not shift it."
        ),
    ] = ""

    def __post_init__(self) -> None:
        try:
            words_of(self.by)
        except ValueError as error:
            raise ValueError(f"by: {error}") from None
        if self.after and self.sort:
            raise ValueError("give after or sort, not both")


class ChangesQuestion(Question, frozen=True):
    after: Annotated[str, Meta(max_length=100, description="The last version seen. The answer waits for another.")] = ""
