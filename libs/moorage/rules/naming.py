"""Names and namespaces, as the API server checks them and fills them in."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from moorage.model.cluster import Namespace, PodDisruptionBudget
from moorage.model.meta import Object
from moorage.model.names import NAMESPACE_NAME
from moorage.model.storage import CSIDriver
from moorage.rules.errors import FieldError
from moorage.rules.field_validation import DNS_LABEL, DNS_SUBDOMAIN

Kind = TypeVar("Kind", bound=Object)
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


def with_name_label(item: Kind) -> Kind:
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
            hashed = hashlib.sha256(f"{prefix}/{self._drawn[prefix]}".encode()).digest()
            name = prefix + "".join(ALPHABET[byte % len(ALPHABET)] for byte in hashed[:5])
            named = replace(item, metadata=replace(item.metadata, name=name))
            if identity(named) not in self._taken:
                self._taken.add(identity(named))
                return named
