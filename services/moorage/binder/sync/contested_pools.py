"""Warns when another scheduler allocates from a pool that Moorage allocates from."""

from moorage.binder.sync.outbox import Outbox
from moorage.events.writes import Announce
from moorage.model.names import SCHEDULER
from moorage.model.notifications import Contested, report
from moorage.placement.snapshot import Cluster

# Pods come and go, so a pool may be contested again and again. It is warned of once in this many seconds.
_QUIET_SECONDS = 3600


class ContestedPools:
    def __init__(self, cluster: Cluster, outbox: Outbox) -> None:
        self._cluster = cluster
        self._events = outbox.events
        self._claims = cluster.state.resource_claims.follow()
        # By driver and pool, when it was last warned of.
        self._warned: dict[tuple[str, str], float] = {}

    def advance(self, now: float) -> None:
        if not (self._claims.take() and self._cluster.has_devices and (contested := self._cluster.devices.contested())):
            return
        self._warned = {pool: at for pool, at in self._warned.items() if now < at + _QUIET_SECONDS}
        if not (new := contested.keys() - self._warned.keys()):
            return
        slices = {(each.driver, each.pool): each.object for each in self._cluster.state.resource_slices.values()}
        for pool in sorted(new):
            self._warned[pool] = now
            message = (
                f"Both Moorage and another scheduler allocate from the pool {'/'.join(pool)}. The API server would let "
                "them give one device to two claims, so give each scheduler its own pools"
            )
            report(Contested(message))
            if ref := slices.get(pool):
                self._events.append(Announce(ref, "Warning", "PoolShared", "Allocating", message, SCHEDULER, now))
