"""Finds the PlacementProfiles that apply to a pod, from the profiles on the log."""

from typing import NamedTuple

from moorage.events import facts
from moorage.events.records import tag
from moorage.events.shape import Shape
from moorage.model.meta import ObjectMeta
from moorage.model.profiles import PROFILE, Catalogue, PlacementProfile
from moorage.state.fold import State

# The prefix of the ids in `state.flaws` that record invalid PlacementProfiles.
_FLAW = f"{tag(facts.PlacementProfile)}/"
_MAX_REMEMBERED = 4096


class Applied(NamedTuple):
    """The PlacementProfiles that apply to one shape."""

    # Where two profiles set the same field, the later one wins.
    profiles: tuple[PlacementProfile, ...] = ()
    # Why a profile that the pod names cannot be used. Empty if all of them can.
    problem: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(profile.metadata.name for profile in self.profiles)

    @property
    def replica_profile(self) -> PlacementProfile | None:
        """The last profile that has `replicas`. Only that profile's `replicas` take effect."""
        return next((profile for profile in reversed(self.profiles) if profile.spec.replicas), None)


_NONE = Applied()


class AppliedProfiles:
    def __init__(self, state: State) -> None:
        # Rises whenever `of` may give a different answer for some shape.
        self.version = 0
        self._state = state
        self._feed = state.placement_profiles.follow()
        self._flaw_feed = state.flaws.follow()
        self._catalogue = Catalogue()
        self._selects_pods = self._selects_namespaces = False
        self._applied: dict[str, Applied] = {}

    def sync(self, *, namespaces_changed: bool) -> None:
        flawed = any(id.startswith(_FLAW) for id in self._flaw_feed.take())
        if self._feed.take() or flawed or (namespaces_changed and self._selects_namespaces):
            known = self._state.placement_profiles.values()
            self._catalogue = Catalogue(
                PlacementProfile(metadata=ObjectMeta(each.id), spec=each.spec) for each in known
            )
            self._selects_pods = any(each.spec.pod_selector for each in known)
            self._selects_namespaces = any(each.spec.namespace_selector for each in known)
            self._applied.clear()
            self.version += 1

    def of(self, shape: Shape) -> Applied:
        if not (shape.placement_profiles or self._selects_pods):
            return _NONE
        applied = self._applied.get(shape.key)
        if applied is None:
            if len(self._applied) >= _MAX_REMEMBERED:
                self._applied.clear()
            applied = self._applied[shape.key] = self._apply(shape)
        return applied

    def _apply(self, shape: Shape) -> Applied:
        state = self._state
        pod = ObjectMeta(labels=shape.labels, annotations={PROFILE: ",".join(shape.placement_profiles)})
        namespace = state.namespaces.get(shape.namespace)
        applying = self._catalogue.applying(pod, shape.namespace, namespace.labels if namespace else {})
        for name in applying.unknown:
            if flaw := state.flaws.get(_FLAW + name):
                return Applied(applying.profiles, f"the PlacementProfile {name!r} is not used: {flaw.message}")
        return Applied(applying.profiles, applying.refusal(shape.namespace))
