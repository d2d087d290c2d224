"""CronJobs."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterBadDateError, croniter

from moorage.model.controllers import CronJob, Job
from moorage.model.errors import BadInput
from moorage.model.meta import ObjectMeta
from moorage.model.names import SIMULATE_RUNTIME
from moorage.model.pods import Condition
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import Controller, Controllers, owned_by
from moorage.simulator.controllers.jobs import end


class CronJobs(Controller[CronJob]):
    """With `repeat` they follow their schedules, for ever. Without it each fires once, as it arrives."""

    kind = CronJob

    def __init__(self, controllers: Controllers, *, repeat: bool) -> None:
        super().__init__(controllers)
        self._repeat = repeat
        self._active: defaultdict[Key, dict[str, Job]] = defaultdict(dict)
        # The latest run that each was forbidden, which starts when the one before it ends.
        self._missed: dict[Key, tuple[CronJob, datetime]] = {}
        self.store.listen(Job, self._job_changed)

    def sync(self, owner: CronJob) -> None:
        now = self.agenda.timestamp()
        first = _next_run(owner, now)
        if owner.spec.suspend:
            return
        if self._repeat:
            self._plan(owner, first)
        else:
            self._fire(owner, now)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and (owner := job.metadata.controller) and owner.kind == "CronJob":
            key = (job.metadata.namespace, owner.name)
            if new is None or new.finished or new.metadata.deletion_timestamp:
                self._active[key].pop(job.metadata.name, None)
                self.agenda.soon(self._catch_up, key)
            else:
                self._active[key][new.metadata.name] = new

    def _plan(self, cron: CronJob, due: datetime | None) -> None:
        if due is not None:
            wait = (due - self.agenda.start) / timedelta(seconds=1) - self.agenda.clock()
            self.agenda.after(wait, self._tick, (cron, due))

    def _tick(self, run: tuple[CronJob, datetime]) -> None:
        cron, due = run
        self._fire(cron, due)
        self._plan(cron, _next_run(cron, due))

    def _catch_up(self, key: Key) -> None:
        if missed := self._missed.pop(key, None):
            self._fire(*missed)

    def _fire(self, cron: CronJob, due: datetime) -> None:
        key, template = key_of(cron), cron.spec.job_template
        name = f"{cron.metadata.name}-{int(due.timestamp()) // 60}"
        if self.store.get(Job, (cron.metadata.namespace, name)):
            return
        if self._active[key] and cron.spec.concurrency_policy == "Forbid":
            self._missed[key] = (cron, due)
            return
        self._missed.pop(key, None)
        if cron.spec.concurrency_policy == "Replace":
            for job in list(self._active[key].values()):
                end(job, self.store, Condition("Failed", "True", "Replaced"))
        runtime = cron.metadata.annotations.get(SIMULATE_RUNTIME)
        metadata = ObjectMeta(
            name=name,
            namespace=cron.metadata.namespace,
            labels=template.metadata.labels,
            annotations=({SIMULATE_RUNTIME: runtime} if runtime else {}) | template.metadata.annotations,
            owner_references=owned_by(cron),
        )
        try:
            self.store.create(Job(metadata=metadata, spec=template.spec))
        except BadInput as error:
            raise BadInput(f"{cron.ref} cannot make a Job: {error}") from None


def _next_run(cron: CronJob, after: datetime) -> datetime | None:
    """None for a schedule that never comes, such as the 30th of February."""
    spec = cron.spec
    try:
        zone = ZoneInfo(spec.time_zone) if spec.time_zone else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"spec.timeZone: {spec.time_zone[:80]!r} is not a known time zone") from None
    problem = f"spec.schedule: {spec.schedule[:80]!r} is not five cron fields or a name such as @hourly"
    # croniter would read a sixth field as seconds, where Kubernetes refuses it.
    if len(spec.schedule.split()) not in (1, 5):
        raise BadInput(problem)
    try:
        due: datetime = croniter(spec.schedule, after.astimezone(zone)).get_next(datetime)
    except CroniterBadDateError:
        return None
    except ValueError:
        raise BadInput(problem) from None
    return due
