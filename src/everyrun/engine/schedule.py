"""Decides which trials are left, keeps enough in flight, and retries after an outage."""

import asyncio
import heapq
import itertools
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from everyrun.engine.play import mark_errored
from everyrun.records import Outage, StopRun, Trial, TrialKey, TrialSpec, Verdict

ATTEMPTS = 5
"""For one trial, in a row, while no other trial gets through either."""
MOST_ATTEMPTS = 30
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 600
FIRST_SLOTS = 4
"""With --stop-early, the slots that a run of fewer tasks shares out before any has passed."""


@dataclass(slots=True)
class _ScheduledTrial:
    """A trial that is in flight or waiting for a retry."""

    spec: TrialSpec
    attempts: int = 0
    fruitless: int = 0
    """Its latest attempts during which no other trial was graded."""
    graded_before: int = 0


class Scheduler:
    """Plays up to `jobs` trials at once, and fewer while the agent's provider has an outage."""

    def __init__(
        self,
        play: Callable[[TrialSpec, Trial], Awaitable[None]],
        keep: Callable[[Trial], None],
        set_aside: Callable[[Trial], None],
        discard: Callable[[Trial], None],
        jobs: int,
    ) -> None:
        """Every attempt ends in `keep`; in `set_aside`, errored, if it is to be played again; or in
        `discard`, if the run stops under it. Any of the four may raise StopRun.
        """
        self._play, self._keep, self._set_aside, self._discard = play, keep, set_aside, discard
        self._jobs = jobs
        self._allowed = float(jobs)
        self._lowered_at = self._paused_until = 0.0
        self._graded = 0
        self._running: set[asyncio.Task[None]] = set()
        self._waiting: list[tuple[float, int, _ScheduledTrial]] = []
        self._order = itertools.count()
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self, specs: Iterator[TrialSpec | None]) -> None:
        """Play them all, or raise the first error that a callback raised or `stop` was given.

        None among them means that no other may start until one has ended.
        """
        more = True
        try:
            while not self._failure and (more or self._running or self._waiting):
                now = time.monotonic()
                can_start = len(self._running) < int(self._allowed) and now >= self._paused_until
                if can_start and self._waiting and self._waiting[0][0] <= now:
                    self._start(heapq.heappop(self._waiting)[2])
                elif can_start and more and len(self._running) + len(self._waiting) < self._jobs:
                    try:
                        spec = next(specs)
                    except StopIteration:
                        more = False
                        continue
                    if spec:
                        self._start(_ScheduledTrial(spec))
                    else:
                        await self._wait(now)
                else:
                    await self._wait(now)
        finally:
            for task in self._running:
                task.cancel()
            if self._running:
                await asyncio.wait(self._running)
        if self._failure:
            raise self._failure

    def stop(self, error: BaseException | None) -> None:
        """Have `run` cancel the trials in flight and raise this, unless it is None."""
        self._failure = self._failure or error
        self._changed.set()

    async def _wait(self, now: float) -> None:
        due = [self._paused_until, *(when for when, _, _ in self._waiting[:1])]
        seconds = min((when - now for when in due if when > now), default=None)
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def _start(self, job: _ScheduledTrial) -> None:
        task = asyncio.create_task(self._attempt(job))
        self._running.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: "asyncio.Task[None]") -> None:
        self._running.discard(task)
        self.stop(None if task.cancelled() else task.exception())

    async def _attempt(self, job: _ScheduledTrial) -> None:
        trial = job.spec.new_trial()
        started = time.monotonic()
        try:
            await self._play(job.spec, trial)
        except Outage as outage:
            self._slow_down(outage, started)
            if trial.outcome != "failed":
                mark_errored(trial, outage)
            if (wait := outage.retry_after or 0) > LONGEST_WAIT_SECONDS:
                (self._keep if trial.outcome == "failed" else self._set_aside)(trial)
                message = f"The agent's provider asks for a wait of {wait:.0f} s: {outage}"
                raise StopRun(message) from None
            if trial.outcome == "errored" and self._start_again(job, outage):
                self._set_aside(trial)
                return
        except (StopRun, asyncio.CancelledError):
            # One that had already failed counts, as does one whose sandbox was being removed.
            if trial.outcome in ("passed", "failed"):
                self._keep(trial)
            elif trial.uncertain:  # It may have been going wrong, which a new try must not hide.
                mark_errored(trial, StopRun("The run was stopped while it was in flight."))
                self._set_aside(trial)
            else:
                self._discard(trial)
            raise
        if trial.outcome != "errored":
            self._graded += 1
            self._allowed = min(self._allowed + 1 / self._allowed, self._jobs)
        self._keep(trial)

    def _slow_down(self, outage: Outage, started: float) -> None:
        now = time.monotonic()
        if started >= self._lowered_at:  # Trials that began together lower it once between them.
            self._allowed = max(min(self._allowed, len(self._running)) / 2, 1)
            self._lowered_at = now
        self._paused_until = max(self._paused_until, now + (outage.retry_after or 0))

    def _start_again(self, job: _ScheduledTrial, outage: Outage) -> bool:
        job.attempts += 1
        job.fruitless = 1 if self._graded > job.graded_before else job.fruitless + 1
        job.graded_before = self._graded
        wait = outage.retry_after
        if job.fruitless >= ATTEMPTS or job.attempts >= MOST_ATTEMPTS:
            return False
        if wait is None:
            wait = FIRST_WAIT_SECONDS * 2 ** (job.fruitless - 1)
        heapq.heappush(self._waiting, (time.monotonic() + wait, next(self._order), job))
        return True


