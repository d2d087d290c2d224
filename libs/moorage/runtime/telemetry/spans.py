"""Tells what a service does for each workload, as spans and as debug lines. Cores know nothing of it.

The watcher begins a workload's trace. Every record of its Job and its pods bears that first span's context, so that
compaction cannot lose it. A work item bears the context of the span that made it, and a decision that of the span that
took it. A workload that is not sampled has no context anywhere.
"""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.decisions import Eviction, Placement
from moorage.events.facts import Pod
from moorage.events.records import Fact, Record
from moorage.events.work import Awaited, Deferred, Estimates, Work
from moorage.events.writes import Bind, ClearStartTime, DeletePod, MarkPod, PatchJob, PatchPod, Write, Written
from moorage.kinds import CONTROLLER_TAG
from moorage.kinds.workload import WorkloadObject
from moorage.model.notifications import Judged
from moorage.runtime.core import Step
from moorage.runtime.log import Log
from moorage.runtime.telemetry import attributes, tracing
from moorage.runtime.telemetry.attributes import Attributes
from moorage.state.lifecycle import is_evicting
from moorage.state.pending.unplaced import workload_behind

if TYPE_CHECKING:
    from moorage.runtime.telemetry.otlp import OpenSpan

logger = logging.getLogger(__name__)

# Work may go unanswered, so only the latest is remembered. This is many windows' worth.
_MOST_HEARD = 16384
_SPAN_NAMES = {"queue-manager": "nominate", "flavor-assigner": "assign", "scorer": "score"}


class Telling:
    """One span, one line, or both, to be finished when the outcome is known."""

    def __init__(self, name: str, span: "OpenSpan | None", fields: Attributes) -> None:
        self._name, self._span, self._fields = name, span, fields

    def end(self, error: str = "") -> None:
        if self._span:
            self._span.end(self._fields, error)
        if logger.isEnabledFor(logging.DEBUG):
            fields = self._fields | ({"error": error} if error else {})
            if self._span:
                _, fields["trace_id"], fields["span_id"], _ = self._span.traceparent.split("-")
            logger.debug(self._name, extra={"fields": fields})

    def answered(self, written: Written) -> None:
        self._fields["status"] = written.status
        self.end("" if written.ok else written.message or f"HTTP {written.status}")


def is_wanted() -> bool:
    return bool(tracing.tracer.get()) or logger.isEnabledFor(logging.DEBUG)


