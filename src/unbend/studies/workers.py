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
from queue import SimpleQueue
from typing import Any, TypeVar

from unbend.errors import UnbendError
from unbend.graph.cores import core_count
from unbend.models.structure import size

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
    """An executor, and a function that says how many jobs it can run at once just now."""

    executor: futures.Executor
    slots: Callable[[], int]

    def run(
        self, jobs: Iterable[tuple[Tag, Callable[[], Done]]]
    ) -> Iterator[tuple[Tag, Done | str]]:
        """Each job's tag with its result, or with why it failed, in the order of finishing.

        `jobs` is drawn on only as workers come free, so that few captures are in memory.
        """
        waiting, running = iter(jobs), dict[futures.Future[Done], Tag]()
        while True:
            for tag, job in islice(waiting, max(2 * max(self.slots(), 1) - len(running), 0)):
                running[self.executor.submit(job)] = tag
            if not running:
                return
            for future in futures.wait(running, 5, futures.FIRST_COMPLETED).done:
                try:
                    outcome: Done | str = future.result()
                except UnbendError as error:
                    outcome = str(error)
                except Exception as error:
                    outcome = f"{type(error).__name__}: {error}"
                yield running.pop(future), outcome


@contextmanager
def open_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """`workers` local processes, by default one for each core, or a Dask scheduler's workers."""
    if scheduler is not None:
        if workers is not None:
            raise UnbendError("A scheduler brings its own workers. Leave out one of the two.")
        with _cluster(scheduler) as pool:
            yield pool
        return
    count = core_count() if workers is None else size(workers, "The number of workers", 1024)
    with _Processes(count) as executor:
        yield Pool(executor, lambda: count)


class _Processes(futures.ThreadPoolExecutor):
    """Processes that each stand alone, so that one's death fails no job but its own.

    They are loky's, which unlike those of multiprocessing do not run the user's script again.
    """

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._processes = [self._process() for _ in range(count)]
        self._idle: SimpleQueue[int] = SimpleQueue()
        for place in range(count):
            self._idle.put(place)

    @staticmethod
    def _process() -> Any:
        import loky

        # Ctrl-C is this process's to handle. The timeout ends a worker whose parent was killed.
        ignore = (signal.SIGINT, signal.SIG_IGN)
        return loky.ProcessPoolExecutor(1, timeout=600, initializer=signal.signal, initargs=ignore)

    def submit(self, fn: Callable[..., Done], /, *args: Any, **kwargs: Any) -> futures.Future[Done]:
        def in_process() -> Done:
            place = self._idle.get()
            try:
                return self._processes[place].submit(fn, *args, **kwargs).result()
            except futures.BrokenExecutor as error:
                self._processes[place] = self._process()
                raise UnbendError(
                    "The worker process died. If memory ran out, use fewer workers."
                ) from error
            finally:
                self._idle.put(place)

        return super().submit(in_process)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop at once. Whoever wanted a job's result has waited for it."""
        super().shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.shutdown(kill_workers=True)
        super().shutdown(wait)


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
        yield Pool(client.get_executor(pure=False), slots)
