"""What Moorage's webhook does to the work and the PlacementProfiles that a simulation creates."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from moorage.config.placement_profiles import check_profile
from moorage.config.settings import Settings
from moorage.config.webhook import WebhookSettings
from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import Job
from moorage.model.errors import BadInput
from moorage.model.field_paths import with_value
from moorage.model.meta import Object, ObjectMeta
from moorage.model.names import queueing_label
from moorage.model.pods import Pod, PodSpec, PodTemplate
from moorage.model.profiles import APPLIED_PROFILES, Catalogue, PlacementProfile
from moorage.rules.apply_profiles import as_its_pods, due, pods_of_templates, profiled, profiled_template, receipt
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError
from moorage.rules.mutation import Work, made_by, mutate, mutate_operated, scheduled, template_at

Made = TypeVar("Made", bound=Pod | PodTemplate)


class Webhook:
    """An object with a uid comes from a dump, and has been through its own cluster's webhooks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scheduler_names = [profile.name for profile in settings.profiles]
        self._everywhere = replace(settings.queueing, managed_namespaces=())
        # The registration leaves these out.
        self._unseen = ("kube-system", (settings.webhook or WebhookSettings()).namespace)
        self._catalogue = Catalogue()
        # Replicas share a spec, and so its merge. The entry holds that spec, so that no other can take its id.
        self._merged: dict[tuple[int, bool, str], tuple[PodSpec, PodSpec, str]] = {}

    def accept(self, profile: PlacementProfile) -> None:
        """Raises BadInput."""
        check_profile(profile, self._settings)
        self._catalogue = Catalogue((*self._catalogue.by_name.values(), profile))

    def forget(self, name: str) -> None:
        self._catalogue = Catalogue(each for other, each in self._catalogue.by_name.items() if other != name)
        self._merged.clear()

    def with_profiles(self, item: Work, namespace_labels: Mapping[str, str]) -> Work:
        """Raises BadInput."""
        namespace = item.metadata.namespace
        if item.metadata.uid or namespace in self._unseen:
            return item
        if isinstance(item, Job):
            template = item.spec.template
            template = self._profiled(
                template, as_its_pods(template.metadata, item.metadata), namespace, namespace_labels
            )
            return replace(item, spec=replace(item.spec, template=template))
        return self._profiled(item, item.metadata, namespace, namespace_labels)

    def _due(self, pod: ObjectMeta, namespace: str, labels: Mapping[str, str]) -> Sequence[PlacementProfile]:
        applying = due(self._catalogue, pod, namespace, labels)
        if applying.unknown or applying.forbidden:
            raise BadInput(applying.refusal(namespace))
        return applying.profiles

    def _profiled(self, made: Made, pod: ObjectMeta, namespace: str, labels: Mapping[str, str]) -> Made:
        if not (profiles := self._due(pod, namespace, labels)):
            return made
        names = ", ".join(profile.metadata.name for profile in profiles)
        key = (id(made.spec), made_by(pod, "Job"), names)
        if key not in self._merged:
            if len(self._merged) >= 4096:
                self._merged.clear()
            plain = msgspec.json.decode(msgspec.json.encode(made.spec))
            try:
                spec = decode(profiled(plain, pod, [each.spec for each in profiles], self._scheduler_names), PodSpec)
            except FieldError as error:
                raise BadInput(f"with the PlacementProfile {names}: {error.under('spec')}") from None
            self._merged[key] = made.spec, spec, receipt(profiles)
        _, spec, applied = self._merged[key]
        annotations = made.metadata.annotations | {APPLIED_PROFILES: applied}
        return replace(made, spec=spec, metadata=replace(made.metadata, annotations=annotations))

    def admit(self, item: Work, namespace_labels: Mapping[str, str], *, has_default_queue: bool) -> Work:
        if item.metadata.uid:
            return item
        if isinstance(item, Pod) and item.spec.node_name and not item.metadata.generate_name:
            # In a file, this is how to say that a pod is running already.
            return item
        return mutate(item, **self._terms(item, namespace_labels), has_default_queue=has_default_queue)

    def admit_operated(
        self, adapter: Adapter, item: OperatorObject, namespace_labels: Mapping[str, str], *, has_default_queue: bool
    ) -> OperatorObject:
        if item.metadata.uid:
            return item
        terms = self._terms(item, namespace_labels)
        made = mutate_operated(adapter, item, **terms, has_default_queue=has_default_queue)
        if made is item or (namespace := item.metadata.namespace) in self._unseen:
            return made
        # Its templates get their profiles now, so that quota counts them.
        for path, pod in pods_of_templates(adapter, item).items():
            if profiles := self._due(pod, namespace, namespace_labels):
                template = profiled_template(template_at(item, path), pod, profiles, self._scheduler_names)
                item = replace(item, spec=with_value(item.spec, path[1:], template))
        return mutate_operated(adapter, item, **terms, has_default_queue=has_default_queue)

    def admit_owned(self, pod: Pod) -> Pod:
        """For a pod of an operator's object that is in a queue."""
        return pod if pod.metadata.uid else replace(pod, spec=scheduled(pod.spec, self._scheduler_names, gated=False))

    def _terms(self, item: Object, namespace_labels: Mapping[str, str]) -> dict[str, Any]:
        settings = self._settings
        # Offline, Kueue's label counts in every namespace.
        labelled = settings.claim_every_pod and queueing_label(item.metadata.labels, "queue-name", kueue=True)
        return {
            "queueing": self._everywhere if labelled else settings.queueing,
            "kueue_labels": settings.kueue_labels,
            "scheduler_names": self._scheduler_names,
            "namespace_labels": namespace_labels,
        }
