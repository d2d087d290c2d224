"""The quick set. docs/faults.md says how to run more."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from moorage.state.lifecycle import TRANSITIONS
from tests.binder.phases import transitions
from tests.faults.simulation import CALL_FAULTS, TIMED_FAULTS, Simulation, repeat_command
from tests.rig.moorage import bytecode_cache

SEEDS = range(40)
RARE = (
    # An estimate has work start at once that does not.
    761,
    # A Job is held while its admission waits out the pause between two commits.
    769,
    # Work is proposed for a ResourceQuota's last room, which work that is several places ahead of it then wants.
    2047,
    # Deferred work is no longer waiting for its fellows, and a pod of lower priority is proposed for its node.
    2290,
    # A victim is found stuck in the very step that has a proposal which counts on its quota.
    2536,
    # The log is rolled back, and grows to just the offset that a scorer had read.
    4414,
    # A late pod has succeeded, and the slot that it left is all that keeps its fellow off the node.
    6018,
    # Two Jobs and a pod in no queue evict each other in a circle, by queue order and by pod priority.
    6389,
)
ROOT = Path(__file__).parents[2]


@cache
def tally(seed):
    try:
        with transitions() as made:
            happened = Simulation(seed).run().weather.tally
        assert made <= TRANSITIONS.keys()
        return happened
    except Exception as error:
        error.add_note(f"seed {seed} failed; repeat it: {repeat_command(seed)}")
        raise


def python(*arguments, **env):
    command, env = [sys.executable, *arguments], os.environ | bytecode_cache() | env
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("seed", [*SEEDS, *RARE])
def test_the_invariants_hold_through_faults_and_then_all_that_fits_starts(seed):
    tally(seed)


def test_the_quick_set_meets_every_kind_of_fault_and_decision():
    # A crash or a pause at one particular step is too rare to insist on.
    faults = [name for name in CALL_FAULTS | TIMED_FAULTS if not name.startswith(("crash", "pause"))]
    decisions = ["adoption", "admission that borrows", "pod preempted", "workload evicted: Preempted", "withdrawal"]
    decisions += ["request provisioned", "workload evicted: ProvisioningFailed"]
    troubles = ["pod stranded", "pod overdue", "quota charged beyond a grant", "slot taken over from a terminating pod"]
    troubles += "pod of an index failed", "Job deleted with its pods orphaned", "owner reference forged"
    decisions += "admission of a JobSet", "admission of a LeaderWorkerSet", "admission with a late pod set"
    happened = sum(map(tally, SEEDS), Counter())
    assert {*faults, *decisions, *troubles, "Lease expired and taken", "commit fenced"} - happened.keys() == set()
    assert {"crash", "pause"} <= {name.split()[0] for name in happened}


def test_a_seed_repeats_exactly_whatever_the_hash_seed_and_whatever_ran_before():
    seed, lines = max(SEEDS, key=lambda seed: len(tally(seed))), []
    Simulation(seed, lines.append).run()
    printed = python(*repeat_command(seed).split()[1:], PYTHONHASHSEED="1")
    assert len(lines) > 100
    assert printed.splitlines()[: len(lines)] == lines


def test_the_checks_share_no_code_with_moorage():
    modules = python("-c", "import sys, tests.faults.checks; print(*sys.modules)").split()
    assert "tests.faults.checks.order" in modules
    assert [name for name in modules if name.startswith("moorage")] == []
