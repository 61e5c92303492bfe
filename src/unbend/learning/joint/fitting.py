"""What `fit` does for long-term memory, and for bands or antennas that were recorded together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.learning.augmentation import with_cleaned
from unbend.learning.device.identification import IRREGULAR
from unbend.learning.evaluation.held_out import Outputs, assess
from unbend.learning.joint.agreement import naming
from unbend.learning.joint.evidence import assess_rows, together
from unbend.learning.joint.pool import Pool, named_findings
from unbend.learning.joint.ports import BUDGET_FOR_EACH, FORWARD, Ports, align_port
from unbend.learning.result import Evidence, Result
from unbend.learning.selection.candidates import Choice
from unbend.learning.selection.states import long_memory
from unbend.learning.solvers.solution import Progress
from unbend.learning.split import split
from unbend.learning.task import Task, Template
from unbend.measure.blocks import limited
from unbend.models.model import Model
from unbend.options import FitOptions, Options
from unbend.signals import Capture, Channel


def remembering(task: Task, pool: Pool, model: Choice, options: FitOptions) -> Task:
    """A post-inverse's task, turned into that for a device with long-term memory.

    Saturation blunts the peaks that filled the traps, so the output hardly tells the states. Pairs
    of the wanted signal and its ideal drive do 5 dB better, if the device's model can be trusted.
    """
    records, template = task.problem.records, task.template
    if options.twins is False:
        return pool.memory.added_to(task)
    if pool.device.found.irregular > IRREGULAR:
        return pool.memory.added_to(task.on(*chain(*map(with_cleaned, records))))
    gain, highest = template.conditions.gain, template.scaling.peak
    assert gain is not None and highest is not None
    direct = []
    for one, record in zip(pool.each, records, strict=True):
        drive = pool.device.drive(gain * one.x, highest)
        wanted = limited(one.x, template.scaling.input_limit)
        pair = template.record(wanted, drive, record.training, record.validation)
        direct.append(replace(pair, weight=record.weight))
    # The wanted signal's peaks are blunter than the drive's, so other states suit them.
    own = long_memory(direct, model, template, options) if isinstance(model, str) else pool.memory
    return own._replace(looped=pool.memory.looped).added_to(task.on(*direct))


def assess_pool(
    model: Model, pool: Pool, channels: Sequence[Channel | None], outputs: Outputs | None
) -> Evidence:
    """The evidence on the loudest capture, with that on each beside it."""
    pairs = [*zip(pool.each, pool.splits, strict=True)]
    if pool.memory.states:
        looped, is_device = pool.memory.looped, model.role == "behavioral"
        device = partial(model.limited, periodic=looped) if is_device else pool.device
        each = [assess_rows(model, device, a.x, a.y, parts, looped)[0] for a, parts in pairs]
    else:
        each = [assess(model, aligned, parts, outputs) for aligned, parts in pairs]
    return together(each, "Capture", channels, pool.loudest)


def fit_ports(
    captures: Sequence[Capture],
    channels: Sequence[Channel | None],
    model: Choice,
    template: Template,
    options: Options,
    progress: Progress,
) -> Result:
    """One model of all ports, by indirect learning if it is a predistorter."""
    Ports.require([capture.x for capture in captures], model, template, options)
    each, names = [], [f"Port {number}" for number in range(1, len(captures) + 1)]
    for name, capture in zip(names, captures, strict=True):
        with naming(name):
            each.append(align_port(capture, correct=options.align))
    start = max(one.start for one in each)
    length = min(one.start + len(one.x) for one in each) - start
    if length < min(len(one.x) for one in each) / 4:
        raise UnbendError(
            "The recordings hardly overlap on their inputs' time axis. Record all ports together, "
            "or a whole pass of the waveform at each."
        )
    # Each port's receiver has a gain of its own.
    gain = float(np.mean([one.gain for one in each]))
    x = np.array([one.x[start - one.start :][:length] for one in each])
    y = np.array([one.y[start - one.start :][:length] * (gain / one.gain) for one in each])
    ports = Ports.of(x, model, template, split(np.abs(x).max(axis=0)), options, progress)
    is_behavioral = template.conditions.role == "behavioral"
    learned = ports.learn(x, y, model) if is_behavioral else ports.inverse(x, y, model)

    def evidence() -> Evidence:
        quiet = replace(
            ports, options=Options(budget=BUDGET_FOR_EACH * len(x)), progress=lambda *_: None
        )
        device = learned.model if is_behavioral else quiet.learn(x, y, FORWARD).model
        return together(
            assess_rows(learned.model, device.limited, x, y, ports.parts), "Port", channels
        )

    findings: list[Finding] = named_findings(names, [one.findings for one in each])
    worst = learned.worst
    progress("Done", 1.0)
    return Result(
        learned.model,
        worst.history,
        worst.validation_db,
        learned.reason,
        (),
        (*findings, *ports.findings(x)),
        evidence,
        options=options,
    )
