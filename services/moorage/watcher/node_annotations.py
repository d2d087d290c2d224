"""Decides which annotations of nodes go on the log: only those that some node policy reads."""

from collections.abc import Iterator, Mapping

from moorage.config.placement_profiles import annotations_read
from moorage.config.settings import Settings
from moorage.events import facts
from moorage.model.names import LAST_APPLIED

# The limit on one node's values, so that its record fits in a Kafka message however it is escaped. A value that would
# pass the limit is left out, and policies see it as missing.
_MAX_CHARACTERS = 64 * 1024


class Annotations:
    def __init__(self, settings: Settings, profiles: Mapping[str, facts.PlacementProfile]) -> None:
        """`profiles` are the PlacementProfiles on the log.

        Starting from them keeps the annotations that they read on the log while a restarted watcher lists them again.
        """
        self._settings = settings
        # By node, all its annotations, since a profile that is created later may read any of them.
        self._nodes: dict[str, dict[str, str]] = {}
        self._changed: dict[str, None] = {}
        # The keys read by the policies of the configuration, by those of each PlacementProfile, and by any of them.
        self._configured = {key for base in settings.profiles for each in base.policies for key in each.annotations}
        self._by_profile: dict[str, set[str]] = {}
        self._keys = sorted(self._configured)
        for name, profile in profiles.items():
            self.set_profile(name, profile)

    def set_node(self, name: str, annotations: Mapping[str, str]) -> None:
        """For a deleted node, pass no annotations."""
        if kept := {key: value for key, value in annotations.items() if key != LAST_APPLIED}:
            self._nodes[name] = kept
        else:
            self._nodes.pop(name, None)
        self._changed[name] = None

    def set_profile(self, name: str, profile: facts.PlacementProfile | None) -> None:
        self._by_profile.pop(name, None)
        if profile:
            read = (annotations_read(base, profile.spec, self._settings.policies) for base in self._settings.profiles)
            self._by_profile[name] = set[str]().union(*read)
        keys = sorted(self._configured.union(*self._by_profile.values()))
        if keys != self._keys:
            self._keys = keys
            self._changed |= dict.fromkeys(self._nodes)

    def take(self) -> Iterator[tuple[str, facts.NodeAnnotations | None]]:
        """Each node whose fact may have changed since the last call, with that fact, or None if it should have none."""
        changed, self._changed = self._changed, {}
        for name in changed:
            annotations, values, room = self._nodes.get(name, {}), {}, _MAX_CHARACTERS
            for key in self._keys:
                if key in annotations and len(annotations[key]) <= room:
                    values[key] = annotations[key]
                    room -= len(annotations[key])
            yield name, facts.NodeAnnotations(id=name, values=values) if values else None
