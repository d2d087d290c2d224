"""Finds the selectors that match an object without trying them all."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from moorage.model.meta import ObjectMeta
from moorage.model.selectors import ANY_LABEL, Selector, anchors, matches

T = TypeVar("T")


class SelectorIndex(Generic[T]):
    def __init__(self) -> None:
        # By namespace and label.
        self._filed: dict[str, dict[tuple[str, str], list[tuple[Selector, T]]]] = {}

    def add(self, namespace: str, selector: Selector, value: T) -> None:
        for label in anchors(selector):
            self._filed.setdefault(namespace, {}).setdefault(label, []).append((selector, value))

    def matching(self, metadata: ObjectMeta) -> Iterator[T]:
        if filed := self._filed.get(metadata.namespace):
            for label in (*metadata.labels.items(), ANY_LABEL):
                for selector, value in filed.get(label, ()):
                    if matches(selector, metadata.labels):
                        yield value
