"""Histories made by simulation and the auditor's own translation, and their exports."""

import json
from collections import defaultdict
from typing import NamedTuple

import msgspec

from moorage.events.audit import decode_event
from moorage.simulator.assembly import DEFAULT_START
from moorage.whatif.export.manifests import Export
from moorage.whatif.export.timeline import Timeline
from tests.auditor.support import name_of, translated
from tests.simulator.support import logged

START = DEFAULT_START.timestamp()
HOUR = 3600


class Exported(NamedTuple):
    documents: list
    losses: dict

    def annotations(self, name):
        """Those for the simulator, of each version."""
        return [
            {key.removeprefix("moorage.dev/simulate-"): text for key, text in annotations.items() if "simulate" in key}
            for each in self.documents
            if each["metadata"]["name"] == name
            for annotations in (each["metadata"].get("annotations", {}),)
        ]


def audited(*objects, start=0, **options):
    """The events of a simulation whose time 0 is `start` seconds after START, as they would come from Kafka."""
    log = [(offset, START + start + at, record) for offset, at, record in logged(*objects, **options)]
    return [decode_event(msgspec.json.encode(event)) for event in translated(log)]


def exported(events, since=0, until=1000 * HOUR):
    timeline = Timeline(START + since, START + until)
    for event in events:
        timeline.read(event)
    export = Export(timeline)
    return Exported(json.loads(json.dumps(list(export.documents()))), export.losses)


def decisions(events, since=0):
    """By workload: each admission with its flavors, each eviction and each release, and the second of each."""
    found = defaultdict(list)
    for event in events:
        kind, at = name_of(event), round(event.time.timestamp() - START)
        if kind in ("admitted", "evicted", "released") and at >= since and not getattr(event.data, "adopted", False):
            flavors = [(each.flavor, each.amount) for each in event.data.quota.shares] if kind == "admitted" else []
            found[event.data.workload.name].append((kind, at, *flavors))
    return dict(found)


def timed(**annotations):
    """For a manifest's `meta`."""
    return {"annotations": {f"moorage.dev/simulate-{key}": value for key, value in annotations.items()}}
