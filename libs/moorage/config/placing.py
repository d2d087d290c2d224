"""A service's Placer, which lays PlacementProfiles over the configured profiles."""

from functools import partial

from moorage.config.placement_profiles import overlay
from moorage.config.settings import Settings
from moorage.placement.placer import Placer
from moorage.state.fold import State


def placer_for(state: State, settings: Settings, seed: int) -> Placer:
    return Placer(state, settings.profiles, seed, partial(overlay, registry=settings.policies))
