"""Calls are generators that yield the steps they wait for, so both clients share their logic.

`run` carries the steps out by blocking, and `run_async` by awaiting. A step's result is sent back
into the generator, and its exception is thrown there.
"""

import asyncio
import time
from collections.abc import Callable, Generator
from concurrent.futures import Executor, wait
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Rpc(NamedTuple):
    stub: Any
    request: bytes
    timeout: float | None
    metadata: tuple[tuple[str, str], ...]


class Sleep(NamedTuple):
    seconds: float


class Blocking(NamedTuple):
    """Work that would stall an event loop."""

    function: Callable[[], Any]


class Together(NamedTuple):
    """Plans that share one job, so those that have not begun when the first ends are left out.

    Ends when the rest have ended, with the error of the first that failed.
    """

    plans: "list[Plan[None]]"
    threads: Executor  # for the blocking client


Step: TypeAlias = Rpc | Sleep | Blocking | Together
Plan: TypeAlias = Generator[Step, Any, T]


def _perform(step: Step) -> Any:
    match step:
        case Rpc(stub, request, timeout, metadata):
            return stub(request, timeout=timeout, metadata=metadata)
        case Sleep(seconds):
            time.sleep(seconds)
        case Blocking(function):
            return function()
        case Together([first, *others], threads):
            helpers = [threads.submit(run, plan) for plan in others]
            try:
                run(first)  # here, so that an interrupt reaches a plan
            finally:
                begun = [helper for helper in helpers if not helper.cancel()]
                wait(begun)
            for helper in begun:
                helper.result()


async def _perform_async(step: Step) -> Any:
    match step:
        case Rpc(stub, request, timeout, metadata):
            return await stub(request, timeout=timeout, metadata=metadata)
        case Sleep(seconds):
            await asyncio.sleep(seconds)
        case Blocking(function):
            return await asyncio.to_thread(function)
        case Together(plans):
            for outcome in await asyncio.gather(*map(run_async, plans), return_exceptions=True):
                if outcome is not None:
                    raise outcome


def run(plan: Plan[T]) -> T:
    resume: Callable[[Any], Step] = plan.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, outcome = plan.send, _perform(step)
        except BaseException as error:
            resume, outcome = plan.throw, error


async def run_async(plan: Plan[T]) -> T:
    resume: Callable[[Any], Step] = plan.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, outcome = plan.send, await _perform_async(step)
        except BaseException as error:
            resume, outcome = plan.throw, error
