"""Reads an operator's object through its adapter. The watcher, the webhook and the simulator all ask here."""

from collections.abc import Iterator, Mapping
from functools import reduce
from hashlib import sha1
from math import prod
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import NAME, Adapter, Exclusive, Factor, OperatorObject, PodSetRule, Test
from moorage.model.affinity import REQUIRED_FIELD
from moorage.model.controllers import Job, JobSpec
from moorage.model.field_paths import ROOT, steps_of, value_at, with_value
from moorage.model.meta import Json, Path
from moorage.model.pods import PodSpec, PodTemplate
from moorage.model.selectors import LabelSelector
from moorage.rules.errors import FieldError, described, problem_with_path
from moorage.rules.training_runtimes import Lookup, job_set_of

# Every pod is stamped with all its workload's pod sets, so there cannot be many.
MOST_POD_SETS = 32
MOST_REPLICAS = 10_000


class Index(NamedTuple):
    """A label that numbers a pod set's pods along one factor of its count."""

    label: str
    first: int
    size: int


class PodSetReading(NamedTuple):
    name: str
    # Where its template is in the object, or would be. The template is not decoded, and may be the adapter's default.
    path: Path
    template: Json
    # Its number of pods, and how many of them have yet to succeed.
    size: int
    left: int
    pod_labels: dict[str, str]
    # The most significant comes first.
    indexes: tuple[Index, ...]
    late: bool
    replaces_late: bool
    # False if the template is not in the object itself, so only the objects that its operator makes can be changed.
    is_written: bool
    rule: PodSetRule
    place: "_Place"


class _Place(NamedTuple):
    """Where a rule's paths start."""

    whole: Json
    path: Path = ()
    name: str = ""

    def steps(self, path: str) -> Path:
        steps = steps_of(path)
        steps = tuple(step.replace(NAME, self.name) for step in steps) if NAME in path else steps
        return steps if path.startswith(ROOT) else (*self.path, *steps)

    def value(self, path: str) -> Any:
        return value_at(self.whole, self.steps(path)) if path else None

    def holds(self, test: Test) -> bool:
        if test.condition:
            found = value_at(self.whole, ("status", "conditions", f"type={test.condition}", "status")) == "True"
        else:
            found = self.value(test.path) in test.among if test.among else bool(self.value(test.path))
        return found != test.negated and (test.also is None or self.holds(test.also))

    def number(self, path: str, default: int) -> int:
        if (value := self.value(path)) is None:
            return default
        if type(value) is not int or not 0 <= value < 2**31:
            raise FieldError(f"expected a whole number that is not negative, got {described(value)}", *self.steps(path))
        return value

    def factor(self, factor: Factor) -> int:
        value = max(self.number(factor.path, factor.default), self.number(factor.at_least, 0))
        return max(min(value, self.number(factor.at_most, value)) - factor.minus, 0)


