"""Running independent jobs on this machine's cores, or on a Dask cluster."""

import hashlib
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from unbend.errors import UnbendError, whole_number
from unbend.graph.cores import core_count

Tag = TypeVar("Tag")
Done = TypeVar("Done")

_CONNECT_S, _FIRST_WORKER_S = 10, 120


@cache
def code_version() -> str:
    """A digest of the library's source, which changes whenever a result might."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in sorted(path.relative_to(package).parts for path in package.rglob("*.py")):
        if name[0] not in ("cli", "report", "deploy"):
            digest.update(package.joinpath(*name).read_text("utf-8").encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Pool:
    """An executor's `submit`, and a function that says how many jobs it can run at once."""

    submit: Callable[[Callable[[], Any]], futures.Future[Any]]
    slots: Callable[[], int]

    def run(
        self, jobs: Iterable[tuple[Tag, Callable[[], Done]]], alone: bool = False
    ) -> Iterator[tuple[Tag, Done | str]]:
        """Each job's tag with its result, or with why it failed, in the order of finishing.

        `jobs` is drawn on only as workers come free, so that few captures are in memory. A dead
        process takes all running jobs with it, so those then run again, each `alone`.
        """
        running: dict[futures.Future[Done], tuple[Tag, Callable[[], Done]]] = {}
        waiting, suspects = iter(jobs), list[tuple[Tag, Callable[[], Done]]]()
        while True:
            room = 1 if alone else 0 if suspects else 2 * max(self.slots(), 1)
            for tag, job in islice(waiting, max(room - len(running), 0)):
                running[self.submit(job)] = tag, job
            if not (running or suspects):
                return
            if not running:
                yield from self.run(suspects, alone=True)
                suspects = []
            for future in futures.wait(running, 5, futures.FIRST_COMPLETED).done:
                (tag, job), error = running.pop(future), future.exception()
                if error is None:
                    yield tag, future.result()
                elif not isinstance(error, futures.BrokenExecutor):
                    yield tag, f"{type(error).__name__}: {error}".removeprefix("UnbendError: ")
                elif alone:
                    yield tag, "The worker process died. If memory ran out, use fewer workers."
                else:
                    suspects.append((tag, job))


@contextmanager
def open_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """`workers` local processes, by default one for each core, or a Dask scheduler's workers."""
    if scheduler is not None and workers is not None:
        raise UnbendError("A scheduler brings its own workers. Leave out one of the two.")
    count = (
        core_count() if workers is None else whole_number(workers, "The number of workers", 1024)
    )
    with _processes(count) if scheduler is None else _cluster(scheduler) as pool:
        yield pool


@contextmanager
def _processes(count: int) -> Iterator[Pool]:
    """Loky's, which unlike those of multiprocessing do not run the user's script again."""
    import loky

    # Ctrl-C is this process's to handle. The timeout ends a worker whose parent was killed.
    ignore = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    executor = loky.ProcessPoolExecutor(count, timeout=600, **ignore)

    def submit(job: Callable[[], Done]) -> futures.Future[Done]:
        nonlocal executor
        try:
            return executor.submit(job)
        except futures.BrokenExecutor:
            executor = loky.ProcessPoolExecutor(count, timeout=600, **ignore)
            return executor.submit(job)

    try:
        yield Pool(submit, lambda: count)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        import dask.config
        import distributed
    except ImportError as error:
        raise UnbendError(
            "A cluster needs Dask: pip install '.[cluster]' in the checkout."
        ) from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnbendError(
            f"No Dask scheduler answers at {address}: {error}. Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from error

    def slots() -> int:
        try:
            return sum(client.nthreads().values())
        except Exception as error:
            raise UnbendError(
                f"The scheduler at {address} has gone. Start it and run this again: finished "
                "trials that were stored are not repeated."
            ) from error

    # A job carries its capture, because samples scattered to a worker would die with it.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
        except TimeoutError as error:
            raise UnbendError(
                f"The scheduler has no workers. Start some with `dask worker {address}`."
            ) from error
        versions = client.run(code_version, on_error="return")
        if others := sorted(name for name, own in versions.items() if own != code_version()):
            raise UnbendError(
                f"The worker at {others[0]} has another version of Unbend, or none. Install this "
                "one on every worker, and restart them."
            )
        yield Pool(client.get_executor(pure=False).submit, slots)
