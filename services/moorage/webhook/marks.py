"""The queueing labels and annotations of a Job, a pod or a template, and what may be wrong with them."""

from collections.abc import Iterator

from moorage.model.meta import ObjectMeta, part_of
from moorage.model.names import queueing_label
from moorage.model.queue_labels import ANNOTATIONS, LABELS, key_used, read_terms
from moorage.rules.validation import DNS_SUBDOMAIN
from moorage.webhook.review import Json

QUEUE = "queue-name"
PRIORITY_CLASS = "priority-class"


class Marks:
    def __init__(self, content: Json, *, kueue: bool) -> None:
        self._spec = part_of(content, "spec")
        self._kueue = kueue
        self._labels = part_of(content, "metadata", "labels")
        self._annotations = part_of(content, "metadata", "annotations")
        # By name without its prefix. Empty where it is absent.
        self.values = {name: queueing_label(self._labels, name, kueue=kueue) for name in LABELS} | {
            name: queueing_label(self._annotations, name, kueue=kueue) for name in ANNOTATIONS
        }

    @property
    def queue(self) -> str:
        return self.values[QUEUE]

    def key(self, name: str) -> str:
        """As its writer spelled it."""
        return key_used(self._labels if name in LABELS else self._annotations, name, kueue=self._kueue)

    def faults(self, *, job: bool) -> Iterator[str]:
        if not self.queue:
            return
        yield from self._misplaced()
        for name in (QUEUE, PRIORITY_CLASS):
            if (value := self.values[name]) and not DNS_SUBDOMAIN.fullmatch(value):
                yield f"{self.key(name)} must be a name of small letters, digits, '-' and '.', not {value!r}"
        try:
            terms = read_terms(ObjectMeta(labels=self._labels, annotations=self._annotations), kueue=self._kueue)
        except ValueError as error:
            yield str(error)
            return
        count: int = self._spec.get("parallelism", 1)
        count = min(count, self._spec.get("completions", count))
        if job and (least := terms["min_count"]) and least >= count:
            yield f"{self.key('job-min-parallelism')} is {least}, and must be below the Job's pod count, {count}"

    def _misplaced(self) -> Iterator[str]:
        for name, value in self.values.items():
            if value:
                continue
            if name in LABELS and (key := key_used(self._annotations, name, kueue=self._kueue)):
                yield f"{key} is a label, not an annotation"
            if name in ANNOTATIONS and (key := key_used(self._labels, name, kueue=self._kueue)):
                yield f"{key} is an annotation, not a label"
