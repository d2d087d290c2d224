"""What an audit event changes. An event holds only the new version, so the one before is remembered here."""

from typing import Any

from msgspec import to_builtins

from moorage.cli.differences import differences
from moorage.events import audit
from moorage.events.shape import Shape
from moorage.model.quantity import format_amount

# The events that are shown as what changed.
CHANGES = frozenset({audit.Changed, audit.Updated, audit.Resized})


class Versions:
    def __init__(self) -> None:
        # By what it is a version of, and whose.
        self._latest: dict[tuple[str, str], dict[str, Any]] = {}

    def follow(self, event: audit.AnyEvent) -> str:
        """Takes in an event. Returns what changed, or nothing if it is no change or the version before is unknown."""
        data, said = event.data, list[str]()
        if isinstance(data, audit.Loss):
            self._latest.clear()
        elif isinstance(event, audit.Removed):
            self._latest.pop(("object", event.subject), None)
        elif isinstance(data, audit.Object):
            said = self._replace("object", event.subject, _object(data.manifest))
        elif isinstance(event, audit.Finished):
            self._latest.pop(("request", (event.data.pod or event.data.workload).uid), None)
        elif isinstance(event, audit.Released):
            self._latest.pop(("quota", event.data.workload.uid), None)
        if isinstance(data, audit.Submission | audit.Standing) and data.request:
            said = self._replace("request", (data.pod or data.workload).uid, _request(data, data.request))
        if isinstance(data, audit.Holding | audit.Standing) and data.quota:
            said = self._replace("quota", data.workload.uid, _quota(data.quota))
        return "; ".join(said) if type(event) in CHANGES else ""

    def _replace(self, what: str, whose: str, version: dict[str, Any]) -> list[str]:
        before, self._latest[what, whose] = self._latest.get((what, whose)), version
        return [] if before is None else list(differences(before, version))


def _object(manifest: dict[str, Any]) -> dict[str, Any]:
    """A node's images and annotations are left out: they change all the time, and are never why there is an event."""
    status = {key: value for key, value in manifest.get("status", {}).items() if key != "images"}
    labels = manifest.get("metadata", {}).get("labels")
    return {"value": manifest.get("value"), "labels": labels, **status, **manifest.get("spec", {})}


def _request(about: audit.About, request: audit.Request) -> dict[str, Any]:
    """What its owner asks for, without what an admission changes."""
    size = _size(request.template.parallelism if request.template else request.pods, request.shape)
    sizes = {"podSets": [{"name": each.name, **_size(each.pods, each.shape)} for each in request.pod_sets]}
    own = {"LocalQueue": about.local_queue, "held": request.held, "gated": request.gated}
    return {**own, **(sizes if request.pod_sets else size), **to_builtins(request.terms)}


def _size(pods: int, shape: Shape) -> dict[str, Any]:
    return {"pods": pods, "requests": {name: format_amount(name, value) for name, value in shape.requests.items()}}


def _quota(quota: audit.Quota) -> dict[str, Any]:
    shares = {f"{each.resource} on {each.flavor}": format_amount(each.resource, each.amount) for each in quota.shares}
    return {"pods": quota.pods, **shares}
