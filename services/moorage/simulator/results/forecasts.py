"""The estimates that each workload would have been given on arrival, and how good they turned out."""

import asyncio
from collections.abc import Sequence
from math import inf
from statistics import fmean, median

import msgspec
from msgspec.structs import asdict, replace

from moorage.config.settings import Settings
from moorage.model.names import ON_HOLD
from moorage.query.estimates.estimate import Estimate
from moorage.query.estimates.estimator import Estimator
from moorage.simulator.results.schema import Summary, WorkloadResult
from moorage.simulator.results.summary import Fate, Run
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation

# Deciding takes no simulated time, so all that an arrival sets off has happened after this many seconds.
_MOMENT = 0.001
# A workload has started by its latest time if it is no more than this many seconds late.
_LEEWAY = 1.0


class Score(msgspec.Struct, frozen=True, rename="camel"):
    """Over the workloads that did not start on arrival."""

    waited: int
    # How many of those were given times.
    estimated: int
    # The share of those that kept their latest time. One whose time has not come when the run stops is left out.
    started_by_latest: float | None
    # How far the likely time was from the first admission.
    median_error_seconds: float | None
    mean_error_seconds: float | None


class WorkloadWithForecast(WorkloadResult, frozen=True):
    estimated_start: float | None
    latest_start: float | None
    why_no_estimate: str | None


class SummaryWithForecasts(Summary, frozen=True):
    forecasts: Score


class Forecaster:
    """It only reads the services' State, so a simulation runs the same with it and without."""

    def __init__(self, state: State, settings: Settings, loop: asyncio.AbstractEventLoop, start: float) -> None:
        """`start` is the time on the log at which the loop's clock reads 0."""
        self._state = state
        self._estimator = Estimator(state, settings)
        self._loop = loop
        self._start = start
        self._changes = state.workloads.follow()
        self._changed_at: float | None = None
        self._made: dict[str, Estimate] = {}

    def committed(self) -> None:
        if self._changed_at is None:
            self._changed_at = self._loop.time()
            self._loop.call_later(_MOMENT, self._estimate_arrivals)

    def added_to(self, run: Run) -> Run:
        self._estimate_arrivals()
        workloads = [self._with_forecast(fate) for fate in run.fates]
        summary = SummaryWithForecasts(**asdict(run.result.summary), forecasts=_score(run, workloads))
        return run._replace(result=replace(run.result, workloads=list(workloads), summary=summary))

    def _estimate_arrivals(self) -> None:
        if self._changed_at is None:
            return
        state, now, self._changed_at = self._state, self._start + self._changed_at, None
        waiting = []
        for id in self._changes.take():
            if id not in self._made and (workload := state.workloads.get(id)):
                if id in state.pending or (workload.admission and is_reservation(workload.admission)):
                    waiting.append(id)
                elif workload.admission:
                    self._made[id] = Estimate(workload.admission.at, workload.admission.at)
                elif workload.kind.is_on_hold(workload):
                    self._made[id] = Estimate(why_none=ON_HOLD)
        if waiting:
            self._made |= self._estimator.estimates(now, waiting)

    def _with_forecast(self, fate: Fate) -> WorkloadWithForecast:
        estimate = self._made.get(fate.id, Estimate())
        times = [None if each is None else round(each - self._start, 3) for each in (estimate.likely, estimate.latest)]
        if fate.wait is not None and not _waited(fate):
            times = [round(fate.arrival.at + fate.wait, 3)] * 2
        return WorkloadWithForecast(
            **asdict(fate.outcome),
            estimated_start=times[0],
            latest_start=times[1],
            why_no_estimate=estimate.why_none or None,
        )


def _waited(fate: Fate) -> bool:
    return not fate.arrival.running and (fate.wait is None or fate.wait > _MOMENT)


def _score(run: Run, workloads: Sequence[WorkloadWithForecast]) -> Score:
    waited = [(fate, each) for fate, each in zip(run.fates, workloads, strict=True) if _waited(fate)]
    estimated, kept, errors = 0, list[bool](), list[float]()
    end = inf if run.result.summary.at_rest else run.seconds
    for fate, each in waited:
        if each.estimated_start is None or each.latest_start is None:
            continue
        estimated += 1
        if fate.wait is not None:
            kept.append(fate.arrival.at + fate.wait <= each.latest_start + _LEEWAY)
            errors.append(abs(fate.arrival.at + fate.wait - each.estimated_start))
        elif (end if each.finished_at is None else each.finished_at) > each.latest_start + _LEEWAY:
            kept.append(False)
    figures = (round(measure(errors), 3) if errors else None for measure in (median, fmean))
    return Score(len(waited), estimated, round(fmean(kept), 4) if kept else None, *figures)
