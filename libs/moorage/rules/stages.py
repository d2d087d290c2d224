"""An operator's pod sets as a simulation runs them: what each waits for, and which of them end the object."""

from typing import NamedTuple

from msgspec.structs import replace

from moorage.model.adapters import Test
from moorage.model.duration import parse_duration
from moorage.model.field_paths import steps_of, value_at, with_value
from moorage.model.meta import Json, part_of
from moorage.model.names import SIMULATE_RUNTIME, queueing_label
from moorage.model.pods import PodTemplate
from moorage.rules.errors import FieldError, described
from moorage.rules.operators import PodSetReading, Reading
from moorage.rules.validation import template_of


class Stage(NamedTuple):
    pod_set: PodSetReading
    template: PodTemplate
    # How many pods the earlier pod sets have, so that all the object's pods can be numbered.
    offset: int
    # The size of each group of its pods, such as one Job of a JobSet, and how many must succeed in each.
    group_size: int
    group_completions: int
    # The pod sets that it waits for, and whether each must have succeeded. If not, it is enough that it runs.
    after: dict[str, bool]
    # Whether the object succeeds by it, and whether its pods instead run until they are deleted.
    ends: bool
    serves: bool

    @property
    def completions(self) -> int:
        return self.pod_set.size // max(self.group_size, 1) * self.group_completions

    def runs(self, rank: int) -> int:
        """How many pods must succeed at this rank, one after another."""
        each, more = divmod(self.group_completions, self.group_size)
        return each + (rank % self.group_size < more)


def stages_of(reading: Reading, replica: int = 0) -> list[Stage]:
    """Raises FieldError."""
    adapter, pod_sets = reading.adapter, reading.pod_sets(replica)
    rules, root = adapter.simulated, pod_sets[0].place
    listed = root.value(rules.ends_with_from)
    named = {str(name).lower() for name in (*rules.ends_with, *(listed if isinstance(listed, list) else ()))}
    ending = [each.name for each in pod_sets if each.size and _written_name(each) in named]
    waits = [_awaited(reading, pod_sets, index) for index in range(len(pod_sets))]
    stages, offset = [], 0
    for each, after in zip(pod_sets, waits, strict=True):
        ends = bool(adapter.succeeded) and (each.name in ending or not ending)
        serves = not (ends or (adapter.succeeded and any(others.get(each.name) for others in waits)))
        size = each.indexes[-1].size if each.indexes and rules.completions else each.size
        completions = max(each.place.number(rules.completions, size), size)
        stages.append(Stage(each, _template(each), offset, size, completions, after, ends, serves))
        offset += each.size
    return stages


def queues_its_jobs(reading: Reading) -> bool:
    """Whether it is in no queue, but a template between it and its pods is. A simulation makes no such Jobs."""
    if queueing_label(reading.item.metadata.labels, "queue-name", kueue=True):
        return False
    try:
        between = [
            (each.place, each.path[:length]) for each in reading.pod_sets() for length in range(2, len(each.path))
        ]
    except FieldError:
        return False
    labels = (part_of(value_at(place.whole, path), "metadata", "labels") for place, path in between)
    return any(queueing_label(each, "queue-name", kueue=True) for each in labels)


def satisfying(whole: Json, test: Test) -> Json:
    """A copy of the object's JSON for which the test holds."""
    if test.condition:
        path, value = ("status", "conditions", f"type={test.condition}", "status"), str(not test.negated)
        whole = with_value(whole, path, value)
    else:
        whole = with_value(whole, steps_of(test.path), None if test.negated else next(iter(test.among), True))
    return satisfying(whole, test.also) if test.also else whole


def _written_name(pod_set: PodSetReading) -> str:
    """Several pod sets have the same one, if each group of its pods gets a domain to itself."""
    return pod_set.place.name.lower()


def _awaited(reading: Reading, pod_sets: list[PodSetReading], index: int) -> dict[str, bool]:
    """A late pod set that names no others waits for those before it, and for all that are not late."""
    own, path = pod_sets[index], reading.adapter.simulated.depends_on
    earlier = [each for each in pod_sets[:index] if _written_name(each) != _written_name(own)]
    if not (listed := own.place.value(path)):
        others = (*earlier, *(each for each in pod_sets[index:] if not each.late)) if own.late else ()
        # One that itself waits for another to succeed would hold this one up, though nothing says that it must.
        return {each.name: False for each in others if not each.place.value(path)}
    after: dict[str, bool] = {}
    for entry in listed if isinstance(listed, list) else [listed]:
        name, status = part_of(entry).get("name"), part_of(entry).get("status")
        if not (found := [each for each in earlier if _written_name(each) == str(name).lower()]):
            raise FieldError(f"expected the name of an earlier pod set, got {described(name)}", *own.place.steps(path))
        if status not in ("Ready", "Complete"):
            raise FieldError(f"expected the status Ready or Complete, got {described(status)}", *own.place.steps(path))
        after |= {each.name: status == "Complete" for each in found}
    return after


def _template(pod_set: PodSetReading) -> PodTemplate:
    """It takes the runtime of the nearest template around it that has one, such as that of a JobSet's Job."""
    template = template_of(pod_set)
    for length in range(len(pod_set.path), 1, -1):
        path = (*pod_set.path[:length], "metadata", "annotations", SIMULATE_RUNTIME)
        if (runtime := value_at(pod_set.place.whole, path)) is not None:
            try:
                parse_duration(str(runtime))
            except ValueError as error:
                raise FieldError(str(error), *path) from None
            annotations = template.metadata.annotations | {SIMULATE_RUNTIME: str(runtime)}
            return replace(template, metadata=replace(template.metadata, annotations=annotations))
    return template
