"""Finds the two documents among the files, and lays each over the defaults."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from moorage.config.configuration import apply_own
from moorage.config.fields import Place, quoted
from moorage.config.known_plugins import SCHEDULER_API_VERSION
from moorage.config.kube_scheduler import scheduler_settings
from moorage.config.policies import load_policies
from moorage.config.settings import Settings
from moorage.manifests import Document, read_documents
from moorage.model.names import API_VERSION
from moorage.rules.errors import shown

_SCHEDULER_KIND = "KubeSchedulerConfiguration"
_OWN_KIND = "Configuration"
_KINDS = ((SCHEDULER_API_VERSION, _SCHEDULER_KIND), (API_VERSION, _OWN_KIND))


def load_settings(paths: Sequence[str | Path], *, live: bool, replace_default_scheduler: bool = False) -> Settings:
    """Raises BadInput that names the file and the field. What is accepted but has no effect is logged."""
    return settings_of(read_configuration(paths), live=live, replace_default_scheduler=replace_default_scheduler)


def settings_of(documents: Mapping[str, Document], *, live: bool, replace_default_scheduler: bool = False) -> Settings:
    """`documents` are by kind."""
    settings = Settings(policies=load_policies(documents.get(_OWN_KIND)))
    if document := documents.get(_SCHEDULER_KIND):
        place = Place(document.source)
        settings = scheduler_settings(
            document.content, place, settings.policies, live=live, replace_default=replace_default_scheduler
        )
    if document := documents.get(_OWN_KIND):
        settings = apply_own(settings, document.content, Place(document.source))
    return settings if live else replace(settings, live=False, claim_every_pod=True, kueue_labels=True)


def is_configuration(document: Document) -> bool:
    return (document.content.get("apiVersion"), document.content.get("kind")) in _KINDS


def read_configuration(paths: Sequence[str | Path]) -> dict[str, Document]:
    found: dict[str, Document] = {}
    for path in map(str, paths):
        before = len(found)
        for document in read_documents(path):
            kind = _kind(document)
            if kind in found:
                raise Place(document.source).error(f"a second {kind}; the first is in {found[kind].source}")
            found[kind] = document
        if len(found) == before:
            raise Place(shown(path)).error("holds no configuration")
    return found


def _kind(document: Document) -> str:
    written = document.content.get("apiVersion"), document.content.get("kind")
    if is_configuration(document):
        return str(written[1])
    expected = " or ".join(f"a {version} {kind}" for version, kind in _KINDS)
    raise Place(document.source).error(
        f"--config takes {expected}, not apiVersion {quoted(written[0])} and kind {quoted(written[1])}"
    )
