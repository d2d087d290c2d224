"""Works out which tolerations the API server will add to the pods of a namespace's Jobs.

No API says which admission plugins run. So a Job is planned as if ExtendedResourceToleration did, until a pod shows
that it does not. The opposite guess would never be corrected, since a Job that waits makes no pods. Each namespace
learns from its own pods alone, so that no tenant's pods can keep another's Jobs waiting.
"""

from typing import NamedTuple

from moorage.config.settings import Settings
from moorage.model.cluster import Namespace
from moorage.model.meta import Object
from moorage.model.pods import Pod, PodSpec
from moorage.model.taints import Toleration
from moorage.rules.added_tolerations import for_extended_resources, lacking, of_namespace


class Added(NamedTuple):
    """What the pods of one namespace are expected to be given."""

    for_resources: bool
    defaults: tuple[Toleration, ...] = ()

    def to(self, spec: PodSpec) -> tuple[Toleration, ...]:
        wanted = self.defaults + (for_extended_resources(spec) if self.for_resources else ())
        return lacking(spec.tolerations, wanted) if wanted else ()


class ExpectedTolerations:
    def __init__(self, settings: Settings) -> None:
        # A simulated API server knows its own plugins, and puts what they add into each Job's template.
        self._live = settings.live
        self._usual = Added(for_resources=settings.live)
        self._by_namespace: dict[str, Added] = {}

    def of(self, namespace: str) -> Added:
        return self._by_namespace.get(namespace, self._usual)

    def learn(self, item: Object) -> bool:
        """Returns whether this has changed what is expected in the object's namespace."""
        if isinstance(item, Pod) and self.of(item.metadata.namespace).for_resources:
            wanted = for_extended_resources(item.spec)
            if wanted and not item.metadata.unreadable and lacking(item.spec.tolerations, wanted):
                return self._set(
                    item.metadata.namespace, self.of(item.metadata.namespace)._replace(for_resources=False)
                )
        elif isinstance(item, Namespace) and self._live:
            return self._set(item.metadata.name, self.of(item.metadata.name)._replace(defaults=of_namespace(item)))
        return False

    def forget(self, namespace: str) -> None:
        self._by_namespace.pop(namespace, None)

    def _set(self, namespace: str, added: Added) -> bool:
        if added == self.of(namespace):
            return False
        self._by_namespace[namespace] = added
        return True
