"""How the size of work may change while it is admitted."""

from collections.abc import Iterator
from typing import NamedTuple

from moorage.model.quantity import Amounts, amounts
from moorage.rules.errors import FieldError
from moorage.rules.operators import PodSetReading, Reading, as_job


class Resize(NamedTuple):
    """A change that is refused. Its subject is worded to be followed by "cannot change"."""

    subject: str
    grows: bool = False


def refused_count(subject: str, before: int, after: int, *, shrinks: bool) -> list[Resize]:
    return [] if after == before or (shrinks and after < before) else [Resize(subject, after > before)]


def refused_resizes(old: Reading, new: Reading) -> list[Resize]:
    """None are found in an object that cannot be read, which is refused for that."""
    try:
        return list(_resizes(old, new))
    except (FieldError, ValueError):
        return []


def _resizes(old: Reading, new: Reading) -> Iterator[Resize]:
    before, after = ({each.name: each for each in reading.pod_sets()} for reading in (old, new))
    for name in before | after:
        sizes = (each[name].size if name in each else 0 for each in (before, after))
        yield from refused_count(f"the size of the pod set {name}", *sizes, shrinks=new.adapter.shrinks)
        if name in before and name in after and _requests(old, before[name]) != _requests(new, after[name]):
            yield Resize(f"the requests of the pod set {name}")


def _requests(reading: Reading, pod_set: PodSetReading) -> list[Amounts]:
    """They are parsed, since an operator that writes the object back may spell a quantity in another way."""
    spec = as_job(reading, pod_set).spec.template.spec
    stated = (spec.resources, *(each.resources for each in (*spec.init_containers, *spec.containers)))
    return [found for each in stated if each and (found := amounts(each.limits | each.requests))]