class Reading:
    """One object. Whatever must read a count or a template raises FieldError if the object does not have it right."""

    def __init__(self, adapter: Adapter, item: OperatorObject, lookup: Lookup = lambda kind, name: None) -> None:
        self.adapter = adapter
        self.item = item
        self._lookup = lookup
        metadata = {"labels": item.metadata.labels, "annotations": item.metadata.annotations}
        self._root = _Place({"metadata": metadata, "spec": item.spec, "status": item.status})

    @property
    def suspended(self) -> bool:
        return self._root.value(self.adapter.suspend) is True

    @property
    def outcome(self) -> str:
        """The same as a Job's: "Complete", "Failed", or "" if it has not finished."""
        if any(map(self._root.holds, self.adapter.succeeded)):
            return "Complete"
        return "Failed" if any(map(self._root.holds, self.adapter.failed)) else ""

    @property
    def refused_features(self) -> list[str]:
        return [each.feature for each in self.adapter.refuse if self._root.holds(each.when)]

    @property
    def deadline_seconds(self) -> int | None:
        seconds = self._root.value(self.adapter.deadline) if self.adapter.deadline else None
        return seconds if type(seconds) is int and 0 < seconds < 2**63 else None

    @property
    def replicas(self) -> int | None:
        """How many workloads it is. None for a kind whose object is always one."""
        if (rule := self.adapter.replicas) is None:
            return None
        if (count := max(map(self._root.factor, rule.count))) > MOST_REPLICAS:
            raise FieldError(f"{count:,} is above the limit of {MOST_REPLICAS:,}", *steps_of(rule.count[0].path))
        return count

    def pod_sets(self, replica: int = 0) -> list[PodSetReading]:
        """Each template is as its pods will have it, with what the operator adds to the object's own."""
        root = self._root
        if self.adapter.merge:
            root = _Place(root.whole | {"jobSet": job_set_of(self.item, self._lookup)})
        found: dict[str, PodSetReading] = {}
        keys: dict[str, str] = {}
        for rule in self.adapter.pod_sets:
            for place in _places(root, rule):
                if place.name.lower() in found:
                    raise FieldError(f"there are two pod sets named {place.name.lower()}", *place.path)
                if len(found) == MOST_POD_SETS:
                    raise FieldError(f"there are more pod sets than the limit of {MOST_POD_SETS}", *place.path)
                found[place.name.lower()] = _pod_set(place, rule)
                if key := _exclusive_key(place, self.adapter.exclusive):
                    keys[place.name.lower()] = key
        if not found:
            raise FieldError("is required", *steps_of(self.adapter.pod_sets[0].each or "spec"))
        return self._kept_apart(list(found.values()), keys, replica) if keys else list(found.values())

    def _kept_apart(self, pod_sets: list[PodSetReading], keys: dict[str, str], replica: int) -> list[PodSetReading]:
        """Makes each group of pods that gets a domain to itself a pod set, unless that would be too many."""
        exclusive, metadata, made = cast(Exclusive, self.adapter.exclusive), self.item.metadata, []
        is_split = self.adapter.replicas is None
        if is_split and sum(_groups(each) if each.name in keys else 1 for each in pod_sets) > MOST_POD_SETS:
            return pod_sets
        for each in pod_sets:
            if each.name not in keys:
                made.append(each)
                continue
            for index in range(_groups(each)) if is_split else (replica,):
                fields = {"namespace": metadata.namespace, "object": metadata.name, "name": each.name, "index": index}
                text = reduce(
                    lambda text, name: text.replace(f"{{{name[0]}}}", str(name[1])), fields.items(), exclusive.hash_of
                )
                template = _exclusive(each.template, exclusive, keys[each.name], text)
                made.append(
                    (_group(each, index) if is_split and _groups(each) > 1 else each)._replace(template=template)
                )
        return made


def _exclusive_key(place: _Place, exclusive: Exclusive | None) -> str:
    if exclusive is None or (exclusive.unless and place.holds(exclusive.unless)):
        return ""
    return next((key for key in map(place.value, exclusive.topology_key) if key and isinstance(key, str)), "")


def _groups(pod_set: PodSetReading) -> int:
    return pod_set.indexes[0].size if pod_set.indexes else 1


def _group(pod_set: PodSetReading, index: int) -> PodSetReading:
    """Its status does not say which groups are done, so each keeps its quota to the end."""
    first, size = pod_set.indexes[0], pod_set.size // _groups(pod_set)
    labels = pod_set.pod_labels | {first.label: str(first.first + index)}
    return pod_set._replace(
        name=f"{pod_set.name}-{index}", size=size, left=size, pod_labels=labels, indexes=pod_set.indexes[1:]
    )


def _exclusive(template: Json, exclusive: Exclusive, key: str, text: str) -> Json:
    """The operator gives these terms to a group's first pod, and its domain to the others, which comes to the same."""
    label, value = exclusive.label, sha1(text.encode(), usedforsecurity=False).hexdigest()
    own, others = ({"key": label, "operator": operator, "values": [value]} for operator in ("In", "NotIn"))
    selected = {"podAffinity": [own], "podAntiAffinity": [{"key": label, "operator": "Exists"}, others]}
    for field, expressions in selected.items():
        path = "spec", "affinity", field, REQUIRED_FIELD
        term = {"topologyKey": key, "labelSelector": {"matchExpressions": expressions}}
        term |= {"namespaceSelector": {}} if exclusive.all_namespaces else {}
        written = value_at(template, path)
        template = with_value(template, path, [*(written if isinstance(written, list) else ()), term])
    marked: Json = with_value(template, ("metadata", "labels", label), value)
    return marked


