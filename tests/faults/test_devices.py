"""The fault simulation with devices, and that its checks notice when a safeguard is taken out."""

from collections import Counter

import pytest

from moorage.binder.sync import claim_release, device_binding
from moorage.state import occupancy
from moorage.watcher.device_costs import DeviceCosts
from tests.faults.checks import Violation
from tests.faults.devices import SimulationWithDevices

# A binder that dies between two writes, with a log that cannot be relied on.
CRASHES = {"crash before an API write": 0.03, "log wiped": 0.15, "API write timed out and landed late": 0.15}


def run(seed, rates=None):
    return SimulationWithDevices(seed, rates=rates).run().weather.tally


def broken_invariant(seed):
    try:
        run(seed, CRASHES)
    except Violation as violation:
        return violation.invariant
    return None


def test_no_device_is_allocated_twice_or_for_nobody():
    happened = sum((run(seed, CRASHES if seed % 4 > 1 else None) for seed in range(16)), Counter())

    assert {
        *("claim allocated", "shared claim reserved", "claim deallocated by the binder"),
        *("claim allocated by a lost decision", "device taken by another scheduler", "reservation started"),
    } <= happened.keys()


def without_the_check_before_writing(patch):
    patch(device_binding.DeviceBinding, "_verify", lambda self: None)


def without_releasing_strays(patch):
    patch(claim_release.ClaimRelease, "_blamed_by", lambda self, class_key: ())
    patch(claim_release, "_STRAY_SECONDS", 1e9)


def without_waiting_for_the_reservation(patch):
    patch(device_binding.ClaimWriters, "is_done", lambda self, uid, claim: claim.devices is not None)


def without_slots_keeping_devices(patch):
    patch(occupancy, "devices_on", lambda slots, node: [])


def without_quota_for_devices(patch):
    patch(DeviceCosts, "most", lambda self, wanted: ())


@pytest.mark.parametrize(
    ("sabotage", "invariant", "first_seed"),
    [
        (without_the_check_before_writing, "devices", 47),
        (without_releasing_strays, "leaks", 1),
        (without_waiting_for_the_reservation, "served", 1),
        (without_slots_keeping_devices, "devices", 4),
        (without_quota_for_devices, "quota", 1),
    ],
)
def test_a_missing_safeguard_is_noticed(monkeypatch, sabotage, invariant, first_seed):
    sabotage(monkeypatch.setattr)
    caught = next((seed for seed in range(first_seed, 160, 2) if broken_invariant(seed) == invariant), None)
    assert caught is not None
    monkeypatch.undo()
    assert broken_invariant(caught) is None, "with the safeguard, the same seed must pass"
