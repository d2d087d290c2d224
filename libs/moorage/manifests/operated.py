"""Loads operators' objects: those of the kinds that have an adapter, TrainJobs' runtimes, and PodGroups."""

from collections.abc import Iterable, Iterator, Sequence

from moorage.manifests import input_limits
from moorage.model.adapters import POD_GROUP_KIND, Adapter, OperatorObject, built_in_adapters
from moorage.model.meta import Json, Object, part_of, qualified
from moorage.model.names import SIMULATE_RUNTIME, SIMULATE_RUNTIMES
from moorage.model.queue_labels import key_used
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError, Unsupported, shown
from moorage.rules.naming import in_namespace
from moorage.rules.operators import Reading
from moorage.rules.spelling import near_miss
from moorage.rules.stages import queues_its_jobs, stages_of
from moorage.rules.training_runtimes import RUNTIME_KINDS
from moorage.rules.validation import operator_faults, pod_group_faults, raise_first


class OperatorKinds:
    def __init__(self, adapters: Sequence[Adapter] | None = None) -> None:
        adapters = built_in_adapters() if adapters is None else adapters
        self.adapters: dict[type[Object], Adapter] = {each.object_kind: each for each in adapters}
        kinds = (*(each.object_kind for each in adapters), *RUNTIME_KINDS, POD_GROUP_KIND)
        self._kinds = {kind.__name__: kind for kind in kinds}
        self._runtimes: dict[tuple[type[Object], str], OperatorObject] = {}

    def checked(self, content: Json) -> OperatorObject | None:
        """None for any other kind. Raises FieldError or Unsupported."""
        if (kind := self._kind_of(content)) is None:
            return None
        item = in_namespace(decode(content, kind))
        if adapter := self.adapters.get(kind):
            raise_first(item, operator_faults(adapter, item, kueue=True, offline=True))
        elif kind is POD_GROUP_KIND:
            raise_first(item, pod_group_faults(item, kueue=True))
        else:
            self._runtimes.setdefault((kind, qualified(item.metadata.namespace, item.metadata.name)), item)
        return item

    def knows(self, content: Json) -> bool:
        return (kind := self._kinds.get(content["kind"])) is not None and kind.api_version == content["apiVersion"]

    def makes_queued_jobs(self, item: Object) -> bool:
        """Whether it is in no queue itself, but the Jobs that its operator would make are."""
        adapter = self.adapters.get(type(item))
        return bool(adapter and isinstance(item, OperatorObject) and queues_its_jobs(Reading(adapter, item)))

    def pods_asked(self, item: OperatorObject) -> int:
        """How many pods its operator will make. It is asked once all is read, so a TrainJob is checked again here.

        Raises FieldError or Unsupported.
        """
        if (adapter := self.adapters.get(type(item))) is None:
            return 0
        if adapter.merge:
            raise_first(item, operator_faults(adapter, item, kueue=True, offline=True, lookup=self._lookup))
        reading = Reading(adapter, item, self._lookup)
        try:
            reading.pod_sets()
        except FieldError:
            # That is no fault in one that is in no queue, or that waits for its runtime.
            return 0
        count = sum(each.completions for each in stages_of(reading)) * (reading.replicas or 1)
        if count > input_limits.COPIES:
            raise FieldError(f"its {count:,} pods are above the limit of {input_limits.COPIES:,}", "spec")
        return count

    def warnings(self, item: OperatorObject) -> Iterator[str]:
        """An object that has an owner gets no warnings, since a controller wrote it and not the user."""
        if (adapter := self.adapters.get(type(item))) is None or item.metadata.owner_references:
            return
        try:
            stages = stages_of(Reading(adapter, item, self._lookup))
        except FieldError as error:
            yield f"it can make no pods: {error}"
            return
        marks: Iterable[str] = (
            *item.metadata.annotations,
            *(key for each in stages for key in each.template.metadata.annotations),
        )
        if not adapter.succeeded and {SIMULATE_RUNTIME, SIMULATE_RUNTIMES}.intersection(marks):
            yield f"a {adapter.kind} never finishes, so its runtime does nothing; moorage.dev/simulate-delete ends it"

    def _lookup(self, kind: type[OperatorObject], name: str) -> OperatorObject | None:
        return self._runtimes.get((kind, name))

    def _kind_of(self, content: Json) -> type[OperatorObject] | None:
        """Another version or spelling of a known kind is passed over like any unknown kind, unless it is in a queue."""
        api_version, name, kind = content["apiVersion"], content["kind"], self._kinds.get(content["kind"])
        if self.knows(content):
            return kind
        if key_used(part_of(content, "metadata", "labels"), "queue-name", kueue=True):
            group = api_version.partition("/")[0]
            siblings = [name for name, each in self._kinds.items() if each.api_version.startswith(f"{group}/")]
            if kind and name in siblings:
                raise Unsupported(f"Moorage supports a {name} of {kind.api_version}, and not of {shown(api_version)}")
            if meant := near_miss(name, siblings):
                raise Unsupported(f"Moorage does not support the kind {shown(name)}; did you mean {meant}?")
        return None
