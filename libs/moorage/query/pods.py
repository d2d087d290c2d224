"""A workload's pods: where each one is, and which devices it has."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from moorage.events.devices import DeviceChoice
from moorage.events.facts import Pod
from moorage.model.meta import Ref, Struct
from moorage.model.names import JOB_NAME
from moorage.query.amounts import Numbers, numbers
from moorage.query.estimates.estimate import whole_second
from moorage.state.fold import State


class Device(Struct, frozen=True):
    request: str
    driver: str
    pool: str
    device: str


class PodPlace(Struct, frozen=True):
    name: str
    node: str | None
    # Its phase, or else Terminating or Stranded.
    state: str
    started_at: datetime | None
    requests: Numbers
    devices: list[Device]


def pod_places(state: State, pods: Sequence[Pod]) -> list[PodPlace]:
    devices: dict[str, list[Device]] = {pod.id: [] for pod in pods}
    for claim in state.resource_claims.values():
        for consumer in (each for each in claim.reserved_for if each.uid in devices):
            devices[consumer.uid] += _devices(claim.devices or ())
    for placement in filter(None, map(state.placements.get, devices)):
        # Its claims may have yet to be written.
        devices[placement.id] = devices[placement.id] or _devices(
            e for choice in placement.devices for e in choice.devices
        )
    return [
        PodPlace(
            pod.name,
            pod.node or None,
            _state(state, pod),
            whole_second(pod.started),
            numbers(pod.shape.requests),
            devices[pod.id],
        )
        for pod in pods
    ]


def jobs_by_their_pods(state: State, namespace: str | None = None) -> list[Ref]:
    """The log knows a Job in no queue only by its pods."""
    own = (pod for pod in state.pods.values() if pod.controller and namespace in (None, pod.shape.namespace))
    unknown = (pod for pod in own if pod.controller not in state.controllers and JOB_NAME in pod.shape.labels)
    by_job = {pod.controller: pod.shape for pod in unknown}
    return [Ref("batch/v1", "Job", shape.namespace, shape.labels[JOB_NAME], uid) for uid, shape in by_job.items()]


def _devices(choices: Iterable[DeviceChoice]) -> list[Device]:
    return [Device(each.request, each.driver, each.pool, each.device) for each in choices]


def _state(state: State, pod: Pod) -> str:
    if pod.finished:
        return pod.phase
    return "Stranded" if state.is_stranded(pod.id) else "Terminating" if pod.shape.terminating else pod.phase
