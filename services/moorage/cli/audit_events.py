"""Chooses the events that `moorage audit` shows, and prints them."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import typer

from moorage.bus.kafka import Cluster
from moorage.cli.audit_changes import CHANGES, Versions
from moorage.cli.history import Received, read_events
from moorage.cli.output import Format, printable
from moorage.cli.periods import midnight_before, time_text
from moorage.events import audit
from moorage.model.errors import BadInput
from moorage.model.quantity import format_amount


def chosen_types(options: list[str] | None) -> frozenset[type[audit.AnyEvent]]:
    """The event types that --type names. The default is all but those that only restate what exists."""
    if not options:
        return frozenset(audit.TYPES.values()) - {audit.Existing, audit.Ongoing}
    names = [name.strip().lower().removeprefix(audit.TYPE_PREFIX) for each in options for name in each.split(",")]
    for name in names:
        if name not in audit.TYPES:
            raise BadInput(f"--type: {name!r:.100} is none of {', '.join(sorted(audit.TYPES))}")
    return frozenset(audit.TYPES[name] for name in names)


class Filter(NamedTuple):
    """Which events to print. A field that is None allows every event."""

    types: frozenset[type[audit.AnyEvent]]
    # A workload's kind in lower case, or else group or node; and a name.
    target: tuple[str, str] | None
    namespace: str | None
    queue: str | None
    since: datetime | None
    until: datetime | None

    def allows(self, event: audit.AnyEvent) -> bool:
        data = event.data
        # A gap may hide events about anything, so it is shown whenever it overlaps the period.
        start = data.since if isinstance(data, audit.Loss) else event.time
        if (self.since and event.time < self.since) or (self.until and start and start > self.until):
            return False
        if type(event) not in self.types:
            return False
        if isinstance(data, audit.About):
            return self._allows_work(data)
        return self._allows_object(data) if isinstance(data, audit.Object | audit.Used) else True

    def _allows_work(self, data: audit.About) -> bool:
        if self.namespace not in (None, data.workload.namespace):
            return False
        if self.queue not in (None, data.cluster_queue, data.local_queue):
            return False
        match self.target:
            case None:
                return True
            case "pod", name:
                return data.pod is not None and data.pod.name == name
            case "node", name:
                return isinstance(data, audit.Placement | audit.Ending) and data.node == name
            case kind, name:
                own = data.workload
                return own.kind.lower() == ("podgroup" if kind == "group" else kind) and name in (
                    own.name,
                    own.object_name,
                )

    def _allows_object(self, data: audit.Object | audit.Used) -> bool:
        home = data.name if data.kind == "Namespace" else data.namespace
        if (home and self.namespace not in (None, home)) or self.target not in (None, (data.kind.lower(), data.name)):
            return False
        return self.queue is None or (data.kind in ("ClusterQueue", "LocalQueue") and data.name == self.queue)


async def print_events(cluster: Cluster, wanted: Filter, output: Format, *, follow: bool) -> None:
    timeline, found = Timeline(wanted) if output is Format.TABLE else None, False
    async with aclosing(read_events(cluster, timeline.start if timeline else wanted.since, follow=follow)) as pages:
        async for page in pages:
            if text := timeline.lines(each.event for each in page) if timeline else _encoded(page, wanted, output):
                found = True
                typer.echo(text, nl=False)
    if not found:
        where = f" in namespace {wanted.namespace}" if wanted.namespace else ""
        print(printable(f"No events found{where}."), file=sys.stderr)


def _encoded(page: list[Received], wanted: Filter, output: Format) -> bytes:
    chosen = [each for each in page if wanted.allows(each.event)]
    if output is Format.JSON:
        return b"".join(msgspec.json.format(each.text, indent=-1) + b"\n" for each in chosen)
    from moorage.manifests.yaml_writer import result_yaml

    return b"".join(piece for each in chosen for piece in (b"---\n", *result_yaml(msgspec.json.decode(each.text))))


class Timeline:
    """A table that is printed as it comes, so its columns can only widen."""

    def __init__(self, wanted: Filter) -> None:
        self._wanted, self._width = wanted, 0
        self._versions = None if wanted.types.isdisjoint(CHANGES) else Versions()
        # The version before a change may be in an event that is not shown, such as one from another queue.
        self._followed = wanted._replace(types=frozenset(audit.TYPES.values()), queue=None, since=None)
        # Where to start reading. Each day begins by restating everything, so that is as far back as a change needs.
        self.start = wanted.since
        if wanted.since and self._versions:
            self.start = midnight_before(wanted.since)

    def lines(self, events: Iterable[audit.AnyEvent]) -> bytes:
        rows = []
        for event in events:
            change = self._versions.follow(event) if self._versions and self._followed.allows(event) else ""
            if self._wanted.allows(event):
                name = type(event).__name__.lower()
                rows.append((time_text(event.time), name, printable(event.subject), change or _details(event)))
        if not rows:
            return b""
        if not self._width:
            rows.insert(0, ("TIME", "EVENT", "SUBJECT", "DETAILS"))
        width = self._width = max(self._width, *(len(row[2]) for row in rows))
        lines = (f"{time:24}   {name:10}   {subject:{width}}   {printable(rest)}" for time, name, subject, rest in rows)
        return "".join(f"{line.rstrip()}\n" for line in lines).encode()


def _details(event: audit.AnyEvent) -> str:
    match data := event.data:
        case audit.Loss():
            when = f"since {time_text(data.since)}" if data.since else "before this"
            return f"events {when} may be missing: {data.message}"
        case audit.Object():
            return "" if isinstance(event, audit.Removed) else _outline(data.manifest)
        case audit.Submission():
            return _request(data, data.request)
        case audit.Standing():
            return _joined([data.request and _request(data, data.request), data.quota and _quota(data, data.quota)])
        case audit.Refusal() | audit.Lateness():
            return data.message
        case audit.Admission():
            found = data.adopted and f"found running since {time_text(data.quota.admitted_at)}"
            waits = isinstance(event, audit.Reserved) and "waits for its victims to leave"
            passed = (f"passed over {each.plan}: {each.reason}" for each in data.passed_over)
            return _joined([_quota(data, data.quota), found, waits, *passed])
        case audit.Holding():
            return _quota(data, data.quota)
        case audit.Placement():
            devices = ", ".join(f"{each.pool}/{each.device}" for each in data.devices)
            return _joined([f"node {data.node}", devices and f"devices {devices}", data.message])
        case audit.Eviction():
            return data.message if data.message.startswith(data.reason) else f"{data.reason}: {data.message}"
        case audit.Ending():
            return data.outcome
        case audit.Spending():
            return _joined(map(_spent, data.budgets))
        case audit.Consumption():
            return _amounts({resource: round(used) for resource, used in data.decayed_usage.items()})
        case audit.Promise():
            when = f"by {time_text(data.starts_by)}" if data.starts_by else "once work with no limit has ended"
            return f"room on flavor {'+'.join(data.flavors)}, {when}"
    if isinstance(event, audit.Unpromised):
        return f"its reservation in ClusterQueue {data.cluster_queue}"
    return f"its quota in ClusterQueue {data.cluster_queue}"


def _spent(budget: audit.BudgetUse) -> str:
    what = f"hours of {budget.resource}" if budget.resource else "in cost"
    where = budget.flavor and f" on {budget.flavor}"
    return f"{budget.spent:g} of {budget.size:g} {what}{where} this {budget.period.lower()}"


def _request(about: audit.About, request: audit.Request) -> str:
    sizes = [f"{each.name}: {_size(each.pods, each.shape.requests)}" for each in request.pod_sets]
    size = "; ".join(sizes) or _size(request.pods, request.shape.requests)
    queue = about.local_queue and f"LocalQueue {about.local_queue}"
    notes = request.held and "on hold", request.gated and "gated", request.other_scheduler and "another scheduler's"
    return _joined([size, queue, request.node and f"on node {request.node}", *notes])


def _quota(about: audit.About, quota: audit.Quota) -> str:
    shares = (
        f"{share.resource} {format_amount(share.resource, share.amount)} on {share.flavor}"
        + (f" at {share.price}" if share.price != "0" else "")
        + (f" ({format_amount(share.resource, share.borrowed)} borrowed)" if share.borrowed else "")
        for share in quota.shares
    )
    return f"{_pods(quota.pods)} in ClusterQueue {about.cluster_queue}: {', '.join(shares) or 'no quota'}"


def _outline(manifest: dict[str, Any]) -> str:
    """Summarises a manifest by its value, labels, allocatable resources and spec."""
    labels, status = manifest.get("metadata", {}).get("labels"), manifest.get("status", {})
    parts = {"value": manifest.get("value"), "labels": labels, "allocatable": status.get("allocatable")}
    parts |= manifest.get("spec", {})
    if "devices" in parts:
        # A ResourceSlice's would fill the screen.
        parts["devices"] = [each["name"] for each in parts["devices"]]
    return _joined(f"{name} {msgspec.json.encode(value).decode()}" for name, value in parts.items() if value)


def _size(count: int, requests: Mapping[str, int]) -> str:
    return f"{_pods(count)} of {_amounts(requests) or 'no size'}"


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"


def _amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{resource} {format_amount(resource, value)}" for resource, value in amounts.items())


def _joined(parts: Iterable[object]) -> str:
    return "; ".join(str(part) for part in parts if part)
