"""Finds the PlacementProfiles of a new pod, Job or template."""

import logging
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from moorage.events.observations import Malformed, Seen
from moorage.kube.client import Client
from moorage.model.meta import Object, ObjectMeta, Path, part_of
from moorage.model.pod_defaults import RuntimeClass, RuntimeScheduling
from moorage.model.profiles import Catalogue, PlacementProfile
from moorage.rules.apply_profiles import as_its_pods, due, pods_of_templates
from moorage.rules.errors import FieldError, Unsupported
from moorage.rules.field_validation import DNS_SUBDOMAIN, check_resources
from moorage.rules.mutation import template_at
from moorage.rules.validation import check_object
from moorage.webhook.mirrors import Mirror, Namespaces
from moorage.webhook.review import TEMPLATES, Context, Placement, Request

logger = logging.getLogger(__name__)


class _CheckedProfiles:
    """Separates usable profiles from faulty ones, which can have been stored while no webhook was checking."""

    def __init__(self, objects: Iterable[Object | Malformed]) -> None:
        self.faults: dict[str, str] = {}
        sound = []
        for item in objects:
            if not isinstance(item, PlacementProfile):
                assert isinstance(item, Malformed)
                self.faults[item.object.name] = item.message
            elif fault := _fault(item):
                self.faults[item.metadata.name] = fault
            else:
                sound.append(item)
        self.catalogue = Catalogue(sound)

    def placement(self, pod: ObjectMeta, namespace: str, labels: Mapping[str, str]) -> Placement:
        applying = due(self.catalogue, pod, namespace, labels)
        broken = [
            f"the PlacementProfile {n!r} is unusable: {self.faults[n]}" for n in applying.unknown if n in self.faults
        ]
        return Placement(pod, applying.profiles, "; ".join(broken) or applying.refusal(namespace))


def _fault(profile: PlacementProfile) -> str:
    try:
        check_object(profile)
        check_resources(profile.spec.resources)
    except (FieldError, Unsupported, ValueError) as error:
        return str(error)
    return ""


class Profiles:
    def __init__(self, kubernetes: Client, namespaces: Namespaces) -> None:
        self.mirror = Mirror(PlacementProfile)
        self._kubernetes = kubernetes
        self._namespaces = namespaces
        self._known, self._version = _CheckedProfiles(()), 0

    async def placement(self, request: Request, labels: Mapping[str, str]) -> Placement:
        """Raises `Unavailable`."""
        if (pod := _new_pod(request)) is None:
            return Placement()
        found = await self._of_pod(pod, request.namespace, labels)
        if found.profiles and request.builtin == "Pod":
            found = replace(found, replaced_runtime=await self._replaced_runtime(request, found))
        return found

    async def placements(self, request: Request, context: Context) -> dict[Path, Placement]:
        """For the templates that the request writes in an operator's queued object, so that quota counts them."""
        adapter, item = context.adapter, context.operated(request, request.object)
        if not (adapter and item) or request.sub_resource:
            return {}
        old = context.operated(request, request.old_object)
        if not context.queue_of(adapter, old or context.created_operated(item)):
            return {}
        return {
            path: await self._of_pod(pod, request.namespace, context.namespace_labels)
            for path, pod in pods_of_templates(adapter, item).items()
            if old is None or template_at(old, path) != template_at(item, path)
        }

    async def _of_pod(self, pod: ObjectMeta, namespace: str, labels: Mapping[str, str]) -> Placement:
        found = self._watched().placement(pod, namespace, labels)
        if not found.refusal:
            return found
        # The watches may not yet show a profile, or a namespace's label, that is a moment old.
        listed = await self._kubernetes.snapshot([PlacementProfile])
        current = _CheckedProfiles(each.object if isinstance(each, Seen) else each for each in listed)
        return current.placement(pod, namespace, await self._namespaces.read_labels(namespace))

    def _watched(self) -> _CheckedProfiles:
        if self._version != self.mirror.version:
            before, self._known, self._version = (
                self._known,
                _CheckedProfiles(self.mirror.objects.values()),
                self.mirror.version,
            )
            for name, fault in self._known.faults.items() - before.faults.items():
                logger.warning("the PlacementProfile %s is not used: %s", name, fault)
        return self._known

    async def _replaced_runtime(self, request: Request, placement: Placement) -> RuntimeScheduling | None:
        own = name = part_of(request.object, "spec").get("runtimeClassName")
        for profile in placement.profiles:
            name = profile.spec.pod_spec.get("runtimeClassName", name)
        if not own or name == own or not DNS_SUBDOMAIN.fullmatch(own):
            return None
        content = await self._kubernetes.objects.read(RuntimeClass.api_version, RuntimeClass.plural, own)
        return msgspec.convert(content, RuntimeClass).scheduling if content else None


def _new_pod(request: Request) -> ObjectMeta | None:
    """The metadata of the pod that is being made, or that a template will make."""
    kind = request.builtin
    if kind not in ("Pod", *TEMPLATES) or (kind in ("Pod", "Job") and request.old_object is not None):
        return None
    pod = msgspec.convert(part_of(request.object, *request.pod_path, "metadata"), ObjectMeta)
    return as_its_pods(pod, msgspec.convert(part_of(request.object, "metadata"), ObjectMeta)) if kind == "Job" else pod
