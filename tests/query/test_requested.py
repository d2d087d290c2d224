"""The size that the console shows for a workload is what it is charged, or would be."""

from msgspec.structs import replace

from moorage.cli.snapshot import settings_for, take
from moorage.cli.sources import Source
from moorage.events.records import put
from moorage.query.catalog import requested
from tests.query.support import cluster, running
from tests.simulator.operators import job_set, replicated
from tests.simulator.support import write


def state_of(folder, *objects):
    source = Source([write(folder / "cluster.json", cluster(), *objects)], None, None, None, True, False, None)
    return take(source, settings_for(source)).state


def size_of_the_only_workload(state):
    [workload] = state.workloads.values()
    return requested(state, workload)


def test_each_pod_set_of_work_on_hold_counts_with_its_own_shape(tmp_path):
    made = job_set("train", replicated("leader", 1, cpu=1), replicated("workers", 2, cpu=3), queue="q")
    made["metadata"]["annotations"]["moorage.dev/hold"] = "true"
    assert size_of_the_only_workload(state_of(tmp_path, made)) == {"cpu": 7000}


def test_what_pods_take_beyond_their_slots_counts(tmp_path):
    state = state_of(tmp_path, running("busy", 1))
    [admission] = state.admissions.values()
    [grant] = admission.grants
    state.apply(state.offset + 1, put(replace(admission, grants=(replace(grant, extra={"cpu": 500}),))))
    assert size_of_the_only_workload(state) == {"cpu": 1500}
