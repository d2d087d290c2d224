"""A service's Placer, which lays PlacementProfiles over the configured profiles."""

from functools import partial

from moorage.placement.placer import Placer
from moorage.runtime.configuration.placement_profiles import overlay
from moorage.runtime.settings import Settings
from moorage.state.fold import State


def placer_for(state: State, settings: Settings, seed: int) -> Placer:
    return Placer(state, settings.profiles, seed, partial(overlay, registry=settings.policies))
