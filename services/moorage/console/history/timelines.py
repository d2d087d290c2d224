"""What has happened to each workload."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from sqlite3 import Connection

import msgspec

from moorage.events import audit
from moorage.kinds.workload import Workload
from moorage.model.meta import Struct, qualified
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation
from moorage.state.waiting_reasons import name_of

# Of a workload's own events, and again of its pods'.
MOST_EVENTS = 200
_MOST_KEYS = 100


class Moment(Struct, frozen=True):
    """One event of a timeline. Fields that it does not have are left out."""

    time: datetime
    # As in the audit stream, such as submitted, refused, admitted, bound, evicted or finished.
    type: str
    pod: str = ""
    node: str = ""
    cluster_queue: str = ""
    flavors: tuple[str, ...] = ()
    pods: int = 0
    reason: str = ""
    message: str = ""
    # NAMESPACE/NAME and the kind of the workload that evicted it.
    by: str = ""
    by_kind: str = ""
    starts_by: datetime | None = None


def key_of(namespace: str, uid: str) -> str:
    """A tenant can write any uid in an owner reference, so a uid counts only within its namespace."""
    return f"{namespace}/{uid}"


class Timelines:
    def __init__(self, database: Connection) -> None:
        self._database = database
        # By namespace, keys of the labels that queued work has had.
        self.label_keys = defaultdict[str, set[str]](set)
        database.executescript(
            """
            CREATE TABLE events (workload, of_pod, id, at, moment, PRIMARY KEY (workload, of_pod, id)) WITHOUT ROWID;
            CREATE TABLE workloads (workload PRIMARY KEY, namespace, kind, name, labels, at) WITHOUT ROWID;
            CREATE INDEX by_name ON workloads (namespace, name);
            """
        )

    def add(self, event: audit.AnyEvent) -> None:
        if not isinstance(data := event.data, audit.About):
            return
        own, at = data.workload, event.time.timestamp()
        key = key_of(own.namespace, own.uid)
        request = data.request if isinstance(data, audit.Submission | audit.Standing) else None
        # The pods of a controller have requests too, but lack its own labels.
        speaks_for_it = data.pod is None or own.kind in ("Pod", "PodGroup")
        labels = request.shape.labels | request.labels if request and speaks_for_it else None
        if labels and data.local_queue and len(keys := self.label_keys[own.namespace]) < _MOST_KEYS:
            keys.update(labels)
        self._database.execute(
            "INSERT INTO workloads VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (workload) DO UPDATE SET at = excluded.at, labels = coalesce(excluded.labels, labels)",
            (
                key,
                own.namespace,
                own.kind,
                own.name,
                None if labels is None else msgspec.json.encode(labels).decode(),
                at,
            ),
        )
        if not isinstance(event, audit.Ongoing):
            moment = _moment(event, data)
            row = key, bool(moment.pod), event.id, at, msgspec.json.encode(moment)
            self._database.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", row)

    def forget(self, before: float) -> None:
        self._database.execute("DELETE FROM events WHERE at < ?", (before,))
        self._database.execute("DELETE FROM workloads WHERE at < ?", (before,))

    def of(self, namespace: str, kind: str, name: str, uid: str | None) -> list[Moment]:
        """`kind` is in lower case. Without a uid, it is about the latest workload of that name."""
        latest = "SELECT workload FROM workloads WHERE namespace = ? AND name = ? AND lower(kind) = ? ORDER BY at DESC"
        named = self._database.execute(latest, (namespace, name, "podgroup" if kind == "group" else kind))
        key = key_of(namespace, uid) if uid else next((each for (each,) in named), None)
        last = "SELECT id, moment FROM events WHERE workload = ? AND of_pod = ? ORDER BY id DESC LIMIT ?"
        rows = (row for of_pod in (0, 1) for row in self._database.execute(last, (key, of_pod, MOST_EVENTS)))
        return [msgspec.json.decode(moment, type=Moment) for _, moment in sorted(rows)]


def _moment(event: audit.AnyEvent, data: audit.About) -> Moment:
    quota = data.quota if isinstance(data, audit.Holding) else None
    flavors = tuple(dict.fromkeys(each.flavor for each in quota.shares)) if quota else getattr(data, "flavors", ())
    by = data.by if isinstance(data, audit.Eviction) else None
    return Moment(
        time=event.time,
        type=type(event).__name__.lower(),
        pod=data.pod.name if data.pod and data.pod.uid != data.workload.uid else "",
        node=getattr(data, "node", ""),
        cluster_queue=data.cluster_queue,
        flavors=flavors,
        pods=quota.pods if quota else data.request.pods if isinstance(data, audit.Submission) else 0,
        reason=getattr(data, "reason", "") or getattr(data, "outcome", ""),
        message=getattr(data, "message", ""),
        by=qualified(by.namespace, by.name) if by else "",
        by_kind=by.kind if by else "",
        starts_by=getattr(data, "starts_by", None),
    )


def still_known(state: State, workload: Workload) -> Iterator[Moment]:
    """The part of a timeline that can be told without Kafka, from how the workload now stands."""
    yield Moment(audit.moment(workload.object.created), "submitted", pods=workload.kind.size(workload.object))
    if (admission := workload.admission) is None:
        return
    yield Moment(
        audit.moment(admission.at),
        "reserved" if is_reservation(admission) else "admitted",
        cluster_queue=admission.cluster_queue,
        flavors=tuple(admission.flavors),
        pods=admission.count,
    )
    if why := admission.evicted:
        by, kind = (name_of(state, why.by), state.kind_of(why.by).name) if why.by else ("", "")
        yield Moment(audit.moment(why.at), "evicted", reason=why.reason, message=why.message, by=by, by_kind=kind)
