"""Builds an operator's object that has given pod sets. This is the reverse of reading it through its adapter."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events import audit
from moorage.model.adapters import Adapter, OperatorObject, PodSetRule, Test
from moorage.model.field_paths import steps_of, with_value
from moorage.model.meta import Json, ObjectMeta, part_of
from moorage.rules.errors import FieldError
from moorage.rules.operators import Reading
from moorage.rules.stages import satisfying
from moorage.rules.training_runtimes import RUNTIME
from moorage.rules.validation import operator_faults


class Written(NamedTuple):
    item: OperatorObject
    # Only a TrainJob has one.
    runtime: OperatorObject | None

    def reading(self, adapter: Adapter) -> Reading:
        return Reading(adapter, self.item, lambda kind, name: self.runtime)


def write(
    adapter: Adapter,
    metadata: ObjectMeta,
    pod_sets: Sequence[tuple[audit.PodSet, Json]],
    whole: Json,
    runtime_name: str,
) -> Written | None:
    """None if this adapter cannot give these pod sets, or if they would be refused.

    Each comes with its template. `whole` has any other fields that the object is to have.
    """
    for pod_set, template in pod_sets:
        fitting = (rule for rule in adapter.pod_sets if rule.name == pod_set.name or (rule.each and not rule.name))
        if (rule := min(fitting, key=lambda rule: not rule.name, default=None)) is None:
            return None
        whole = _with_pod_set(whole, rule, pod_set, template)
    wanted = [(each.name, each.pods) for each, _ in pod_sets]
    try:
        reading = _written(adapter, metadata, whole, runtime_name).reading(adapter)
        # By default an operator may add a pod set, such as a RayJob's submitter, or lack what Moorage needs.
        unwanted = [each.rule.when for each in reading.pod_sets() if each.name not in dict(wanted)]
        unwanted += (each.when for each in adapter.refuse if each.feature in reading.refused_features)
        for test in filter(None, unwanted):
            whole = satisfying(whole, _opposite(test))
        made = _written(adapter, metadata, whole, runtime_name)
        found = [(each.name, each.size) for each in made.reading(adapter).pod_sets()]
    except FieldError:
        return None
    faults = operator_faults(adapter, made.item, kueue=True, offline=True, lookup=lambda kind, name: made.runtime)
    return made if found == wanted and next(faults, None) is None else None


def _opposite(test: Test) -> Test:
    return replace(test, negated=not test.negated, also=None)


def _with_pod_set(whole: Json, rule: PodSetRule, pod_set: audit.PodSet, template: Json) -> Json:
    place, name = steps_of(rule.each), pod_set.name
    if rule.each:
        key = next((each for each in rule.order if each.lower() == name), name)
        place += (f"{rule.name_from}={name}" if rule.name_from else key,)
    made: Json = with_value(whole, (*place, *steps_of(rule.template)), template)
    sizes = [pod_set.pods, *[1] * len(rule.count)]
    if len(rule.count) > 1 and rule.count[0].done and (group := pod_set.group_size or pod_set.pods):
        sizes[:2] = pod_set.pods // group, group
    for factor, size in zip(rule.count, sizes, strict=False):
        made = with_value(made, (*place, *steps_of(factor.path)), size + factor.minus)
    return made


def _written(adapter: Adapter, metadata: ObjectMeta, whole: Json, runtime_name: str) -> Written:
    spec, runtime = part_of(whole, "spec"), None
    if adapter.merge:
        named = ObjectMeta(name=runtime_name, namespace=metadata.namespace)
        runtime = RUNTIME(metadata=named, spec={"template": whole.get("jobSet")})
        spec = spec | {"runtimeRef": {"kind": RUNTIME.__name__, "name": runtime_name}}
    metadata = replace(metadata, annotations=metadata.annotations | part_of(whole, "metadata", "annotations"))
    return Written(adapter.object_kind(metadata=metadata, spec=spec), runtime)
