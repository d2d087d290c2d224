"""A CEL selector, with its answers cached.

An answer depends only on what the selector has read. So devices that differ in nothing else, such as GPUs of one model
that each have their own uuid, share one evaluation. cel-python is slow to import, and is loaded for the first selector.
"""

from collections.abc import Hashable
from weakref import WeakValueDictionary

from moorage.events.devices import Device
from moorage.model.devices import MAX_EXPRESSION

# A step is one operator, call or name. Long texts and lists cost more.
MAX_STEPS = 100_000
# A selector that tells all devices apart runs for each, so its steps in all are limited too: to `MAX_STEPS` twice, and
# this many for each device that it is asked about.
STEPS_PER_DEVICE = 50
_MAX_ANSWERS = 4096

_known = WeakValueDictionary[str, "Selector"]()


def selector_for(expression: str) -> "Selector":
    """The one Selector for this text. It lasts, with its answers, for as long as someone refers to it."""
    return _known.get(expression) or _known.setdefault(expression, Selector(expression))


class Selector:
    def __init__(self, expression: str) -> None:
        from moorage.placement.devices.cel_syntax import parse

        self.expression = expression
        # Why it is of no use for any device.
        self.problem = ""
        self.evaluations = 0
        self._credit: float = 2 * MAX_STEPS
        # The attributes that any evaluation has looked for, or None if one went through them all.
        self._read: tuple[str, ...] | None = ()
        self._answers: dict[Hashable, bool | str] = {}
        try:
            if len(expression.encode()) > MAX_EXPRESSION:
                raise ValueError(f"it is longer than {MAX_EXPRESSION // 1024} KiB")
            self._tree = parse(expression)
        except ValueError as error:
            self.problem = f"CEL compile error: {error}"

    def test(self, driver: str, device: Device) -> bool | str:
        """Whether it selects the device, or else an error."""
        if self.problem:
            return self.problem
        answer = self._answers.get(self._key(driver, device))
        return self._evaluate(driver, device) if answer is None else answer

    def _key(self, driver: str, device: Device) -> Hashable:
        attributes = device.attributes
        values = attributes.items() if self._read is None else map(attributes.get, self._read)
        return driver, device.shared, device.capacity, *values

    def _evaluate(self, driver: str, device: Device) -> bool | str:
        from moorage.placement.devices.cel_evaluation import Evaluation, TooCostly

        self.evaluations += 1
        allowed = min(self._credit + STEPS_PER_DEVICE, MAX_STEPS)
        evaluation = Evaluation(self._tree, driver, device, allowed)
        try:
            result = evaluation.result()
        except TooCostly:
            limit = f"{MAX_STEPS:,} steps for one device" if allowed == MAX_STEPS else "its steps for all devices"
            self.problem = f"CEL runtime error: cost limit exceeded ({limit})"
            return self.problem
        self._credit = min(self._credit + STEPS_PER_DEVICE - (allowed - evaluation.steps_left), 2 * MAX_STEPS)
        if self._read is not None and not evaluation.read.issubset(self._read):
            self._read = None if "" in evaluation.read else tuple(sorted(evaluation.read.union(self._read)))
            self._answers.clear()
        if len(self._answers) >= _MAX_ANSWERS:
            self._answers.clear()
        answer = result if isinstance(result, bool) else f"CEL runtime error: {result}"
        self._answers[self._key(driver, device)] = answer
        return answer
