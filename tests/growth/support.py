"""Counts the work of a simulation, and moves the sizes from which workloads and cohort trees are treated as large."""

import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tests.benchmarks.backlogs import BACKLOGS, CROWDS, FAIR, GANGS
from tests.simulator.support import logged, simulate

CASES = BACKLOGS | CROWDS | GANGS
# Each size, with a value that makes nearly everything large.
_LOWEST = {
    "moorage.kinds.members.FEW": 0,
    "moorage.state.dropped_slots.FEW": 0,
    "moorage.state.admission_parts.PAGE": 1,
    "moorage.quota.crowds.calling.FEW": 1,
    "moorage.quota.preemption.base.FEW_QUEUES": 0,
}


@contextmanager
def all_is(size):
    """`size` is "large" or "small"."""
    with ExitStack() as stack:
        for name, lowest in _LOWEST.items():
            stack.enter_context(patch(name, lowest if size == "large" else 10**6))
        yield


def run(case, count, how=simulate, **options):
    return how(CASES[case](count, **options), config=FAIR if case.endswith("-fair") else None)


def records(case, count):
    return [record for _, _, record in run(case, count, logged)]


def calls(case, count):
    """How many functions are called. Each item of a generator counts as one."""
    made = 0

    def note(frame, event, argument):
        nonlocal made
        made += 1

    sys.setprofile(note)
    try:
        run(case, count)
    finally:
        sys.setprofile(None)
    return made // 2
