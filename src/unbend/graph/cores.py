"""Spreading blocks of work over the processor's cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import TypeVar

import threadpoolctl

Job = TypeVar("Job")
Done = TypeVar("Done")
_THREAD = "unbend-core"


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def single_threaded_blas() -> AbstractContextManager[object]:
    """Keep BLAS from starting threads of its own, which would fight those of `on_all_cores`."""
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _libraries(modules: int) -> threadpoolctl.ThreadpoolController:
    """Finding them takes a millisecond, and only an import can bring a new one."""
    return threadpoolctl.ThreadpoolController()


@cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """Starting threads for each pass would take longer than a small model's pass does."""
    return ThreadPoolExecutor(cores, _THREAD)


def on_all_cores(
    work: Callable[[Job], Done], jobs: Sequence[Job], most: int = sys.maxsize
) -> Iterator[Done]:
    """`map(work, jobs)` on up to `most` threads, in order, with few results held at a time."""
    cores = min(core_count(), len(jobs), most) if len(jobs) > 1 else 1
    if cores < 2 or threading.current_thread().name.startswith(_THREAD):
        yield from map(work, jobs)
        return
    pool, pending = _pool(os.getpid(), core_count()), deque[Future[Done]]()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) >= min(2 * cores, most):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def side_by_side(tasks: Sequence[Callable[[], None]]) -> None:
    """Do long tasks that each may use `on_all_cores`. The last runs in the caller's thread."""
    if core_count() < 2:
        for task in tasks:
            task()
        return
    with ThreadPoolExecutor(len(tasks)) as pool:
        others = [pool.submit(task) for task in tasks[:-1]]
        tasks[-1]()
        for other in others:
            other.result()


def each_on_all_cores(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do `work` for every job."""
    for _ in on_all_cores(work, jobs):
        pass
