"""From paths to objects."""

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.model.meta import Object


@dataclass(frozen=True, slots=True)
class Manifest:
    object: Object
    # Such as "a.yaml, Pod default/web".
    source: str
    # Seconds from the start of a simulation.
    submit: float = 0.0


@dataclass(frozen=True, slots=True)
class Manifests:
    objects: list[Manifest]
    # What was dropped as unsupported, and warnings.
    skipped: list[str]


def load(paths: Sequence[str], *, skip_unsupported: bool = False) -> Manifests:
    raise NotImplementedError
