"""A cluster at one moment, from files or from its API server, folded as the services would fold it."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.binder.adoption import adopt
from moorage.cli.output import warn
from moorage.events.observations import Malformed, Seen
from moorage.events.records import put
from moorage.quota.ledger import Ledger
from moorage.runtime.configuration import load_settings
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.watcher.core import Watcher, whole_cluster


class Snapshot(NamedTuple):
    state: State
    ledger: Ledger
    settings: Settings
    # The one to look in when none is named.
    namespace: str


def of_files(paths: Sequence[str], config: Sequence[str], *, skip_unsupported: bool) -> Snapshot:
    from moorage.model.manifests import load
    from moorage.simulator.cluster import starting_objects

    settings = load_settings(config, live=False)
    manifests = load(paths, skip_unsupported=skip_unsupported)
    for message in manifests.skipped:
        warn(message)
    objects = starting_objects(manifests.objects, settings)
    return _fold([Seen(item) for item in objects if type(item) in Watcher.watches], settings, "default")


def of_cluster(kubeconfig: str | None, config: Sequence[str]) -> Snapshot:
    from moorage.kube.client import connect

    # Nothing is written, so another scheduler's pods can be asked about too.
    settings = replace(load_settings(config, live=True, replace_default_scheduler=True), claim_every_pod=True)

    async def read() -> Snapshot:
        async with connect(kubeconfig or settings.kubeconfig or None) as client:
            return _fold(await client.snapshot(Watcher.watches), settings, client.namespace)

    return asyncio.run(read())


def _fold(objects: Sequence[Seen | Malformed], settings: Settings, namespace: str) -> Snapshot:
    state = State()
    for record in Watcher(state, settings, 0).step(0.0, whole_cluster(objects)).records:
        state.apply(state.offset + 1, record)
    for flaw in state.flaws.values():
        warn(f"{flaw.object} is not used: {flaw.message}")
    ledger, now = Ledger(state, settings.queueing), time.time()
    ledger.sync()
    for admission in [found for id in state.queued if (found := adopt(state, ledger, id, now))]:
        state.apply(state.offset + 1, put(admission))
    ledger.sync()
    return Snapshot(state, ledger, settings, namespace)
