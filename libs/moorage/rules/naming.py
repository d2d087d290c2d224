"""Names and namespaces: checking them, making them up, and naming copies."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from moorage.model.cluster import Namespace, Node, PodDisruptionBudget
from moorage.model.meta import Object
from moorage.model.names import HOSTNAME, NAMESPACE_NAME, SIMULATE_COPIES
from moorage.model.storage import CSIDriver
from moorage.rules import input_limits
from moorage.rules.decoding import Kind
from moorage.rules.errors import FieldError
from moorage.rules.field_validation import DNS_LABEL, DNS_SUBDOMAIN

Identity = tuple[type[Object], str, str]

_LABEL_FORM = "at most 63 lower-case letters, digits or '-', with a letter or digit at each end"
_SUBDOMAIN_FORM = "at most 253 lower-case letters, digits, '-' or '.', with a letter or digit at each end"
# Kubernetes lets these kinds have names that are not DNS names.
_FREELY_NAMED = (PodDisruptionBudget, CSIDriver)
_FREE_NAME = re.compile(r"[-\w.:]{1,253}")
# Kubernetes' own for generated names. It spells no words.
ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


def identity(item: Object) -> Identity:
    return type(item), item.metadata.namespace, item.metadata.name


def in_namespace(item: Kind) -> Kind:
    """With the namespace it would have in a cluster. Raises FieldError for a bad name or namespace."""
    metadata = item.metadata
    if not metadata.name and not metadata.generate_name:
        raise FieldError("is required", "metadata", "name")
    pattern, form = (DNS_LABEL, _LABEL_FORM) if isinstance(item, Namespace) else (DNS_SUBDOMAIN, _SUBDOMAIN_FORM)
    if isinstance(item, _FREELY_NAMED):
        pattern = _FREE_NAME
    if not pattern.fullmatch(metadata.name or f"{metadata.generate_name[:58]}x"):
        raise FieldError(f"must have {form}", "metadata", "name" if metadata.name else "generateName")
    namespace = (metadata.namespace or "default") if item.namespaced else ""
    if namespace and not DNS_LABEL.fullmatch(namespace):
        raise FieldError(f"must have {_LABEL_FORM}", "metadata", "namespace")
    return item if namespace == metadata.namespace else replace(item, metadata=replace(metadata, namespace=namespace))


def copy_count(item: Object) -> int | None:
    """None where the object stands for itself. Raises FieldError."""
    text = item.metadata.annotations.get(SIMULATE_COPIES)
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,20}", text) or int(text) > input_limits.COPIES:
        problem = f"{text[:80]!r} is not a whole number from 0 to the limit of {input_limits.COPIES:,}"
        raise FieldError(problem, "metadata", "annotations", SIMULATE_COPIES)
    return int(text)


def copies(item: Object, count: int) -> Iterator[Object]:
    """They share everything but their metadata."""
    metadata = item.metadata
    annotations = {key: value for key, value in metadata.annotations.items() if key != SIMULATE_COPIES}
    # Nodes with one hostname would be one topology domain.
    hostname = metadata.labels.get(HOSTNAME) if isinstance(item, Node) else None
    for index in range(count):
        labels = metadata.labels | {HOSTNAME: f"{hostname}-{index}"} if hostname else metadata.labels
        uid = metadata.uid and f"{metadata.uid}-{index}"
        own = replace(metadata, name=f"{metadata.name}-{index}", uid=uid, labels=labels, annotations=annotations)
        yield replace(item, metadata=own)


def labelled(item: Object) -> Object:
    """A Namespace has its name as a label."""
    if not isinstance(item, Namespace):
        return item
    labels = item.metadata.labels | {NAMESPACE_NAME: item.metadata.name}
    return replace(item, metadata=replace(item.metadata, labels=labels))


class NameGenerator:
    """Serves `generateName`, with the same names on every run."""

    def __init__(self, others: Iterable[Object]) -> None:
        self._others = others
        self._drawn: Counter[str] = Counter()

    @cached_property
    def _taken(self) -> set[Identity]:
        return set(map(identity, self._others))

    def named(self, item: Object) -> Object:
        prefix = item.metadata.generate_name[:58]
        while True:
            self._drawn[prefix] += 1
            digest = hashlib.sha256(f"{prefix}/{self._drawn[prefix]}".encode()).digest()
            name = prefix + "".join(ALPHABET[byte % len(ALPHABET)] for byte in digest[:5])
            named = replace(item, metadata=replace(item.metadata, name=name))
            if identity(named) not in self._taken:
                self._taken.add(identity(named))
                return named
