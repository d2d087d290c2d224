"""Finds, without the log, the workloads whose start is denied by a policy that denies their annotations too."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from moorage.events.admissions import START_DENIED
from moorage.events.attempts import attempt_text, read_attempt
from moorage.events.decisions import Attempt, Denial
from moorage.events.observations import Malformed, Seen
from moorage.model.adapters import OperatorObject
from moorage.model.admission_control import Event
from moorage.model.controllers import Job
from moorage.model.errors import Unavailable
from moorage.model.meta import Object
from moorage.model.names import ADMISSION, ATTEMPT, WAITING

if TYPE_CHECKING:
    from moorage.kube.client import Client


class _StartDenied(Event, frozen=True, kw_only=True):
    field_selector = f"reason={START_DENIED}"


async def with_denied_starts(
    client: "Client", namespace: str | None, objects: Sequence[Seen | Malformed]
) -> list[Seen | Malformed]:
    """Gives each such object the annotations that the binder could not write. Only its Events say what they are."""
    events: list[Seen | Malformed] = []
    with suppress(Unavailable):
        events = await (client.list_in(_StartDenied, namespace) if namespace else client.snapshot([_StartDenied]))
    # Moorage names its Events so that they are listed in order, and the last one wins.
    said = {
        (event.metadata.namespace, event.involved_object.uid): event.message
        for each in events
        if isinstance(each, Seen) and isinstance(event := each.object, Event)
    }
    return list(_annotated(objects, said))


def _annotated(objects: Sequence[Seen | Malformed], said: dict[tuple[str, str], str]) -> Iterator[Seen | Malformed]:
    for each in objects:
        job = each.object
        if (
            isinstance(job, Object)
            and _waits(job)
            and (message := said.get((job.metadata.namespace, job.metadata.uid)))
        ):
            uid, annotations = job.metadata.uid, job.metadata.annotations
            attempt = read_attempt(annotations.get(ATTEMPT), uid) or Attempt(id=uid, number=1)
            # A denied start stays in the attempt once it is over, so a Job that has one there is up to date.
            if attempt.denial is None:
                text = attempt_text(replace(attempt, denial=Denial(message, "", count=1)), uid)
                metadata = replace(job.metadata, annotations=annotations | {ATTEMPT: text, WAITING: message})
                each = Seen(replace(job, metadata=metadata))
        yield each


def _waits(item: Object) -> bool:
    if isinstance(item, Job):
        return item.spec.suspend
    return isinstance(item, OperatorObject) and ADMISSION not in item.metadata.annotations
