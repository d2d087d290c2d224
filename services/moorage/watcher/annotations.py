"""Keeps on the log those annotations of nodes that a configured policy reads."""

from collections.abc import Iterator, Mapping

from moorage.config.placement_profiles import annotations_read
from moorage.config.settings import Settings
from moorage.events import facts
from moorage.model.names import LAST_APPLIED

# Of one node. What goes beyond reads as missing, so that the record fits in a Kafka message however it is escaped.
_MAX_CHARACTERS = 64 * 1024


class Annotations:
    def __init__(self, settings: Settings, profiles: Mapping[str, facts.PlacementProfile]) -> None:
        """`profiles` are those on the log. Their keys stay there while the profiles are listed again."""
        self._settings = settings
        # All of each node's are kept, since a profile may come later than its nodes.
        self._nodes: dict[str, dict[str, str]] = {}
        self._changed: dict[str, None] = {}
        self._configured = {key for base in settings.profiles for each in base.policies for key in each.annotations}
        self._by_profile: dict[str, set[str]] = {}
        self._keys = sorted(self._configured)
        for name, profile in profiles.items():
            self.set_profile(name, profile)

    def set_node(self, name: str, annotations: Mapping[str, str]) -> None:
        """A node that has gone has none."""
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
        """The nodes whose fact may have changed."""
        changed, self._changed = self._changed, {}
        for name in changed:
            annotations, values, room = self._nodes.get(name, {}), {}, _MAX_CHARACTERS
            for key in self._keys:
                if key in annotations and len(annotations[key]) <= room:
                    values[key] = annotations[key]
                    room -= len(annotations[key])
            yield name, facts.NodeAnnotations(id=name, values=values) if values else None
