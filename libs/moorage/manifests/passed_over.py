"""Warnings of the objects that are not loaded, where a user may well expect them to have an effect."""

from collections.abc import Iterator
from typing import Any

from moorage.model.meta import Json, part_of
from moorage.model.names import API_VERSION, KUEUE_GROUP
from moorage.model.queue_labels import key_used
from moorage.rules.known_kinds import is_operators

KUEUE_CONFIGURATION = f"config.{KUEUE_GROUP}/"
NO_PODS = (
    "its operator is not simulated, so the pods that it would put in a queue are missing; give them as Pods or Jobs"
)

_ONLY_AS_CONFIG = "not applied unless it is given with --config"
_NOT_APPLIED = {
    (API_VERSION, "Configuration"): _ONLY_AS_CONFIG,
    ("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration"): _ONLY_AS_CONFIG,
}

# An object's namespace, kind and name.
Key = tuple[str, str, str]


def not_applied(content: Json) -> str:
    """A warning for a configuration or the like, or nothing."""
    # In a cluster, Kueue's Configuration is the text of a ConfigMap.
    texts = part_of(content, "data").values() if content["kind"] == "ConfigMap" else ()
    in_a_map = any(f"apiVersion: {KUEUE_CONFIGURATION}" in text for text in texts if isinstance(text, str))
    if in_a_map or content["apiVersion"].startswith(KUEUE_CONFIGURATION):
        return (
            "Kueue's Configuration is not applied; copy its queueing fields into Moorage's, and give that as --config"
        )
    return _NOT_APPLIED.get((content["apiVersion"], content["kind"]), "")


def makes_queued_pods(content: Json) -> bool:
    """Whether it is an operator's object that gives its pods a queue label."""
    return is_operators(content["apiVersion"]) and _gives_a_queue(content.get("spec"))


def _gives_a_queue(value: Any) -> bool:
    """Operators keep their pods' labels in many places, so any counts but a selector."""
    if isinstance(value, list):
        return any(map(_gives_a_queue, value))
    if not isinstance(value, dict):
        return False
    parts = (part for key, part in value.items() if "selector" not in str(key).lower() and key != "matchLabels")
    return bool(key_used(value, "queue-name", kueue=True)) or any(map(_gives_a_queue, parts))


def key_of(content: Json) -> Key:
    metadata = part_of(content, "metadata")
    return str(metadata.get("namespace") or "default"), content["kind"], str(metadata.get("name"))


def owners_of(content: Json) -> Iterator[Key]:
    owners = part_of(content, "metadata").get("ownerReferences")
    for owner in map(part_of, owners if isinstance(owners, list) else ()):
        yield key_of(content)[0], str(owner.get("kind")), str(owner.get("name"))
