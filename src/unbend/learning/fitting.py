"""Learning a model from captures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.graph.ports import stacked
from unbend.learning.data_set import DataSet
from unbend.learning.equalization import equalizer
from unbend.learning.evaluation.evidence import assess, together
from unbend.learning.inputs import leading, sorted_out
from unbend.learning.pairs import Pair, aligned_pair, naming, receiver_gains
from unbend.learning.predistortion import Predistortion
from unbend.learning.request import Ports, templates, wanted_signal, wired, with_channels
from unbend.learning.result import Evidence, Result
from unbend.learning.selection.candidates import Choice, candidates, untrained
from unbend.learning.selection.choosing import Selection, chosen
from unbend.learning.solvers.solution import Progress
from unbend.learning.spec.meeting import met_by_prediction
from unbend.learning.spec.plan import plan_for
from unbend.learning.task import Template, is_phase_sensitive, pose
from unbend.measure import Spec
from unbend.measure.blocks import around_peak
from unbend.models.structure import Structure
from unbend.options import FitOptions
from unbend.signals import Capture, Channel, Samples, Signal

_LONGEST_TUNED = 1 << 17
"""A spec is tuned on signals of up to this length, which vary more than longer ones do."""


def fit(
    capture: Capture | Sequence[Capture] | Sequence[Sequence[Capture]],
    model: Choice = "auto",
    *,
    wanted: ArrayLike | Signal | Sequence[Signal] | None = None,
    channel: Channel | None = None,
    spec: Spec | str | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Result:
    """Learn a predistorter, an equalizer or a behavioural model.

    Args:
        capture: A device's input and output. Several are one device's at other powers or with
            other signals. With `ports`, a list has one for each band or antenna, and there may
            be several such lists. Their inputs may be plain signals, probes and predistorted
            drives, in any mix.
        model: "auto" or a family's name, to search; a structure, to train; a model, to refit.
        wanted: The signal to linearize, in the inputs' units. By default the plain inputs and the
            in-band parts of the probes, or else the in-band part of the first drive.
        channel: The signal's band. By default the capture's, or else read off the spectrum.
        spec: Limits, or a standard's by name. The most output power within them is sought.
        progress: Called with a stage's name and the fraction done.
        keywords: `role`, `budget`, `gain` and the other fields of `unbend.options.FitOptions`.
    """
    options, progress = FitOptions(**keywords), progress or (lambda stage, done: None)
    every = _grouped(capture, channel, options)
    each = templates(every, model, options.role, options)
    signal = None if wanted is None else wanted_signal(wanted, every, each[0][0])
    if signal is not None:
        each = [with_channels(own, signal, every[0]) for own in each]
    with single_threaded_blas():
        progress("Aligning", 0.0)
        pairs, count = _aligned(every, each, model, options, signal)
        template = wired(each[max(pairs[0].number - 1, 0)], pairs[0].signal, options)
        options = replace(options, phase_sensitive=is_phase_sensitive(template, options))
        tuned = [
            (pair.signal[..., around_peak(pair.signal, _LONGEST_TUNED)], pair.channels)
            for pair in pairs[:count]
        ]
        plan = plan_for(spec, model, tuned, template, options)
        data = DataSet.of(pairs, model, template, options)
        predistortion = None
        if template.conditions.role == "predistorter":
            signals = [pair.signal for pair in data.pairs[:count]]
            left = plan.left_of(options) if plan else options
            predistortion = Predistortion(data, signals, model, template, left, plan, progress)
            solution, findings = _predistorter(predistortion, options.twins)
        else:
            learn = _behavioural if template.conditions.role == "behavioral" else equalizer
            solution = learn(data, model, template, options, progress)
            findings = data.layout.memory.findings(solution.model)

    def evidence() -> Evidence:
        shown = sorted(data.pairs[:count], key=lambda pair: pair.number)
        with single_threaded_blas():
            estimate = predistortion.estimate if predistortion else None
            each = [assess(solution.model, data, pair, estimate) for pair in shown]
        names, channels = [pair.name for pair in shown], [pair.channels for pair in shown]
        return together(each, names, channels, shown.index(data.pairs[0]))

    progress("Done", 1.0)
    result = solution.result(model, options, (*data.every_finding, *findings), evidence)
    return replace(result, wanted=data.pairs[0].whole)


def _predistorter(
    predistortion: Predistortion, twins: bool | None
) -> tuple[Selection, list[Finding]]:
    """A given structure is trained as in the papers, with no amplifier model, if that will do."""
    data, model, plan = predistortion.data, predistortion.model, predistortion.plan
    is_direct = bool(plan) or not (isinstance(model, Structure) and data.is_plain)
    is_direct, gain = is_direct if twins is None else twins, predistortion.aim[1]
    if not (is_direct or plan or isinstance(model, str)):
        solution = chosen(*predistortion.indirect(gain, data.pairs, modelled=False))
        return solution, data.layout.memory.findings(solution.model)
    predistortion.progress("Modelling the device", 0.0)
    estimate = predistortion.estimate
    found = predistortion.direct(gain) if is_direct else predistortion.indirect(gain, data.pairs)
    solution = chosen(*found)
    if plan:
        solution = met_by_prediction(plan, estimate, solution, predistortion.point.ceiling)
    return solution, estimate.findings_for(solution.model)


def _behavioural(
    data: DataSet, model: Choice, template: Template, options: FitOptions, progress: Progress
) -> Selection:
    sides = [(pair.x, pair.y, pair.parts) for pair in data.pairs]
    task = pose(template, sides, typical=data.pairs[0].x, adjacent_db=options.adjacent_db)
    task = data.layout.memory.added_to(task)
    return chosen(task, candidates(model, task, options, progress))


def _grouped(capture: Any, channel: Channel | None, options: FitOptions) -> list[Ports]:
    """The captures, each as a list of its ports."""

    def listed(given: Any) -> list[Any]:
        return [*given] if isinstance(given, list | tuple) else [given]

    every = listed(capture)
    if options.ports and every and isinstance(every[0], Capture):
        every = [every]
    every = [listed(one) if options.ports else [one] for one in every]
    if not (every and all(ports and all(isinstance(c, Capture) for c in ports) for ports in every)):
        raise UnbendError("fit takes a capture: use unbend.Capture(x, y) or unbend.read_capture.")
    return [[replace(one, channel=channel) if channel else one for one in ports] for ports in every]


def _aligned(
    every: Sequence[Ports],
    each: Sequence[Sequence[Template]],
    model: Choice,
    options: FitOptions,
    wanted: Samples | None,
) -> tuple[list[Pair], int]:
    """The pairs in their order, and how many of them are of wanted signals."""
    template, pairs = each[0][0], []
    given, role = untrained(model, template), template.conditions.role
    for number, (ports, own) in enumerate(zip(every, each, strict=True), 1):
        number *= len(every) > 1
        with naming(f"Capture {number}" * bool(number)):
            pair = aligned_pair(
                ports,
                [one.conditions.channel for one in own],
                number,
                given.program.memory if given else 0,
                correct=options.align,
                receiver_faults=not template.corrects_iq,
                remove_spurs=role != "equalizer",  # which will meet them again in service
            )
        pairs.append(pair)
    if options.ports:
        gains = receiver_gains(pairs[0].aligned)
        pairs = [replace(pair, y=pair.y * gains) for pair in pairs]
    if role != "predistorter":
        return leading(pairs), len(pairs)
    return sorted_out(pairs, [stacked([port.x for port in ports]) for ports in every], wanted)