class TrialSlots:
    """Shares -j among the runs of a matrix, so that they are about as far along whenever they stop.

    A free slot goes to the waiting trial that is earliest in its own run.
    """

    def __init__(self, jobs: int, runs: Iterable[str]) -> None:
        self._free, self._absent = jobs, set(runs)
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._order = itertools.count()

    def arrive(self, run: str) -> None:
        """Say that a run is ready to play, or never will be. No trial starts until all have."""
        self._absent.discard(run)
        asyncio.get_running_loop().call_soon(self._hand_out)

    @asynccontextmanager
    async def taken(self, position: int) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        heapq.heappush(self._waiting, (position, next(self._order), turn))
        loop.call_soon(self._hand_out)  # Not at once, since other runs' trials are about to ask.
        try:
            await turn
            yield
        finally:
            self._free += not turn.cancelled()
            loop.call_soon(self._hand_out)

    def _hand_out(self) -> None:
        while self._free and self._waiting and not self._absent:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                self._free -= 1
                turn.set_result(None)


class PendingTrials:
    """The specs that have no graded trial in the store yet, in their order.

    With `stop_early`, a task's trials after its first failure are skipped. "First" is by number and
    never by when a trial finished, since failures may finish sooner than passes. So that few are
    started in vain, a task has one trial in flight, and one more for every two that have passed.
    """

    def __init__(
        self, specs: Iterable[TrialSpec], stored: Iterable[Verdict], stop_early: bool, tasks: int
    ) -> None:
        """`specs` are in order of their numbers. `tasks` counts each variant of each."""
        self.wait_at: int | None = None
        """Trials from this number on are held back, while any other is in flight."""
        self.passed = self.failed = self.unscored = 0
        """Among the stored trials."""
        self.ungraded: list[TrialKey] = []
        """The stored trials that were played to their end, and errored in being graded."""
        self._specs = specs
        self._least_slots = max(FIRST_SLOTS // max(tasks, 1), 1)
        self._passes: Counter[tuple[str, ...]] = Counter()
        self._in_flight: dict[tuple[str, ...], set[int]] = {}
        self._held: dict[tuple[str, ...], deque[TrialSpec]] = defaultdict(deque)
        self._reached = 0
        self._stop_early = stop_early
        self._graded: set[TrialKey] = set()
        self._errored: set[TrialKey] = set()
        self._first_failure: dict[tuple[str, ...], int] = {}
        for verdict in stored:
            (self._errored if verdict.outcome == "errored" else self._graded).add(verdict.key)
            if verdict.outcome == "errored" and verdict.ended:
                self.ungraded.append(verdict.key)
            self.passed += verdict.outcome == "passed"
            self.failed += verdict.outcome == "failed"
            self.unscored += verdict.outcome == "unscored"
            self.note(verdict)

    def leave_out(self, verdict: Verdict) -> None:
        """Do not play this trial, which has been dealt with."""
        self._graded.add(verdict.key)
        self.note(verdict)

    def note(self, verdict: Verdict) -> None:
        """Take in a new verdict, which may make later trials of its task needless."""
        task = verdict.key[:3]
        self._passes[task] += verdict.outcome == "passed"
        if numbers := self._in_flight.pop(task, set()) - {verdict.number}:
            self._in_flight[task] = numbers
        if self._stop_early and verdict.outcome == "failed":
            self._first_failure[task] = min(
                self._first_failure.get(task, verdict.number), verdict.number
            )

    @property
    def finished(self) -> int:
        """The number below which every task's trials are over."""
        held = (specs[0].number for specs in self._held.values())
        return min([self._reached, *map(min, self._in_flight.values()), *held])

    def __iter__(self) -> Iterator[TrialSpec | None]:
        """Lazy, so that each trial is skipped or not on all that is known when its turn comes.

        It gives None while all that are left must wait for a verdict.
        """
        for spec, following in itertools.pairwise(itertools.chain(self._specs, [None])):
            assert spec
            while self._in_flight and spec.number >= (self.wait_at or math.inf):
                yield None
            self._reached = (following or spec).number
            if self._is_needed(spec):
                self._held[spec.key[:3]].append(spec)
            yield from self._release()
        while self._held:
            yield from self._release()
            if self._held:
                yield None

    def _release(self) -> Iterator[TrialSpec]:
        """The held trials whose tasks have a free slot, lowest number first."""
        while ready := [task for task in self._held if self._has_a_slot(task)]:
            task = min(ready, key=lambda each: self._held[each][0].number)
            spec = self._held[task].popleft()
            if not self._held[task]:
                del self._held[task]
            if self._is_needed(spec):
                self._in_flight.setdefault(task, set()).add(spec.number)
                yield spec

    def _has_a_slot(self, task: tuple[str, ...]) -> bool:
        slots = max(1 + self._passes[task] // 2, self._least_slots)
        return not self._stop_early or len(self._in_flight.get(task, ())) < slots

    def _is_needed(self, spec: TrialSpec) -> bool:
        key = spec.key
        needless = spec.number > self._first_failure.get(key[:3], math.inf)
        return key not in self._graded and (key in self._errored or not needless)
