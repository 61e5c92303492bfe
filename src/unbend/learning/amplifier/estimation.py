"""From a data set to the amplifier's model, with the terms that the captures call for."""

from dataclasses import replace

import numpy as np

from unbend.captures import Finding
from unbend.learning.amplifier.coverage import Coverage
from unbend.learning.amplifier.identification import AmplifierEstimate, Faults, identify
from unbend.learning.data_set import DataSet
from unbend.learning.pairs import named_findings, port_names
from unbend.learning.records import Record
from unbend.learning.selection.candidates import Choice
from unbend.learning.selection.states import long_memory
from unbend.learning.task import Template
from unbend.measure.blocks import decibels
from unbend.models.model import Model
from unbend.options import Options

_RESIDUAL_SAMPLES = 1 << 17
_UNDECIDED_DB = -45.0
"""An impairment that may hide above this, with 0.6 % of EVM, is worth a warning."""
_NOTABLE_DB = 0.1
"""A difference in drive between captures that is worth a word."""


def estimated(
    data: DataSet, model: Choice, template: Template, options: Options, from_files: bool
) -> AmplifierEstimate:
    """With states, if they explain what is left without them."""
    faults = _faults(template, options)
    skirts = from_files and all(pair.kind == "plain" for pair in data.pairs)
    is_probed = any(pair.kind == "probe" for pair in data.pairs)
    how = data.observed, faults, skirts, None, data.in_band, is_probed
    estimate = identify(data.records, data.layout, *how)
    findings: list[Finding] = []
    if not (data.layout.memory.states or any(f.kind == "gain step" for f in data.findings)):
        memory, findings = long_memory(_residual(data, estimate), model, options, data.layout.step)
        if memory.states:
            layout = replace(data.layout, memory=memory)
            estimate = identify(data.records, layout, *how)
    if faults == "either":
        findings += _modulator_findings(data, estimate, isinstance(model, Model))
    findings += _drive_findings(data, estimate)
    covered = [Coverage.of(pair, estimate.amplifier) for pair in data.pairs]
    return replace(estimate, findings=findings, covered=covered)


def refitted(
    earlier: AmplifierEstimate, data: DataSet, template: Template, options: Options
) -> AmplifierEstimate:
    """With the same terms, from a data set that has grown."""
    like, faults = earlier.amplifier, _faults(template, options)
    estimate = identify(data.records, like.layout, data.observed, faults, False, like, data.in_band)
    covered = [
        *earlier.covered,
        *(Coverage.of(p, estimate.amplifier) for p in data.pairs[len(earlier.covered) :]),
    ]
    return replace(estimate, findings=earlier.findings, covered=covered)


def _faults(template: Template, options: Options) -> Faults:
    if template.corrects_iq or (template.is_complex and not options.align):
        return "transmitter"
    return options.faults or ("either" if template.is_complex else "receiver")


def _residual(data: DataSet, estimate: AmplifierEstimate) -> Record:
    """The first capture, as if the amplifier were linear but for what its model misses."""
    layout, pair, record = data.layout, data.pairs[0], data.records[0]
    x, y = (s[..., : layout.step * _RESIDUAL_SAMPLES] for s in (pair.x, pair.y))
    missed = layout.inward(estimate.missed(y, estimate.amplifier(x)), layout.gain)
    source = record.source[:, : missed.shape[-1]]
    spans = (
        range(s.start, min(s.stop, missed.shape[-1] - pair.parts.guard)) for s in record.training
    )
    return Record(source, source + missed, (*filter(None, spans),))


def _modulator_findings(
    data: DataSet, estimate: AmplifierEstimate, is_refit: bool
) -> list[Finding]:
    each, removed = [], {finding.kind for pair in data.pairs for finding in pair.findings}
    for path, bounds in zip(estimate.amplifier.paths, estimate.modulator_bounds, strict=True):
        level = np.array([1, np.sqrt(np.mean(abs(data.records[0].source) ** 2))])
        sizes, findings = abs(path.weights.get("modulator", np.zeros(2))), []
        names = {"image": "An image", "dc": "Carrier leakage"}
        for (kind, name), size, bound in zip(
            names.items(), sizes / level, bounds / level, strict=True
        ):
            if size > bound:
                text = f"{name} at {2 * decibels(size):.1f} dB is the transmitter's"
                told = Finding(
                    f"transmitter {kind}", "corrected", f"{text}, and the model cancels it."
                )
                left = f"{text}. The model to refit has no terms to cancel it: fit a new one."
                findings.append(
                    replace(told, severity="warning", message=left) if is_refit else told
                )
            elif kind in removed and 2 * decibels(bound) > _UNDECIDED_DB:
                text = (
                    f"{name} may be the transmitter's: the device is too linear to tell. If it "
                    "is, the EVM is higher than shown. Set faults to transmitter to cancel it."
                )
                findings.append(Finding(f"transmitter {kind}", "warning", text))
        each.append(findings)
    return named_findings(port_names(len(each)), each)


def _drive_findings(data: DataSet, estimate: AmplifierEstimate) -> list[Finding]:
    """Captures that drove the amplifier harder or less than their files say."""
    first, *others = data.pairs
    changes = estimate.amplifier.paths[0].weights.get("drive", np.zeros(len(others)))
    return [
        Finding(
            "drive between captures",
            "corrected",
            f"{pair.name}: It drove the device {db:+.2f} dB from what capture {first.number} "
            f"would with the same samples. The model is for the scale of capture {first.number}.",
        )
        for pair, db in zip(others, 20 * np.log10(abs(1 + changes)), strict=True)
        if abs(db) > _NOTABLE_DB
    ]
