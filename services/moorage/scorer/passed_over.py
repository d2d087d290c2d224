"""Why a workload gets one plan and not another."""

from itertools import takewhile

from moorage.events.work import Plan, Request


def passed_over(request: Request, chosen: Plan | None) -> tuple[tuple[str, str], ...]:
    """The plans that ranked higher, and then the flavors that quota did not offer."""
    if chosen is None:
        return ()
    flavors = [share.flavors for share in chosen.shares]
    higher = takewhile(lambda plan: [share.flavors for share in plan.shares] != flavors, request.plans or ())
    return (*((plan.name, "its nodes had no room for all the pods") for plan in higher), *request.passed_over)
