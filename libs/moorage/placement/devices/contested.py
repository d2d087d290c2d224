"""Notices a pool from which both Moorage and another scheduler allocate.

The API server lets two claims hold one device, so the two could each take it in the same instant.
"""

from moorage.placement.devices.inventory import PoolId
from moorage.state.fold import State
from moorage.state.table import Index


class ContestedPools:
    def __init__(self, state: State) -> None:
        self._state = state
        # Each with the id of one of the other scheduler's claims.
        self.pools: dict[PoolId, str] = {}
        # The ids of allocated claims, by pool and by whether their pods are Moorage's.
        self._claims = Index[tuple[PoolId, bool], None]()
        self._groups: dict[str, list[tuple[PoolId, bool]]] = {}

    def set_claim(self, id: str) -> None:
        """Call it when the claim has changed, or one of its pods has come or gone."""
        before, after, claim = self._groups.pop(id, []), [], self._state.resource_claims.get(id)
        if claim and claim.devices:
            pods = filter(None, (self._state.pods.get(each.uid) for each in claim.reserved_for))
            # A claim that both have a pod on has only been allocated once.
            ours = {bool(pod.shape.profile) for pod in pods}
            pools = {(each.driver, each.pool) for each in claim.devices if not each.admin} if len(ours) == 1 else ()
            after = [(pool, True in ours) for pool in sorted(pools)]
        for group in before:
            self._claims.discard(group, id)
        for group in after:
            self._claims.add(group, id, None)
        if after:
            self._groups[id] = after
        for pool, _ in (*before, *after):
            if (pool, False) in self._claims and (pool, True) in self._claims:
                self.pools[pool] = min(self._claims[pool, False])
            else:
                self.pools.pop(pool, None)
