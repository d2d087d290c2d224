"""Events as `moorage audit` prints them."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from typing import Any

import msgspec
import typer

from moorage.bus.kafka import Cluster
from moorage.cli.audit_filter import Filter
from moorage.cli.history import Heard, read_events
from moorage.cli.output import Format, printable
from moorage.cli.periods import time_text
from moorage.events import audit
from moorage.model.quantity import format_amount


async def print_events(cluster: Cluster, wanted: Filter, output: Format, *, follow: bool) -> None:
    timeline, found = _Timeline(), False
    async with aclosing(read_events(cluster, wanted.since, follow=follow)) as pages:
        async for page in pages:
            if chosen := [each for each in page if wanted.allows(each.event)]:
                found = True
                typer.echo(timeline.lines(chosen) if output is Format.TABLE else _encoded(chosen, output), nl=False)
    if not found:
        where = f" in namespace {wanted.namespace}" if wanted.namespace else ""
        print(printable(f"No events found{where}."), file=sys.stderr)


def _encoded(chosen: list[Heard], output: Format) -> bytes:
    if output is Format.JSON:
        return b"".join(msgspec.json.format(each.text, indent=-1) + b"\n" for each in chosen)
    return b"".join(b"---\n" + msgspec.yaml.encode(msgspec.json.decode(each.text)) for each in chosen)


class _Timeline:
    """A table that is printed as it comes, so its columns can only widen."""

    def __init__(self) -> None:
        self._width = 0

    def lines(self, chosen: list[Heard]) -> bytes:
        rows = [] if self._width else [("TIME", "EVENT", "SUBJECT", "DETAILS")]
        for event, _ in chosen:
            rows.append(
                (time_text(event.time), type(event).__name__.lower(), printable(event.subject), _details(event))
            )
        width = self._width = max(self._width, *(len(row[2]) for row in rows))
        lines = (f"{time:24}   {name:9}   {subject:{width}}   {printable(rest)}" for time, name, subject, rest in rows)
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
        case audit.Refusal():
            return data.message
        case audit.Admission():
            found = data.adopted and f"found running since {time_text(data.quota.admitted_at)}"
            waits = isinstance(event, audit.Reserved) and "waits for its victims to leave"
            passed = (f"passed over {each.plan}: {each.reason}" for each in data.passed_over)
            return _joined([_quota(data, data.quota), found, waits, *passed])
        case audit.Holding():
            return _quota(data, data.quota)
        case audit.Placement():
            return _joined([f"node {data.node}", data.message])
        case audit.Eviction():
            return data.message if data.message.startswith(data.reason) else f"{data.reason}: {data.message}"
        case audit.Ending():
            return data.outcome
    return f"its quota in ClusterQueue {data.cluster_queue}"


def _request(about: audit.About, request: audit.Request) -> str:
    size = f"{_pods(request.pods)} of {_amounts(request.shape.requests) or 'no size'}"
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
    """All but its name and a node's images."""
    labels, status = manifest.get("metadata", {}).get("labels"), manifest.get("status", {})
    parts = {"value": manifest.get("value"), "labels": labels, "allocatable": status.get("allocatable")}
    parts |= manifest.get("spec", {})
    return _joined(f"{name} {msgspec.json.encode(value).decode()}" for name, value in parts.items() if value)


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"


def _amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{resource} {format_amount(resource, value)}" for resource, value in amounts.items())


def _joined(parts: Iterable[object]) -> str:
    return "; ".join(str(part) for part in parts if part)
