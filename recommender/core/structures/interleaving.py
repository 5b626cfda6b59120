"""Runs a batch of calls on one thread in lockstep, so that all run one stage before the next.

The code of one list is larger than the CPU's caches, so a list that runs alone fetches all of it
from memory. In a batch only the first does, and one query serves all. Each call is a greenlet, so
its code stays sequential. Outside `run_interleaved`, the other functions never switch.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain
from typing import cast

from greenlet import getcurrent, greenlet

type Call = Callable[[], None]


class _Phase(IntEnum):
    """No task runs in a phase while any is in an earlier one."""

    ADMISSION = 0
    LOCKSTEP = 1
    EXCLUSIVE = 2


class _Task(greenlet):
    phase = _Phase.ADMISSION
    batch_size = 1
    may_switch = True

    def suspend(self) -> None:
        cast("greenlet", self.parent).switch()

    def enter_phase(self, phase: _Phase) -> None:
        if self.phase < phase:
            self.phase = phase
            self.suspend()


def run_interleaved(calls: Iterator[Call | None]) -> None:
    """Run `calls`, which must not raise, in turns that end at `switch_task`.

    `calls` yields None while it has no call. It is read again each time that all started calls
    have returned or reached `close_batch`, until it has no new one.
    """
    is_open = True

    def take_calls() -> Iterator[Call]:
        while is_open and (call := next(calls, None)):
            yield call

    def run_calls(first_call: Call) -> None:
        for call in chain([first_call], take_calls()):  # one that never switches needs no task
            call()

    tasks: list[_Task] = []
    while is_open:
        task_count = len(tasks)
        for first_call in take_calls():
            tasks.append(_Task(run_calls))
            tasks[-1].switch(first_call)
        is_open = len(tasks) > task_count
        _run_phase(tasks, _Phase.ADMISSION)
    tasks = [task for task in tasks if not task.dead]
    for task in tasks:
        task.batch_size = len(tasks)
    _run_phase(tasks, _Phase.LOCKSTEP)
    for task in tasks:
        _run_phase([task], _Phase.EXCLUSIVE)


def _run_phase(tasks: list[_Task], phase: _Phase) -> None:
    while tasks := [task for task in tasks if task.phase is phase and not task.dead]:
        for task in tasks:
            task.may_switch = len(tasks) > 1
            task.switch()


def switch_task() -> None:
    """Let every other call of the batch run to its next `switch_task`.

    The caller must not be in a transaction, or be partway through changing shared state.
    """
    if type(task := getcurrent()) is _Task and task.may_switch:
        task.suspend()


def close_batch() -> None:
    """Return once the calls that have arrived meanwhile are here too. Later ones cannot join."""
    if type(task := getcurrent()) is _Task:
        task.enter_phase(_Phase.LOCKSTEP)


def wait_for_other_tasks() -> None:
    """Return once every other call of the batch has returned or is waiting here too.

    The caller then runs to its end without switching, so it may change what the others read.
    """
    if type(task := getcurrent()) is _Task:
        task.enter_phase(_Phase.EXCLUSIVE)


def get_batch_size() -> int:
    """Return the number of calls in the caller's batch, or 1 until it is closed."""
    task = getcurrent()
    return task.batch_size if type(task) is _Task else 1


@dataclass(slots=True)
class _Load[Key, Value]:
    keys: list[Key] = field(default_factory=list)
    values: Sequence[Value] = ()
    error: Exception | None = None


class BatchLoader[Key, Value](threading.local):
    """Combines the `load` calls of one turn into one call of `load_all`. It caches nothing.

    `load_all` returns one value for each key, in order, and must not switch.
    """

    def __init__(self, load_all: Callable[[list[Key]], Sequence[Value]]) -> None:
        self._load_all = load_all
        self._pending: _Load[Key, Value] | None = None

    def load(self, key: Key) -> Value:
        """Return the value of `key`, which is read after this call starts."""
        load = self._pending = self._pending or _Load()
        index = len(load.keys)
        load.keys.append(key)
        switch_task()
        if self._pending is load:
            self._pending = None
            try:
                load.values = self._load_all(load.keys)
            except Exception as error:  # noqa: BLE001 - raised below, in every caller
                load.error = error
        if load.error:
            raise load.error
        return load.values[index]
