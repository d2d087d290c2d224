"""What Moorage's webhook does to the Jobs and pods that a simulation creates."""

from collections.abc import Mapping

from msgspec.structs import replace

from moorage.model.mutation import Work, mutate
from moorage.model.names import queueing_label
from moorage.runtime.settings import Settings


class Webhook:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scheduler_names = [profile.name for profile in settings.profiles]
        self._everywhere = replace(settings.queueing, managed_namespaces=())

    def admit(self, item: Work, namespace_labels: Mapping[str, str], *, has_default_queue: bool) -> Work:
        """An object with a uid comes from a dump, and has been through its own cluster's webhooks."""
        if item.metadata.uid:
            return item
        settings = self._settings
        # Offline, Kueue's label counts in every namespace.
        labelled = settings.claim_every_pod and queueing_label(item.metadata.labels, "queue-name", kueue=True)
        return mutate(
            item,
            queueing=self._everywhere if labelled else settings.queueing,
            kueue_labels=settings.kueue_labels,
            scheduler_names=self._scheduler_names,
            namespace_labels=namespace_labels,
            has_default_queue=has_default_queue,
        )
