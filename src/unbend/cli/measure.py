"""`unbend measure`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from unbend.cli import _options as option
from unbend.errors import UnbendError
from unbend.options import Levels

if TYPE_CHECKING:
    from unbend.signals import Samples
    from unbend.waveforms import Waveform

_MOST_COMPARED = 1 << 20


def measure(
    signal: str,
    /,
    *,
    reference: str | None = None,
    ports: option.Ports = None,
    report: Path | None = None,
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    subcarrier_spacing: option.OptionalHertz = None,
    aclr: Literal["3gpp", "handset", "opendpd"] = "3gpp",
    measurement_bandwidth: option.OptionalHertz = None,
    mask: str | None = None,
    levels: Annotated[Levels, option.Flat] = Levels(),
    keep_faults: Annotated[bool, Parameter(negative=())] = False,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Measure a signal's ACLR, PAPR and bandwidth, and against a reference its NMSE and EVM.

    Args:
        signal: The recording. FILE:NAME picks one of several signals.
        reference: What was sent. If `unbend generate` wrote it, the signal is demodulated too.
        report: An HTML file to write, with the spectrum, CCDF and constellation.
        subcarrier_spacing: Demodulate a reference from another generator as NR with this spacing.
        aclr: The definition of ACLR: a base station's, a handset's, or OpenDPD's.
        measurement_bandwidth: The width in which ACLR is measured, in place of the definition's.
        mask: An emission mask: nr-bs, nr-ue, lte-bs, lte-ue, wifi, or a table of your own.
        keep_faults: Count DC offset and I/Q imbalance as the transmitter's error. By default they
            are taken as the receiver's, and removed.
    """
    from dataclasses import replace

    from unbend import formats
    from unbend.files import refuse_overwriting
    from unbend.report import measurement_page
    from unbend.report.measurement import Band, Measurement, measurement
    from unbend.report.terminal import as_json, show
    from unbend.signals import Capture, Signal
    from unbend.waveforms import as_nr
    from unbend.waveforms.recipe import recipe_path

    def measured(signal: str, reference: str | None, report: Path | None) -> Measurement:
        if report is not None:
            inputs = [f for path in (signal, reference) if path for f in formats.source_files(path)]
            refuse_overwriting([*inputs, *map(recipe_path, inputs)], [report])
        # The waveform is made before the recordings take up the memory.
        generated = _generated(reference or signal)
        if reference is None:
            source = formats.open_signal(signal, sample_rate, sample_type=sample_type)
            samples = source.read_compact()
            capture = Capture(samples, samples, source.sample_rate, source.channel)
        else:
            capture = formats.read_capture(
                reference, signal, sample_rate, sample_type=sample_type, compact=True
            )
        waveform, notes = generated(capture.x)
        recorded = Signal(capture.y, capture.output_rate or capture.sample_rate)
        if waveform is not None:
            if sample_rate and capture.sample_rate:
                waveform = waveform.at_rate(capture.sample_rate)
            recorded = replace(recorded, sample_rate=recorded.sample_rate or waveform.sample_rate)
            differs = recorded.sample_rate if recorded.sample_rate != waveform.sample_rate else None
            capture = replace(capture, sample_rate=waveform.sample_rate, output_rate=differs)

        frequencies = (bandwidth, carrier_frequency, subcarrier_spacing, measurement_bandwidth)
        given = bandwidth or "@" in carriers
        if capture.sample_rate is None and (given or any(v is not None for v in frequencies)):
            raise UnbendError(f"{signal} states no sample rate. Give --sample-rate as well.")
        stated = capture.channel or (waveform.channel if waveform else None)
        channel = option.channel_from(bandwidth, carriers, carrier_frequency, stated)
        if channel is None and subcarrier_spacing:
            raise UnbendError("--subcarrier-spacing needs --bandwidth.")
        band = Band(channel, "given" if given else "from the file") if channel else None
        if subcarrier_spacing and channel and capture.sample_rate and waveform is None:
            if reference is None:
                raise UnbendError(
                    "--subcarrier-spacing needs --reference, the waveform that was sent."
                )
            waveform = as_nr(capture.x, capture.sample_rate, channel, subcarrier_spacing)

        aligned = None
        if reference is not None:
            from unbend.captures import align

            # An analyser would show a spur, wherever it comes from.
            aligned = align(
                capture, channel=channel, receiver_faults=not keep_faults, remove_spurs=False
            )
        result = measurement(
            recorded,
            band,
            aligned=aligned,
            waveform=waveform,
            definition=aclr,
            measurement_bandwidth=measurement_bandwidth,
            mask=None if mask is None else formats.read_mask(mask),
            levels=levels,
        )
        result.notes.extend(notes)
        if report is not None:
            measurement_page.write_measurement(report, Path(signal).name, result)
        return result

    signals, figures = formats.channel_names(signal, sample_type) if ports else [signal], []
    sent: Sequence[str | None] = [reference] * len(signals)
    if (
        ports
        and reference
        and len(sent := formats.channel_names(reference, sample_type)) != len(signals)
    ):
        raise UnbendError(f"{signal} has {len(signals)} ports, and its reference {len(sent)}.")
    for number, names in enumerate(zip(signals, sent, strict=True), 1):
        result = measured(*names, page := option.numbered(report, number, len(signals)))
        figures.append(result.figures())
        if not json:
            heading, wrote = [f"Port {number}"] * bool(ports), [f"Wrote {page}."] * bool(page)
            show(*heading, *measurement_page.tables(result), *wrote)
    if json:
        print(as_json(figures if ports else figures[0]))


def _generated(path: str) -> "Callable[[Samples], tuple[Waveform | None, list[str]]]":
    """For a file's samples: the waveform of the recipe beside it, if they hold it, or why not."""
    from dataclasses import replace

    import numpy as np

    from unbend.formats import source_files
    from unbend.measure import evm_percent
    from unbend.waveforms.recipe import read_recipe, recipe_path

    recipes = ((file, recipe) for file in source_files(path) if (recipe := read_recipe(file)))
    if (found := next(recipes, None)) is None:
        return lambda samples: (None, [])
    waveform = found[1].make()
    length, step = waveform.samples.size, 1 + waveform.samples.size // _MOST_COMPARED
    some = waveform.samples[::step].copy()
    if step > 1:  # the file's own samples will stand in for these
        waveform = replace(waveform, samples=np.broadcast_to(some[0], length))

    def checked(samples: "Samples") -> "tuple[Waveform | None, list[str]]":
        if samples.size != length or not evm_percent(samples[::step], some) < 10:
            return None, [
                f"{recipe_path(found[0]).name} describes another waveform, and was ignored."
            ]
        return waveform if step == 1 else replace(waveform, samples=samples), []

    return checked
