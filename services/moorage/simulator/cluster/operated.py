"""Reads the operators' objects of a simulation, for their operator and for the kubelet."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.field_paths import with_value
from moorage.model.meta import Json, Object
from moorage.model.names import ADMISSION, queueing_label
from moorage.model.pods import Pod
from moorage.rules.api_defaults import ApiDefaults
from moorage.rules.errors import FieldError
from moorage.rules.operators import Reading, as_job, pod_set_of, rank_of
from moorage.rules.stages import Stage, stages_of


class Member(NamedTuple):
    """Where a pod stands in the object that controls it."""

    owner: OperatorObject
    replica: int
    stage: Stage
    # -1 if its labels give none.
    rank: int


class Operated:
    def __init__(self, adapters: Sequence[Adapter], get: Callable[[Any, tuple[str, str]], Any]) -> None:
        self.adapters = {each.kind: each for each in adapters}
        self._get = get
        # By uid and replica, with the spec that they were read from.
        self._stages: dict[tuple[str, int], tuple[Json, list[Stage]]] = {}

    def adapter_of(self, item: Object) -> Adapter | None:
        adapter = self.adapters.get(type(item).__name__)
        return adapter if adapter and type(item) is adapter.object_kind else None

    def reading(self, item: OperatorObject) -> Reading:
        return Reading(self.adapters[type(item).__name__], item, self._lookup)

    def stages(self, item: OperatorObject, replica: int) -> list[Stage]:
        """There are none if it cannot be read, as when a TrainJob's runtime is missing. The watcher says why."""
        key = item.metadata.uid, replica
        if key not in self._stages or self._stages[key][0] is not item.spec:
            try:
                self._stages[key] = item.spec, stages_of(self.reading(item), replica)
            except FieldError:
                return []
        return self._stages[key][1]

    def member(self, pod: Pod) -> Member | None:
        """None unless its controller is an operator's object that exists, and it is of one of that one's pod sets."""
        ref, labels = pod.metadata.controller, pod.metadata.labels
        if ref is None or (adapter := self.adapters.get(ref.kind)) is None:
            return None
        owner = self._get(adapter.object_kind, (pod.metadata.namespace, ref.name))
        text = labels.get(adapter.replicas.index_label, "") if adapter.replicas else "0"
        if owner is None or ref.uid not in ("", owner.metadata.uid) or not text.isdecimal():
            return None
        stages = self.stages(owner, int(text))
        pod_set = pod_set_of([each.pod_set for each in stages], labels)
        stage = next((each for each in stages if each.pod_set is pod_set), None)
        return stage and Member(owner, int(text), stage, rank_of(stage.pod_set, labels))

    def has_queued_owner(self, pod: Pod) -> bool:
        return (member := self.member(pod)) is not None and is_queued(member.owner)

    def _lookup(self, kind: type[OperatorObject], id: str) -> OperatorObject | None:
        namespace, _, name = id.rpartition("/")
        found: OperatorObject | None = self._get(kind, (namespace, name))
        return found


def is_queued(item: Object) -> bool:
    metadata = item.metadata
    return bool(queueing_label(metadata.labels, "queue-name", kueue=True)) or ADMISSION in metadata.annotations


def with_added_tolerations(reading: Reading, defaults: ApiDefaults) -> OperatorObject:
    """Its templates get what the API server would add to its pods, as a Job's do."""
    item = reading.item
    with suppress(FieldError):
        for pod_set in reading.pod_sets():
            if pod_set.is_written and (added := defaults.job(job := as_job(reading, pod_set))) is not job:
                tolerations = msgspec.json.decode(msgspec.json.encode(added.spec.template.spec.tolerations))
                item = replace(
                    item, spec=with_value(item.spec, (*pod_set.path[1:], "spec", "tolerations"), tolerations)
                )
    return item
