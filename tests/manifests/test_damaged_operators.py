"""However an operator's object is damaged, it is either refused as bad input or run."""

import pytest

from moorage.manifests import Document
from moorage.manifests.loading import load_documents
from moorage.model.errors import BadInput
from moorage.simulator.assembly import starting_objects
from tests.manifests.samples import damaged
from tests.simulator.conftest import OFFLINE
from tests.simulator.operators import (
    job_set,
    leader_worker_set,
    pod_group_object,
    ray_job,
    replicated,
    train_job,
    training_runtime,
)

POLICY = {"successPolicy": {"operator": "Any", "targetReplicatedJobs": ["b"]}}
STAGES = replicated("a", runtime="1h"), replicated("b", after={"a": "Ready"})
SOUND = {
    "a JobSet": (job_set("w", *STAGES, spec=POLICY), []),
    "a JobSet in no queue": (
        job_set("w", *STAGES, queue=None, status={"replicatedJobsStatus": [{"name": "a", "succeeded": 1}]}),
        [],
    ),
    "a RayJob": (ray_job("w", 1), []),
    "a LeaderWorkerSet in no queue": (leader_worker_set("w", 2, 2, queue=None), []),
    "a TrainJob": (train_job("w", "torch", 2), [training_runtime("torch")]),
    "a runtime": (training_runtime("torch"), [train_job("w", "torch", 2)]),
    "a PodGroup": (pod_group_object("g", 2), []),
}


@pytest.mark.parametrize("name", SOUND)
def test_damage_raises_nothing_but_bad_input_that_names_the_file(name):
    item, others = SOUND[name]
    messages = []
    for content in (each for each in damaged(item) if isinstance(each, dict)):
        try:
            given = [Document(each, "a.json", "a.json") for each in (content, *others)]
            starting_objects(load_documents(given, [], skip_unsupported=False).objects, OFFLINE)
        except BadInput as error:
            messages.append(str(error))
    assert messages
    assert [message for message in messages if "a.json" not in message] == []