class Narrator:
    def __init__(self, service: str, log: Log) -> None:
        self._service = service
        self._state, self._traces = log.state, log.traces
        self._tracer = tracing.tracer.get()
        self._logs = logger.isEnabledFor(logging.DEBUG)
        # By workload, the context of the last work heard for it.
        self._heard = OrderedDict[str, str]()
        self._started_ns = 0
        self._open: list[Telling] = []

    def begin(self, messages: Sequence[object]) -> None:
        self._started_ns = time.time_ns()
        for work in messages:
            if isinstance(work, Work) and work.traceparent and not isinstance(work, Deferred):
                self._heard[work.workload] = work.traceparent
                self._heard.move_to_end(work.workload)
                if len(self._heard) > _MOST_HEARD:
                    self._heard.popitem(last=False)

    @contextmanager
    def telling(self, step: Step, judged: Sequence[Judged]) -> Iterator[None]:
        """Puts trace context into the step. Its spans end with the block, which is to carry it out."""
        if self._service == "watcher":
            self._watch(step.records)
        elif self._traces or self._logs:
            step.work = [self._pass_on(work) for work in step.work]
            self._decide(step.records, judged)
        tellings, self._open = self._open, []
        error = "the term ended before this was known to be committed"
        try:
            yield
            error = ""
        finally:
            for telling in tellings:
                telling.end(error)

    def write(self, write: Write) -> Telling | None:
        """To be called while the fold is as the core saw it."""
        if isinstance(write, Bind | MarkPod | DeletePod | PatchPod):
            id = write.pod.uid
            parent = self._context(id, "eviction", "placement", "pod")
        elif isinstance(write, PatchJob | ClearStartTime):
            id = write.job.uid
            parent = self._context(id, "admission", CONTROLLER_TAG)
        else:
            return None
        before = len(self._open)
        self._tell(type(write).__name__, parent, lambda: attributes.about(self._state, id) | attributes.of_write(write))
        return self._open.pop() if len(self._open) > before else None

    def _tell(self, name: str, parent: str | None, describe: Callable[[], Attributes]) -> str:
        """Returns the context to pass on. A parent of None begins a trace, and "" is a workload that has none."""
        span = self._tracer.start(name, parent, self._started_ns) if self._tracer and parent != "" else None
        if span or self._logs:
            self._open.append(Telling(name, span, {"service": self._service} | describe()))
        return span.traceparent if span else parent or ""

    def _context(self, id: str, *tags: str) -> str:
        for tag in tags:
            if context := self._traces.get((tag, id)):
                return context
        return ""

    def _root(self, workload: str) -> str:
        member = next(iter(self._state.pods_of(workload)), "")
        return self._context(workload, "pod", CONTROLLER_TAG) or self._context(member, "pod")

    def _cause(self, workload: str) -> str:
        return self._heard.get(workload) or self._root(workload_behind(workload))

    def _watch(self, records: list[Record]) -> None:
        state = self._state
        begun: dict[str, str] = {}
        for index, record in enumerate(records):
            fact = record.fact
            if not isinstance(fact, WorkloadObject):
                continue
            if fact.id in state.tables[record.tag]:
                root = self._context(fact.id, record.tag)
            else:
                root = self._arrive(fact, begun)
            if root:
                records[index] = replace(record, traceparent=root)

    def _arrive(self, item: WorkloadObject, begun: dict[str, str]) -> str:
        """Returns the context of its workload's first span."""
        id, describe = attributes.workload_id(self._state, item), partial(attributes.of_object, self._state, item)
        if id in begun or id in self._state.workloads:
            root = begun[id] if id in begun else self._root(id)
            self._tell("watch", root, describe)
            return root
        started = item.node or not item.shape.profile if isinstance(item, Pod) else item.stamp
        if started or item.finished:
            return ""
        begun[id] = self._tell("watch", None, describe)
        return begun[id]

    def _pass_on(self, work: Work) -> Work:
        parent = self._cause(work.workload)
        if not (parent or self._logs) or isinstance(work, Estimates | Awaited):
            return work
        name = "defer" if isinstance(work, Deferred) else _SPAN_NAMES[self._service]
        context = self._tell(name, parent, partial(attributes.of_work, self._state, work))
        return replace(work, traceparent=context) if context else work

    def _decide(self, records: list[Record], judged: Sequence[Judged]) -> None:
        facts = {(record.tag, record.id): record.fact for record in records}
        # By tag and id, the context of what is decided in this step.
        fresh: dict[tuple[str, str], str] = {}
        for each in judged:
            workload = self._state.pending[each.workload]
            key = "admission" if workload.queued else "placement", workload.id
            if each.verdict == "refused":
                fact = next(filter(None, (facts.get(("refusal", each)) for each in workload.keys)), None)
            else:
                fact = facts.get(key)
            describe = partial(self._describe, workload.id, fact, {"result": each.verdict})
            fresh[key] = self._tell("decide", self._cause(workload.id), describe)
            self._heard.pop(workload.id, None)
        for index, record in enumerate(records):
            if isinstance(record.fact, Placement | Admission | Eviction):
                key = record.tag, record.id
                if context := fresh[key] if key in fresh else self._follow_up(record, record.fact, fresh):
                    records[index] = replace(record, traceparent=context)

    def _follow_up(self, record: Record, fact: Fact, fresh: dict[tuple[str, str], str]) -> str:
        """The context for a decision that answers no proposal."""
        old, kept = self._state.tables[record.tag].get(fact.id), self._context(fact.id, record.tag)
        describe = partial(self._describe, fact.id, fact, {})
        if isinstance(fact, Admission):
            evicted = is_evicting(fact) and not is_evicting(old)
            return self._tell("evict", kept or self._root(fact.id), describe) if evicted else kept
        if old is None:
            workload = self._state.workload_ids.get(fact.id, fact.id)
            parent = fresh.get(("admission", workload)) or self._context(workload, "admission") or self._root(fact.id)
            return self._tell("place" if isinstance(fact, Placement) else "evict", parent, describe)
        if isinstance(fact, Placement) and fact.withdrawn_at and not old.withdrawn_at:
            return self._tell("withdraw", kept, describe)
        return kept

    def _describe(self, id: str, fact: Fact | None, more: Attributes) -> Attributes:
        return attributes.about(self._state, id) | more | attributes.of_fact(self._state, fact)
