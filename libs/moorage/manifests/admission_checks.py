"""Folds Kueue's provisioning checks into the flavors that they are on, as `spec.provisioning`.

A ClusterQueue names an AdmissionCheck, which names a ProvisioningRequestConfig. They may come in any order, so those
that take part are held back until all the documents have been read.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from moorage.manifests.checking import heading, located
from moorage.manifests.documents import Document
from moorage.model.meta import Json, Struct, part_of
from moorage.model.names import GROUP, KUEUE_GROUP
from moorage.model.provisioning import Provisioning
from moorage.model.queues import ClusterQueue, ResourceFlavor
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError, Unsupported, shown
from moorage.rules.known_kinds import upgraded

_CONTROLLER = f"{KUEUE_GROUP}/provisioning-request"
_CHECK, _CONFIG, _STRATEGY = "AdmissionCheck", "ProvisioningRequestConfig", "admissionChecksStrategy"


class Folded(NamedTuple):
    # Its place in the input. A flavor comes a second time if it has changed, and then replaces its first version.
    position: int
    document: Document
    # Why the checks of a ClusterQueue could not be folded.
    fault: Unsupported | None = None

    def check(self) -> None:
        if self.fault:
            raise self.fault


class _Rule(Struct, frozen=True):
    name: str
    on_flavors: tuple[str, ...] = ()


class _Strategy(Struct, frozen=True):
    admission_checks: tuple[_Rule, ...] = ()


def folded(documents: Iterable[Document], warnings: list[str]) -> Iterator[Folded]:
    """Raises BadInput."""
    checks = _Checks(warnings)
    for position, document in enumerate(documents):
        if not checks.holds_back(entry := Folded(position, document)):
            yield entry
    yield from checks.resolved()


class _Checks:
    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        # The provisioning checks and their configs by kind and name, and those that no queue has used yet.
        self._kueues: dict[tuple[str, str], Document] = {}
        self._unused: dict[tuple[str, str], Document] = {}
        self._flavors: dict[str, list[Folded]] = {}
        self._checked_queues: list[Folded] = []
        self._other_queues: list[Document] = []
        # By flavor: its config's spec, and the fields that this decodes to.
        self._configs: dict[str, tuple[Json, Provisioning]] = {}

    def holds_back(self, entry: Folded) -> bool:
        content = entry.document.content
        kind, group = content.get("kind"), str(content.get("apiVersion")).partition("/")[0]
        if group not in (KUEUE_GROUP, GROUP):
            return False
        name, spec = str(part_of(content, "metadata").get("name")), part_of(content, "spec")
        if group == KUEUE_GROUP and (kind == _CONFIG or (kind == _CHECK and spec.get("controllerName") == _CONTROLLER)):
            self._kueues[kind, name] = self._unused[kind, name] = entry.document
            return True
        if kind == "ClusterQueue" and (spec.get("admissionChecks") or any(part_of(spec, _STRATEGY).values())):
            self._checked_queues.append(entry)
            return True
        if kind == "ClusterQueue":
            self._other_queues.append(entry.document)
        elif kind == "ResourceFlavor":
            self._flavors.setdefault(name, []).append(entry)
        return False

    def resolved(self) -> Iterator[Folded]:
        queues = [(document, set[str]()) for document in self._other_queues]
        for entry in self._checked_queues:
            with located(entry.document, self._warnings, skip_unsupported=False):
                try:
                    content, checked = self._without_checks(entry.document.content)
                except Unsupported as fault:
                    entry = entry._replace(fault=fault)
                else:
                    entry = entry._replace(document=replace(entry.document, content=content))
                    queues.append((entry.document, checked))
            yield entry
        for name, (spec, _) in self._configs.items():
            for entry in self._flavors[name]:
                content = entry.document.content
                content = content | {"spec": part_of(content, "spec") | {"autoscaled": True, "provisioning": spec}}
                yield entry._replace(document=replace(entry.document, content=content))
        for document, checked in queues if self._configs else ():
            # A queue that is wrong or unsupported has been reported already.
            with suppress(FieldError, Unsupported):
                for name in _flavors_of(upgraded(document.content)):
                    if name in self._configs and name not in checked:
                        note = f"it asks by ProvisioningRequest too, since another queue's check is on flavor {name}"
                        self._warnings.append(f"{heading(document)}: {note}")
        unused = (each for (kind, _), each in self._unused.items() if kind == _CHECK)
        self._warnings += (f"{heading(each)}: left out, since it is on no flavor in the input" for each in unused)

    def _without_checks(self, queue: Json) -> tuple[Json, set[str]]:
        """The queue, and the flavors that its checks were on. Nothing is noted unless all of them can be folded."""
        queue = upgraded(queue)
        spec = dict(queue["spec"])
        try:
            rules = decode(part_of(spec.pop(_STRATEGY, None)), _Strategy).admission_checks
        except FieldError as error:
            raise error.under("spec", _STRATEGY) from None
        if not rules:
            return queue, set()
        queue = queue | {"spec": spec}
        own, configs = _flavors_of(queue), dict(self._configs)
        checked: set[str] = set()
        for rule in rules:
            config = self._config(rule.name)
            for name in (each for each in own if each in rule.on_flavors or not rule.on_flavors):
                if name not in self._flavors:
                    raise _refused(rule.name, f"it becomes a field of ResourceFlavor {name}, which is not in the input")
                written = (part_of(each.document.content, "spec", "provisioning") for each in self._flavors[name])
                if configs.setdefault(name, config)[1] != config[1] or any(x and x != config[0] for x in written):
                    raise _refused(rule.name, f"ResourceFlavor {name} would have two ways of provisioning")
                checked.add(name)
        self._configs = configs
        for rule in rules:
            self._unused.pop((_CHECK, rule.name), None)
        return queue, checked

    def _config(self, check: str) -> tuple[Json, Provisioning]:
        if (document := self._kueues.get((_CHECK, check))) is None:
            raise _refused(check, f"only an {_CHECK} of {_CONTROLLER} that is in the input can be converted")
        named = part_of(document.content, "spec", "parameters")
        if (config := self._kueues.get((str(named.get("kind")), str(named.get("name"))))) is None:
            raise _refused(check, f"the {_CONFIG} that its spec.parameters name is not in the input")
        spec = part_of(config.content, "spec")
        with located(config, self._warnings, skip_unsupported=False):
            try:
                # As a part of a flavor, any field that Moorage does not know is refused by name.
                flavor = decode({"metadata": {"name": "any"}, "spec": {"provisioning": spec}}, ResourceFlavor)
            except FieldError as error:
                raise FieldError(error.problem, "spec", *error.path[2:]) from None
        assert flavor.spec.provisioning
        return spec, flavor.spec.provisioning


def _flavors_of(queue: Json) -> list[str]:
    return [flavor.name for group in decode(queue, ClusterQueue).spec.resource_groups for flavor in group.flavors]


def _refused(check: str, why: str) -> Unsupported:
    return Unsupported(f"Moorage does not support spec.{_STRATEGY} (admission checks) for {shown(check)}: {why}")
