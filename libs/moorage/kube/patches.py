"""JSON patches, for the writes that replace a field whole or are guarded by more than a resourceVersion."""

from moorage.events.writes import ClearStartTime, PatchJob, SetStatus, Tolerate
from moorage.model.meta import Ref

Operation = dict[str, object]


def job(write: PatchJob) -> list[Operation]:
    operations = _same_job(write.job, write.generation)
    if write.annotations and not write.annotated:
        operations += _created("/metadata/annotations", {})
    for key, value in write.annotations.items():
        path = "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1")
        operations.append({"op": "remove", "path": path} if value is None else _set(path, value))
    if write.suspend is not None:
        operations.append(_set("/spec/suspend", write.suspend))
    if template := write.template:
        operations += [
            _set("/spec/parallelism", template.parallelism),
            _set("/spec/template/spec/nodeSelector", template.node_selector),
            _set("/spec/template/spec/tolerations", template.tolerations),
        ]
    return operations


def no_start_time(write: ClearStartTime) -> list[Operation]:
    """Null, unlike a removal, succeeds where the Job controller has cleared it first."""
    guard = [*_same_job(write.job, write.generation), _test("/spec/suspend", True)]
    return [*guard, _set("/status/startTime", None)]


def status(write: SetStatus) -> list[Operation]:
    return [_test("/metadata/uid", write.object.uid), _set("/status", write.status)]


def more_tolerations(write: Tolerate) -> list[Operation]:
    return _same_pod(write) + [_set("/spec/tolerations/-", toleration) for toleration in write.tolerations]


def first_tolerations(write: Tolerate) -> list[Operation]:
    return _same_pod(write) + _created("/spec/tolerations", write.tolerations)


def _same_job(job: Ref, generation: int) -> list[Operation]:
    return [_test("/metadata/uid", job.uid), _test("/metadata/generation", generation)]


def _same_pod(write: Tolerate) -> list[Operation]:
    """A version that is set, and not tested, makes a conflict a 409."""
    return [_test("/metadata/uid", write.pod.uid), _set("/metadata/resourceVersion", write.version)]


def _created(path: str, value: object) -> list[Operation]:
    """To the API server a missing field tests as null, so this fails rather than replace what another has put there."""
    return [_test(path, None), _set(path, value)]


def _test(path: str, value: object) -> Operation:
    return {"op": "test", "path": path, "value": value}


def _set(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}
