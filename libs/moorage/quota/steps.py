"""The budget of a search. It counts steps and not time, so that a replay decides the same.

A search that runs out has not shown that the workload does not fit. Its refusal says so, and is cleared after a pause,
for a search with a larger budget.
"""

from math import inf

from moorage.state.fold import State

# For each budget in turn: how many times the usual steps it has, and the seconds to wait for the next if they run out.
# After the last, the workload waits for a change, as any other does.
BUDGETS = (1, 10.0), (4, 60.0), (12, inf)
RAN_OUT = "", "the search for nodes and victims ran out of steps, so it may yet fit"


class OutOfSteps(Exception):
    pass


class Steps:
    def __init__(self, left: float) -> None:
        self.left = left

    def spend(self, steps: float = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfSteps


def budget_of(state: State, class_key: str) -> int:
    """The index in BUDGETS of the budget that this equivalence class has now."""
    last = state.refusals.get(class_key)
    return min(last.budget, len(BUDGETS) - 1) if last else 0
