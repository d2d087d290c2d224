"""A workload's pods: where each one is, and which devices it has."""

from collections.abc import Sequence
from datetime import datetime

from moorage.events.facts import Pod
from moorage.model.meta import Struct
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


def _state(state: State, pod: Pod) -> str:
    if pod.finished:
        return pod.phase
    return "Stranded" if state.is_stranded(pod.id) else "Terminating" if pod.shape.terminating else pod.phase
