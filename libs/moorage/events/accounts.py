"""What queues have used, for budgets and for fairness: on the log as facts, and in a ClusterQueue's status as a copy.

Each fact says what had been used by its time `at`, and what was held then. The binder writes a new one with every
change to what is held, so a reader can work out the use at any later time.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from moorage.events.admissions import Grant, usage_of
from moorage.events.decisions import ExactFraction
from moorage.events.records import Fact
from moorage.model.budgets import Budget, Period
from moorage.model.meta import Struct
from moorage.model.prices import PRICE

# Nothing that Moorage writes comes near these, and a copy that passes them is not believed.
_LARGEST_COPY = 64 * 2**20
_Count = Annotated[int, Meta(ge=0)]
_Milliseconds = Annotated[int, Meta(ge=0, le=2**47)]
_Measure = Annotated[float, Meta(ge=0)]


class Held(Struct, frozen=True, order=True):
    """Quota that is billed at one price."""

    flavor: str
    resource: str
    amount: _Count
    price: Annotated[str, Meta(pattern=PRICE.pattern)] = "0"


class Spent(Struct, frozen=True):
    """In the period that began at `since`."""

    since: _Milliseconds
    # By resource and flavor: amounts times milliseconds.
    used: dict[str, dict[str, _Count]] = {}
    cost: ExactFraction = "0"


class Account(Fact, frozen=True, kw_only=True, tag="account"):
    """What the ClusterQueue or LocalQueue `id` has spent. It goes by name, so it outlasts the object."""

    at: _Milliseconds
    held: tuple[Held, ...] = ()
    # By when the work that holds that has reached its limits. None if some of it has no limit.
    until: _Milliseconds | None = 0
    spent: dict[Period, Spent] = {}
    # The rest is for a LocalQueue with budgets: those, the uid of the object that stated them, and its ClusterQueue.
    budgets: tuple[Budget, ...] = ()
    stated_by: str = ""
    cluster_queue: str = ""


class Consumed(Fact, frozen=True, kw_only=True, tag="consumed"):
    """The decayed usage of a LocalQueue, or of the work with one value of a label, within one ClusterQueue.

    `id` is CLUSTERQUEUE|NAMESPACE/NAME or CLUSTERQUEUE|LABEL=VALUE. Amounts are by resource.
    """

    at: _Milliseconds
    used: dict[str, _Measure] = {}
    held: dict[str, _Count] = {}


class Sample(Fact, frozen=True, kw_only=True, tag="sample"):
    """The time as of which the ClusterQueue `id` compares decayed usage, with the settings, which a fold lacks."""

    at: int
    # In seconds.
    half_life: float
    weights: dict[str, float] = {}


class Saved(Fact, frozen=True, kw_only=True, tag="saved"):
    """The watcher's word that the status of the ClusterQueue `id` has a copy that is newer than the log."""

    text: str


class _Copy(Struct, frozen=True):
    version: Literal[1]
    rows: tuple[Account | Consumed, ...]


def held_by(grants: Sequence[Grant]) -> tuple[Held, ...]:
    """What an admission with these grants is billed for."""
    prices = {(grant.flavors.get(name), name): price for grant in grants for name, price in grant.prices.items()}
    return tuple(Held(*key, amount, prices.get(key, "0")) for key, amount in sorted(usage_of(grants).items()))


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def consumer(cluster_queue: str, group: str) -> str:
    """The id of a `Consumed`."""
    return f"{cluster_queue}|{group}"


def copy_text(rows: Iterable[Account | Consumed]) -> str:
    """It is compressed, since one ClusterQueue's status may have to hold the accounts of thousands of LocalQueues."""
    return b64encode(zlib.compress(msgspec.json.encode(_Copy(1, tuple(rows))))).decode()


def read_copy(text: object) -> tuple[Account | Consumed, ...]:
    """Raises ValueError if Moorage did not write it."""
    if not text:
        return ()
    try:
        return msgspec.json.decode(
            zlib.decompressobj().decompress(b64decode(str(text)), _LARGEST_COPY), type=_Copy
        ).rows
    except (ValueError, RecursionError, zlib.error) as error:
        raise ValueError(f"status.accounts is unreadable, and is passed over: {error}") from None
