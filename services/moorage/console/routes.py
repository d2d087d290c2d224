"""The paths of the API. The server and the OpenAPI document are both made from this list."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, get_type_hints

from moorage.console import answers
from moorage.console.questions import Question

PREFIX = "/api/v1"
_IN_NAMESPACE = "/namespaces/{namespace}"


class Route(NamedTuple):
    path: str
    answer: Callable[[answers.Asking, Any], Awaitable[object]]
    summary: str

    @property
    def question(self) -> type[Question]:
        kind: type[Question] = get_type_hints(self.answer)["question"]
        return kind

    @property
    def result(self) -> Any:
        return get_type_hints(self.answer)["return"]


_EITHER_WAY = (
    Route("/workloads", answers.workloads, "Pending and running work, with the rows of `moorage get workloads`"),
    Route("/queues", answers.queues, "Cohorts and queues, with quota, use, shares and budgets"),
    Route("/plan", answers.ahead, "When running work ends, and when pending work starts"),
    Route("/usage", answers.usage, "Usage and cost. The answer is 404 without Kafka"),
    Route("/changes", answers.changes, "Waits up to 20 seconds for any answer to change"),
)
ROUTES = (
    *_EITHER_WAY,
    Route("/nodes", answers.nodes, "Nodes by topology, with what is used, reserved and free"),
    *(each._replace(path=_IN_NAMESPACE + each.path) for each in _EITHER_WAY),
    Route(
        _IN_NAMESPACE + "/workloads/{kind}/{name}",
        answers.workload,
        "What `moorage explain` says of one workload, with its pods and its timeline",
    ),
)
