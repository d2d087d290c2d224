"""Processes on one virtual loop, that can be frozen as by SIGSTOP and killed as by SIGKILL."""

import asyncio
from collections import deque
from contextvars import Context, ContextVar
from itertools import count

from moorage.simulator.clock import VirtualLoop

# Tasks and timers inherit it, so it says whose each callback is.
_PROCESS = ContextVar("process")


class _Ready(deque):
    """The loop's queue of callbacks. It hands those of a frozen process to that process, to keep."""

    def __init__(self, loop):
        self._nothing = asyncio.Handle(print, (), loop)
        self._nothing.cancel()

    def popleft(self):
        handle = deque.popleft(self)
        process = handle._context.get(_PROCESS)
        if process and process.frozen:
            process.on_hold.append(handle)
            return self._nothing
        return handle


class _Task(asyncio.Task):
    """A TaskGroup cancels its tasks in the order of a set, which must not depend on their addresses."""

    def __init__(self, number, coroutine, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class Machines(VirtualLoop):
    def __init__(self):
        super().__init__()
        self._ready = _Ready(self)
        numbers = count()
        self.set_task_factory(lambda loop, coroutine, **options: _Task(next(numbers), coroutine, loop=loop, **options))
        # The first error anywhere ends the run.
        self.failure = self.create_future()
        self.set_exception_handler(lambda _, event: self._fail(event.get("exception") or RuntimeError(event)))

    def spawn(self, coroutine, process=None):
        """With no process, it is the network's or a server's, and goes on whatever becomes of the caller."""
        context = Context()
        context.run(_PROCESS.set, process)
        task = self.create_task(coroutine, context=context)
        task.add_done_callback(self._ended, context=Context())
        return task

    def after(self, seconds, action, *arguments):
        return self.call_later(seconds, action, *arguments, context=Context())

    def _ended(self, task):
        if not task.cancelled() and task.exception():
            self._fail(task.exception())

    def _fail(self, error):
        if not self.failure.done():
            self.failure.set_result(error)


class Process:
    def __init__(self, name, services, loop, weather, replace):
        self.name, self.services = name, services
        self.frozen = self.dead = False
        self.on_hold = []
        # The offset of `state` that it has read to, and whether it has read records that the log no longer has.
        self.read, self.misled = -1, False
        self.runner = self._task = None
        self._loop, self._weather, self._replace = loop, weather, replace
        self._thawed = asyncio.Event()

    def start(self, runner):
        self.runner, self._task = runner, self._loop.spawn(runner.run(), self)

    def stop(self):
        """Cleanly, so that it releases its Leases."""
        self._thaw()
        self._task.cancel()

    def kill(self):
        if not self.dead:
            self.dead = True
            self.stop()
            self._replace(self)

    def freeze(self):
        if not (self.frozen or self.dead):
            self.frozen = True
            self._thawed.clear()
            self._loop.after(self._weather.random.uniform(1, 16) * self._weather.pace, self._thaw)

    def risk(self, where):
        if self.dead or self.frozen:
            return
        if self._weather.strikes(f"crash {where}"):
            self.kill()
        elif self._weather.strikes(f"pause {where}"):
            self.freeze()

    async def reach(self, where=None):
        """Comes before all its I/O. If it is frozen here, it goes on first thing on waking, before any timer fires."""
        if where:
            self.risk(where)
        if self.frozen:
            await asyncio.sleep(0)
        if self.dead:
            raise asyncio.CancelledError

    async def awake(self):
        if self.frozen:
            await self._thawed.wait()

    def _thaw(self):
        self.frozen = False
        self._loop._ready.extend(self.on_hold)
        self.on_hold.clear()
        self._thawed.set()
