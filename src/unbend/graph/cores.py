"""Spreading blocks of work over the processor's cores."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import TypeVar

import threadpoolctl

Job = TypeVar("Job")
Done = TypeVar("Done")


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


def on_all_cores(work: Callable[[Job], Done], jobs: Sequence[Job]) -> Iterator[Done]:
    """`map(work, jobs)` on threads, in order, with few results held at a time."""
    cores = min(core_count(), len(jobs)) if len(jobs) > 1 else 1
    if cores < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(cores) as pool:
        pending: deque[Future[Done]] = deque()
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def each_on_all_cores(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do `work` for every job."""
    for _ in on_all_cores(work, jobs):
        pass
