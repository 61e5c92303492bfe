"""What all the browser's tabs share."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from unbend.ui.jobs import Job
from unbend.ui.workspace import Run, Workspace


@dataclass
class Desk:
    """`typed` keeps each field's value from one screen to the next."""

    workspace: Workspace
    most_upload_bytes: int
    jobs: list[Job] = field(default_factory=list)
    typed: dict[str, str | None] = field(default_factory=dict)
    _open: ExitStack = field(default_factory=ExitStack)

    @property
    def running(self) -> list[Job]:
        return [job for job in self.jobs if job.status is None]

    def start(
        self, title: str, *commands: Sequence[str], run: Run | None = None, drives_rf: bool = False
    ) -> Job:
        self.jobs.append(Job(title, commands, self.workspace.root, run, drives_rf))
        return self.jobs[-1]

    @cached_property
    def virtual_flags(self) -> list[str]:
        """What runs a loop on virtual instruments, which listen from now until the page ends."""
        from unbend.instruments.virtual import VirtualBench
        from unbend.studies.demo import BENCH, bench_flags

        return bench_flags(self._open.enter_context(VirtualBench(output_loss=BENCH["output_loss"])))

    def close(self) -> list[str]:
        """Stop every job, wait until RF is off, and return whatever went wrong on the way."""
        with self._open:
            for job in (running := self.running):
                job.stop()
            for job in running:
                job.wait()
        return [job.outcome for job in running if job.has_failed]
