"""Respells Kueue's labels and annotations as Moorage's, on work of any kind and in whatever selects it by them."""

import re
from typing import Any

from moorage.model.meta import Json, part_of
from moorage.model.names import GROUP, KUEUE_GATES, KUEUE_GROUP, SCHEDULER
from moorage.model.provisioning import KUEUE_PARAMETER, PARAMETER
from moorage.model.queue_labels import (
    ANNOTATIONS,
    GROUP_KEYS,
    KUEUE_BOOKKEEPING,
    KUEUE_PARENT,
    LABELS,
    kueues_group_counts,
)
from moorage.rules.errors import FieldError, shown
from moorage.rules.queueing_labels import INHERITING, inherited_labels

_RENAMED = {f"{KUEUE_GROUP}/{name}": f"{GROUP}/{name}" for name in (*LABELS, *ANNOTATIONS)}
_QUEUE, _KUEUE_QUEUE = f"{GROUP}/queue-name", f"{KUEUE_GROUP}/queue-name"
_SELECTORS = ("selector", "labelSelector", "podSelector", "matchLabelKeys", "mismatchLabelKeys")
# As the downward API names one label or annotation.
_FIELD_PATH = re.compile(r"(?<=\[')[^']*(?='\]$)")
_DEFAULT_SCHEDULERS = (None, "", "default-scheduler")


class Relabelling:
    """Of one object. Raises FieldError."""

    def __init__(self, content: Json, *, is_work: bool = False) -> None:
        """`is_work` is for an operator's object, which may be queued though it has no template, as a TrainJob is."""
        self._is_work = is_work
        self.warnings: list[str] = []
        # The pods and pod templates in `result` that are in a queue, by their own label or their owner's.
        self.queued: list[Json] = []
        self.result: Json = self._part(content, {})
        self._hand_down()

    def _part(self, value: Any, above: Json) -> Any:
        """`above` holds the labels of the objects and templates that this is a part of."""
        if isinstance(value, list):
            return [self._part(item, above) for item in value]
        if not isinstance(value, dict):
            return value
        labels = part_of(value, "metadata", "labels")
        below = above | labels
        result = {key: self._field(key, part, below) for key, part in value.items()}
        if part_of(value, "metadata") and (self._is_work or holds_pods(value)):
            result["metadata"] = _metadata(result["metadata"])
        if "containers" in part_of(value, "spec"):
            self._queue(result, below)
        return result

    def _field(self, key: str, value: Any, above: Json) -> Any:
        if key in _SELECTORS:
            return _selector(value)
        if key == "fieldPath" and isinstance(value, str):
            return _FIELD_PATH.sub(lambda name: _RENAMED.get(name[0], name[0]), value)
        # A TrainJob's patches look like templates, but cannot name a scheduler.
        above = {} if key == "runtimePatches" else above
        return value if key in ("metadata", "status") else self._part(value, above)

    def _queue(self, pod: Json, labels: Json) -> None:
        if not labels.get(_QUEUE) and not labels.get(_KUEUE_QUEUE):
            return
        self.queued.append(pod)
        spec = pod["spec"]
        scheduler = spec.get("schedulerName")
        # Beside Moorage's own label, another name is that of a profile.
        if scheduler in _DEFAULT_SCHEDULERS or not labels.get(_QUEUE):
            if scheduler not in (*_DEFAULT_SCHEDULERS, SCHEDULER):
                self.warnings.append(f"schedulerName {shown(str(scheduler))} is replaced by {SCHEDULER}")
            spec["schedulerName"] = SCHEDULER
        drop_items(spec, "schedulingGates", [{"name": gate} for gate in KUEUE_GATES])
        if part_of(pod, "metadata"):
            pod["metadata"] = dict(pod["metadata"])
            drop_items(pod["metadata"], "finalizers", [f"{KUEUE_GROUP}/managed"])

    def _hand_down(self) -> None:
        """Gives the template its owner's queue, so that what is made from it needs no webhook to join."""
        inherited = inherited_labels(part_of(self.result, "metadata", "labels"), kueue=False)
        template = part_of(self.result, "spec", INHERITING.get(self.result["kind"], ""))
        if template and inherited:
            labels = part_of(template, "metadata", "labels") | inherited
            template["metadata"] = part_of(template, "metadata") | {"labels": labels}


def drop_items(mapping: Json, key: str, unwanted: list[Any]) -> None:
    """A list that this empties goes too."""
    items = mapping.get(key)
    if items and isinstance(items, list):
        mapping[key] = [item for item in items if item not in unwanted]
        if not mapping[key]:
            del mapping[key]


def holds_pods(value: Any) -> bool:
    if isinstance(value, dict):
        return "containers" in part_of(value, "spec") or any(map(holds_pods, value.values()))
    return isinstance(value, list) and any(map(holds_pods, value))


def _metadata(metadata: Json) -> Json:
    """Respelt, and without what Kueue wrote for its own use."""
    annotations = part_of(metadata, "annotations")
    unwanted = (*KUEUE_BOOKKEEPING, *(() if kueues_group_counts(annotations) else GROUP_KEYS))
    own = {KUEUE_PARENT, *(f"{KUEUE_GROUP}/{name}" for name in unwanted)} if KUEUE_PARENT in annotations else set()
    return metadata | {
        field: _keys({key: value for key, value in entries.items() if key not in own})
        for field in ("labels", "annotations")
        if (entries := part_of(metadata, field))
    }


def _keys(entries: Json) -> Json:
    parameters = (key for key in entries if isinstance(key, str) and key.startswith(KUEUE_PARAMETER))
    renamed = _RENAMED | {key: PARAMETER + key.removeprefix(KUEUE_PARAMETER) for key in parameters}
    for old, new in renamed.items():
        if old in entries and entries.get(new, entries[old]) != entries[old]:
            raise FieldError(f"{old} and {new} differ; keep one")
    return {renamed.get(key, key): value for key, value in entries.items()}


def _selector(value: Any) -> Any:
    """A label's key is a mapping's key in some places and text in others, and no label's value looks like one."""
    if isinstance(value, dict):
        return _keys({key: _selector(part) for key, part in value.items()})
    if isinstance(value, list):
        return [_selector(item) for item in value]
    return _RENAMED.get(value, value) if isinstance(value, str) else value
