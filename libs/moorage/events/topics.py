"""Every topic: how Kafka must keep it, and who reads and writes it. Topics, ACLs and schemas are made from this."""

from typing import Annotated, NamedTuple

from msgspec import Meta

from moorage.events.usage import ACCOUNTANT_GROUP, CHANGELOG_TOPIC, POSITION_TOPIC
from moorage.model.meta import Struct

OWNER_TOPIC = "owner"
LIVENESS_TOPIC = "liveness"

SCHEDULING = ("watcher", "queue-manager", "flavor-assigner", "scorer", "binder")
# A standby replaces one of these as soon as its heartbeats and its renewals have both stopped. For a moment there may
# then be two, which is safe: Kafka fences the two writers, and the others only advise. Nothing fences the auditor.
BEATING = ("watcher", "queue-manager", "flavor-assigner", "binder")
SERVICES = (*SCHEDULING, "auditor", "accountant", "console")
# Stands for `moorage audit`, `usage` and `export`, and `explain` and `get` with `--bus`.
COMMANDS = "commands"
# By service. Each name follows the prefix, as a topic's does.
GROUPS = {"scorer": "scorers", "accountant": ACCOUNTANT_GROUP}

_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS


class Ownership(Struct, frozen=True):
    """A Kubernetes cluster asks for the topics. The first to do so has them."""

    # The uid of its kube-system namespace.
    cluster: Annotated[str, Meta(min_length=1)]


class Heartbeat(Struct, frozen=True):
    """A process that holds a Lease, or waits for one, is alive."""

    # As in a Lease's holderIdentity.
    identity: str


class Layout(NamedTuple):
    about: str
    partitions: int
    settings: dict[str, str | int]
    writers: tuple[str, ...]
    readers: tuple[str, ...]
    # Whether the services work without it, and without any right to it.
    optional: bool = False


# The open segment is never compacted, and every restart replays it.
_COMPACTED: dict[str, str | int] = {"cleanup.policy": "compact", "segment.ms": _HOUR_MS}
_BRIEF: dict[str, str | int] = {
    "cleanup.policy": "delete",
    "retention.ms": 5 * _MINUTE_MS,
    "segment.ms": 5 * _MINUTE_MS,
}

LAYOUTS = {
    OWNER_TOPIC: Layout(
        "Which Kubernetes cluster the topics belong to. Only the first record counts.",
        1,
        {"cleanup.policy": "compact"},
        writers=SERVICES,
        readers=SERVICES,
    ),
    "state": Layout(
        "Facts. A record sets or deletes one, whole. Read it with isolation.level=read_committed.",
        1,
        {
            **_COMPACTED,
            "min.compaction.lag.ms": _HOUR_MS,
            "delete.retention.ms": 24 * _HOUR_MS,
            "segment.bytes": 128 * 2**20,
        },
        writers=("watcher", "binder"),
        readers=(*SCHEDULING, "auditor", "console", COMMANDS),
    ),
    "nominations": Layout(
        "Workloads whose turn has come.", 1, _BRIEF, writers=("queue-manager",), readers=("flavor-assigner",)
    ),
    "requests": Layout(
        "Requests for nodes.", 12, _BRIEF, writers=("queue-manager", "flavor-assigner"), readers=("scorer",)
    ),
    "proposals": Layout(
        "Nodes, or why there are none.", 1, _BRIEF, writers=("flavor-assigner", "scorer"), readers=("binder",)
    ),
    LIVENESS_TOPIC: Layout(
        "Heartbeats, by which a standby notices a dead leader before its Lease runs out.",
        1,
        _BRIEF,
        writers=BEATING,
        readers=BEATING,
        optional=True,
    ),
    "audit": Layout(
        "Every decision, as CloudEvents for anyone to read.",
        12,
        {"cleanup.policy": "delete", "retention.ms": 90 * 24 * _HOUR_MS},
        writers=("auditor",),
        readers=("accountant", "console", COMMANDS),
    ),
    POSITION_TOPIC: Layout(
        "How far the auditor has come.",
        1,
        {**_COMPACTED, "min.compaction.lag.ms": 0},
        writers=("auditor",),
        readers=("auditor", "console", COMMANDS),
    ),
    CHANGELOG_TOPIC: Layout(
        "The accountant's table of usage and cost, partitioned like audit. Read with isolation.level=read_committed.",
        12,
        _COMPACTED,
        writers=("accountant",),
        readers=("accountant", "console", COMMANDS),
    ),
}
