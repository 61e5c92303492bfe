"""The closed loop for bands or antennas, which are all driven and recorded at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.learning.joint.agreement import naming
from unbend.learning.joint.evidence import together
from unbend.learning.joint.pool import named_findings
from unbend.learning.joint.ports import Ports, align_port
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.loop.ramp import SHARES, level_for
from unbend.learning.loop.recorder import Recorder, UnusableRecording
from unbend.learning.loop.verification import evidence, with_gain
from unbend.learning.result import Result, Round
from unbend.learning.selection.candidates import Choice
from unbend.learning.solvers.solution import Progress
from unbend.learning.split import split, taken
from unbend.learning.task import Template
from unbend.measure import nmse_db, transfer_curve
from unbend.measure.blocks import peak, rms
from unbend.models.model import Model
from unbend.options import AVERAGE, LoopOptions
from unbend.signals import Capture, Channel, Samples

_LAST_ROUNDS = 2
"""The final model is measured, and then the bare device at the same power."""
_PROGRESS_DB, _MOST_ROUNDS = 1.0, 8


class _Benches:
    """A `Bench` for each port, which limits its drive and checks its recordings."""

    def __init__(
        self,
        plant: Callable[[Samples], Any],
        wanted: Sequence[Capture],
        benches: Sequence[Bench],
    ) -> None:
        self._plant, self.each, self._x = plant, benches, [one.x for one in wanted]
        self.names = [f"Port {number}" for number in range(1, len(wanted) + 1)]

    @property
    def left(self) -> int:
        return self.each[0].left

    @property
    def rounds(self) -> tuple[Round, ...]:
        """Each with its worst port's figures."""
        every = zip(*(bench.recorder.rounds for bench in self.each), strict=True)
        return tuple(max(ports, key=lambda one: one.nmse_db) for ports in every)

    def measure(self, drives: Samples, purpose: str) -> list[Measurement]:
        first = self.each[0]
        first.recorder.announce(purpose, first.most)
        sent = np.array([b.permitted(row) for b, row in zip(self.each, drives, strict=True)])
        answer = self._plant(sent.astype(self._x[0].dtype))
        if not isinstance(answer, list | tuple | np.ndarray) or len(answer) != len(sent):
            raise UnusableRecording(
                f"The plant must return a recording for each of its {len(sent)} ports.",
                len(first.recorder.rounds) + 1,
            )
        made = []
        for name, bench, *own in zip(self.names, self.each, sent, self._x, answer, strict=True):
            with naming(name):
                made.append(bench.take(own[0], own[1], own[2], purpose))
        return made


def linearize_ports(
    plant: Callable[[Samples], Any],
    wanted: Sequence[Capture],
    channels: Sequence[Channel | None],
    model: Choice,
    template: Template,
    options: LoopOptions,
    progress: Progress,
) -> Result:
    """Ramp up, fit a post-inverse, and let that guide iterative learning control."""
    Ports.require([one.x for one in wanted], model, template, options)
    if options.method != "ilc":
        raise UnbendError(
            "Several ports are learned by iterative learning control. Leave method out."
        )
    x = np.array([one.x for one in wanted])
    parts = split(np.abs(x).max(axis=0))
    ports = Ports.of(x, model, template, parts, options, progress)
    peaks = ports.levels * (options.peak or peak(x / ports.levels[:, None]))
    most = getattr(plant, "max_rms", np.inf)
    averages = [min(options.average or AVERAGE * rms(row), most) for row in x]
    recorders = (
        Recorder(
            one, align=options.align, receiver_faults=True, progress=progress, aligner=align_port
        )
        for one in wanted
    )
    each = zip(recorders, peaks.tolist(), averages, strict=True)
    benches = _Benches(plant, wanted, [Bench(plant, *own, options.measurements) for own in each])

    top = min(
        min(p / peak(row), a / rms(row)) for p, a, row in zip(peaks, averages, x, strict=True)
    )
    for share in SHARES:
        alone = benches.measure(share * top * x, "ramping up")
        curves = [transfer_curve(m.drive[m.known], m.output[m.known]) for m in alone]
        if any(curve.turns_over for curve in curves):
            peaks = ports.levels * min(np.array([c.input_at_peak for c in curves]) / ports.levels)
            break
    for bench, highest in zip(benches.each, peaks.tolist(), strict=True):
        bench.peak = min(bench.peak, highest)
    # Each port's receiver has a gain of its own.
    gains = np.array([abs(np.vdot(m.drive, m.output) / np.vdot(m.drive, m.drive)) for m in alone])

    def rows(made: list[Measurement]) -> tuple[Samples, Samples]:
        drives, outputs = (np.array([getattr(m, s) for m in made]) for s in ("drive", "output"))
        return drives, outputs * (gains.mean() / gains)[:, None]

    known = shared(*alone)
    bare_x, bare_y = (signals[:, known] for signals in rows(alone))
    guiding = replace(options, budget=None, peak=float(min(peaks / ports.levels)))
    guiding_ports = replace(ports, parts=split(np.abs(bare_x).max(axis=0)), options=guiding)
    guide = guiding_ports.inverse(bare_x, bare_y, "auto", x).model
    guide, asked = _within_averages(guide, x, averages), guide.gain

    def tried(drive: Samples) -> tuple[float, Samples]:
        made = benches.measure(drive, "learning the drive")
        (sent, heard), at = rows(made), shared(*made)
        shortfall = guide.limited(x) - guide.limited(heard / guide.gain)
        sent[:, at] += shortfall[:, at]
        return max(m.nmse_db for m in made), sent

    error_db, drive = tried(guide.limited(x))
    for _ in range(min(_MOST_ROUNDS, benches.left - _LAST_ROUNDS)):
        later_db, later = tried(drive)
        if later_db > error_db - _PROGRESS_DB:
            # What is left is noise, of which the mean of two drives has half.
            drive = (drive + later) / 2 if later_db < error_db + 4 * _PROGRESS_DB else drive
            break
        error_db, drive = later_db, later
    learned = ports.learn(x, drive, model, guide.gain, guide.peak)
    best = _within_averages(learned.model, x, averages)
    linearized = benches.measure(best.limited(x), "checking a model")
    equal = [level_for(curve, m.x, m.level) for curve, m in zip(curves, linearized, strict=True)]
    equally = benches.measure(np.array(equal)[:, None] * x, "alone, at equal power")

    findings = named_findings(benches.names, [bench.findings for bench in benches.each])
    if (lost_db := 20 * np.log10(asked / best.gain)) > 0.05:
        text = f"The gain was lowered by {lost_db:.1f} dB to keep the drives' average limits."
        findings.append(Finding("average", "warning" if options.gain else "corrected", text))
    pairs = zip(rows(linearized)[1], best.gain * x, strict=True)
    triples = [*zip(alone, equally, linearized, strict=True)]
    return Result(
        with_gain(best, best.gain * float(np.mean([bench.drift for bench in benches.each]))),
        learned.worst.history,
        max(nmse_db(*(taken(s, parts.validation) for s in pair)) for pair in pairs),
        f"{learned.reason} That was measured on the device.",
        (),
        (*findings, *ports.findings(x)),
        lambda: together([evidence(parts, *three, None) for three in triples], "Port", channels),
        benches.rounds,
        options=options,
    )


def _within_averages(model: Model, x: Samples, averages: list[float]) -> Model:
    """The model, backed off at its inputs until every port's drive keeps its average limit."""
    while (excess := max(map(rms, model.limited(x) / np.array(averages)[:, None]))) > 1:
        model = model.at_gain(model.gain / (1.001 * excess))
    return model