def _places(root: _Place, rule: PodSetRule) -> Iterator[_Place]:
    items, start = root.value(rule.each), root.steps(rule.each)
    if not rule.each:
        keys = [""]
    elif isinstance(items, dict):
        keys = sorted(items, key=lambda key: (rule.order.index(key) if key in rule.order else len(rule.order), key))
    elif isinstance(items, list | None):
        keys = [str(index) for index in range(len(items or ()))]
    else:
        raise FieldError(f"expected a list or a mapping, got {described(items)}", *start)
    for key in keys:
        place = _Place(root.whole, (*start, key) if rule.each else ())
        name = rule.name or (place.value(rule.name_from) if rule.name_from else key)
        if not (isinstance(name, str) and 0 < len(name) <= 63) or "#" in name:
            raise FieldError(f"expected a name, got {described(name)}", *place.steps(rule.name_from))
        if rule.when is None or place._replace(name=name).holds(rule.when):
            yield place._replace(name=name)


def _pod_set(place: _Place, rule: PodSetRule) -> PodSetReading:
    template = place.value(rule.template) or rule.default_template
    if not isinstance(template, dict):
        problem = "is required" if template is None else f"expected a mapping, got {described(template)}"
        raise FieldError(problem, *place.steps(rule.template))
    for index, sidecar in enumerate(each for each in rule.sidecars if place.holds(each.when)):
        container = {"name": f"sidecar-{index}", "resources": {"requests": msgspec.to_builtins(sidecar.requests)}}
        template = with_value(template, ("spec", "containers", f"name={container['name']}"), container)
    name, sizes = place.name.lower(), [place.factor(each) for each in rule.count]
    return PodSetReading(
        name=name,
        path=place.steps(rule.template),
        template=template,
        size=prod(sizes),
        left=prod(max(size - place.number(each.done, 0), 0) for each, size in zip(rule.count, sizes, strict=True)),
        pod_labels={key: value.replace(NAME, name) for key, value in rule.pod_labels.items()},
        indexes=tuple(
            Index(each.index_label, each.first_index, size) for each, size in zip(rule.count, sizes, strict=True)
        ),
        late=any(map(place.holds, rule.late)),
        replaces_late=any(map(place.holds, rule.replaces_late)),
        is_written=bool(place.value(rule.template)) and place.steps(rule.template)[0] == "spec",
        rule=rule,
        place=place,
    )


def as_job(reading: Reading, pod_set: PodSetReading | None) -> Job:
    """A Job with the object's metadata that would make the pod set's pods, so that all a Job's rules can be applied.

    With no pod set it makes none. Raises FieldError.
    """
    metadata, template, size = reading.item.metadata, PodTemplate(PodSpec(())), pod_set.size if pod_set else 0
    if pod_set:
        try:
            template = msgspec.convert(pod_set.template, PodTemplate)
        except msgspec.ValidationError as error:
            raise FieldError(problem_with_path(error), *pod_set.path) from None
        own = pod_set.pod_labels | ({label: metadata.name} if (label := reading.adapter.name_label) else {})
        template = replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | own))
    # With a selector, a Job adds no labels of its own to its pods.
    spec = JobSpec(template, LabelSelector(), size, size, suspend=reading.suspended)
    return Job(metadata=metadata, spec=replace(spec, active_deadline_seconds=reading.deadline_seconds))


def pod_set_of(pod_sets: list[PodSetReading], labels: Mapping[str, str]) -> PodSetReading | None:
    """The pod set of a pod with these labels. Operators differ in the case of a pod set's name, so that is ignored."""
    matching = (
        each for each in pod_sets if all(labels.get(key, "").lower() == value for key, value in each.pod_labels.items())
    )
    return max(matching, key=lambda each: len(each.pod_labels), default=None)


def rank_of(pod_set: PodSetReading, labels: Mapping[str, str]) -> int:
    """A pod's place in its pod set, or -1 if its labels do not give one."""
    rank = 0
    for index in pod_set.indexes:
        if index.size > 1:
            text = labels.get(index.label, "")
            if not (text.isdecimal() and 0 <= int(text) - index.first < index.size):
                return -1
            rank = rank * index.size + int(text) - index.first
    return rank


def labels_of(pod_set: PodSetReading, rank: int) -> dict[str, str]:
    """The labels from which `pod_set_of` and `rank_of` give this pod set and this rank."""
    labels = dict(pod_set.pod_labels)
    for index in reversed(pod_set.indexes):
        rank, place = divmod(rank, max(index.size, 1))
        labels |= {index.label: str(index.first + place)} if index.label else {}
    return labels
