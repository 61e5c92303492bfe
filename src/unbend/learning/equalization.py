"""Learning an equalizer: the band in which its error counts, and peaks that a capture lacks."""

from dataclasses import replace

import numpy as np

from unbend.learning.amplifier.identification import identify
from unbend.learning.amplifier.layout import Layout
from unbend.learning.data_set import DataSet
from unbend.learning.records import Problem, Record
from unbend.learning.selection.candidates import Choice, candidates
from unbend.learning.selection.choosing import Selection, chosen
from unbend.learning.solvers.levenberg_marquardt import levenberg_marquardt
from unbend.learning.solvers.objective import Objective
from unbend.learning.solvers.solution import Progress, Trained, error_db
from unbend.learning.solvers.training import enough
from unbend.learning.task import Task, Template, pose
from unbend.measure import transfer_curve
from unbend.measure.blocks import around_peak, limited, peak, rms
from unbend.measure.loops import filtered
from unbend.measure.matching import best_gain
from unbend.measure.welch import two_sided
from unbend.options import FitOptions
from unbend.signals import Samples

_OUT_OF_BAND = 0.05
"""The amplitude weight of the error outside a passband signal's channel. Noise over 60 times the
channel's width then counts a seventh of that within it, and harmonics still guide the start."""
_PAST_TURNOVER = 0.01
"""With fewer samples past the turnover than this, none lies far past it."""
_LENGTH, _VALIDATED, _WEIGHT = 1 << 18, 1 << 16, 0.1
"""Some 4,000 peaks. From a quarter as many, a cascade learns the peaks themselves, 2 dB worse."""
_STEPS = 50
_APART = 13
"""Independent samples from one added peak to the next, so that they do not add up."""


def equalizer(
    data: DataSet, model: Choice, template: Template, options: FitOptions, progress: Progress
) -> Selection:
    """From the first pair's output back to its input."""
    pair = data.pairs[0]
    (aligned,) = pair.aligned
    task = pose(
        replace(template, receiver=aligned.receiver),
        [(pair.y, pair.x, pair.parts)],
        source_gain=aligned.gain,
        typical=pair.y,
        adjacent_db=options.adjacent_db,
    )
    best = chosen(task, _candidates(model, task, options, progress))
    return best._replace(model=best.model.with_blind_receiver(aligned)) if options.blind else best


def _candidates(
    model: Choice, task: Task, options: FitOptions, progress: Progress
) -> list[Trained]:
    task = _in_band(task) if options.in_band else task
    if not isinstance(model, str):
        return candidates(model, task, options, progress)
    record = task.problem.records[0]
    curve = transfer_curve(record.target, record.source)
    found = candidates(model, replace(task, turns_over=curve.turns_over), options, progress)
    if not curve.turns_over or np.mean(abs(record.target) > curve.input_at_peak) < _PAST_TURNOVER:
        return found
    progress("Training on peaks past the turnover", 0.0)
    problem = enough(task.problem, max(len(trained.values) for trained in found))
    problem = replace(problem, records=(*problem.records, _peaks(record, task.guard, options.seed)))
    return _trained_on(problem, found)


def _in_band(task: Task) -> Task:
    """With the error of a real passband signal weighted in its channel, as EVM weighs it.

    Nearly all of such a recording's noise lies outside the channel. Beside that noise, a third of
    the EVM is a few tenths of a dB, which no training can be relied on to find.
    """
    conditions, adjacent = task.template.conditions, task.problem.emphasis
    if task.template.is_complex or not (channel := conditions.channel) or not channel.centre:
        return task

    def weight(frequency: Samples) -> Samples:
        rate = conditions.sample_rate or 1.0
        inside = channel.beyond(np.abs(frequency) * rate) <= rate / len(frequency)
        return np.where(inside, 1, _OUT_OF_BAND * (adjacent(frequency) if adjacent else 1))

    return replace(task, problem=replace(task.problem, emphasis=weight))


def _trained_on(problem: Problem, found: list[Trained]) -> list[Trained]:
    """All scored on `problem`, and the best family's largest trained further on it."""

    def objective(trained: Trained) -> Objective:
        return Objective(trained.equation, problem, trained.values)

    scores = (error_db(objective(t).error(t.values, problem.validation)) for t in found)
    found = [replace(t, validation_db=score) for t, score in zip(found, scores, strict=True)]
    family = type(min(found, key=lambda trained: trained.validation_db).equation.structure)
    largest = [t for t in found if isinstance(t.equation.structure, family)][-1]
    # One peak that is missed can hold the validation error still for many steps.
    further, _ = levenberg_marquardt(objective(largest), largest.values, _STEPS, patience=_STEPS)
    return [*found, further]


def _peaks(record: Record, guard: int, seed: int) -> Record:
    """A record that is rich in peaks, from a model of the link and the capture's own noise.

    Far past a turnover, a few peaks carry most of the error, and a capture holds too few of them to
    learn from or to choose on. The link itself is easy to model, so its model supplies more.
    """
    x, y = record.target, record.source
    layout = Layout(peak(x), abs(best_gain(y, x)))
    forward = Record(layout.inward(x), layout.inward(y, layout.gain), record.training)
    link = identify([forward], layout).amplifier
    parts = (slice(span.start, span[:_LENGTH].stop) for span in record.training)
    noise = np.concatenate([(y[at] - link(x[at]))[guard:-guard] for at in parts])
    apart = round(_APART / link.paths[0].band.width)
    peaky = _with_peaks(x[around_peak(x, _LENGTH)], apart, np.random.default_rng(seed))
    heard = limited(link(peaky) + np.resize(noise, _LENGTH))
    edges = guard, _LENGTH - _VALIDATED, _LENGTH - guard
    spans = (range(*edges[:2]),), (range(*edges[1:]),)
    return Record(heard.astype(y.dtype), peaky.astype(x.dtype), *spans, weight=_WEIGHT)


def _with_peaks(like: Samples, apart: int, rng: np.random.Generator) -> Samples:
    """Gaussian noise of the same spectrum, given that it has a peak every `apart` samples.

    The peaks start at twice the RMS value, thin out half as fast as the noise's own, and end at 1.
    """
    fine = two_sided(like, 1.0, 1024)
    density = np.interp(np.fft.fftfreq(_LENGTH), fine.frequency, fine.density, period=1)
    white = rng.normal(size=(_LENGTH, 2)) @ [1, 1j]
    noise = filtered(white if np.iscomplexobj(like) else white.real, np.sqrt(density))
    noise *= rms(like) / rms(noise)
    steps = np.zeros_like(noise)
    chosen = noise[::apart]
    heights = np.minimum(rms(like) * np.sqrt(4 + rng.exponential(2, len(chosen))), 1)
    steps[::apart] = heights * np.sign(chosen) - chosen
    # A Gaussian process that is moved at one sample follows with its autocorrelation.
    return limited(noise + filtered(steps, density / density.mean()))
