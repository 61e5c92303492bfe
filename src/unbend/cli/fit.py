"""`unbend fit`."""

from pathlib import Path
from typing import Annotated

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish, with_waveform
from unbend.options import FitOptions, SpecOptions


def fit(
    input: str,
    /,
    *more: str,
    out: Path,
    wanted: str | None = None,
    model: option.Family = "auto",
    like: option.Like = None,
    options: Annotated[FitOptions, option.Flat] = FitOptions(),
    limits: Annotated[SpecOptions, option.Flat] = SpecOptions(),
    sample_rate: option.SampleRate = None,
    output_rate: option.OutputRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Learn a predistorter, an equalizer or a behavioural model from captures.

    Args:
        input: What was sent, a file or data set that holds both signals, or a folder of captures.
        more: What was received, and then any further captures. FILE:NAME picks one of several
            signals. With --ports, a file may hold a channel for each port.
        out: The folder for model.json, metrics.json and report.html.
        wanted: The signal to linearize, in the inputs' units. By default the input or, of a probe
            or a predistorted drive, its in-band part.
    """
    import unbend
    from unbend.cli._spec import spec_from, with_input_evm
    from unbend.formats import channel_names, members
    from unbend.report.terminal import progress_bar

    paths, named = [input, *more], [wanted] if wanted else []
    named = channel_names(wanted, sample_type) if wanted and options.ports else named
    check_folder(
        out, [*(str(f) for path in paths for f in members(path, sample_type)), like, *named]
    )
    choice, spec = option.choice_from(model, like), spec_from(limits)
    settings = sample_rate, output_rate, bandwidth, carriers, carrier_frequency, sample_type
    captures = option.captures_from(paths, options.ports, *settings)
    signals = [unbend.read_signal(name, sample_rate, sample_type=sample_type) for name in named]
    (sent, _), first = next(iter(captures.items()))
    sent, x = (named[0], signals[0].samples) if named else (sent, first.x)
    if not options.ports:
        options = with_input_evm(options, sent, x)
    with progress_bar() as progress, option.numbering(captures, options.ports):
        result = unbend.fit(
            [*captures.values()],
            choice,
            wanted=signals or None,
            spec=spec,
            progress=progress,
            **vars(options),
        )
    if not result.evidence.each:
        result = with_waveform(result, sent, sample_type)
    publish(result, out, f"Unbend: {option.titled(paths)}", json, "fit", [*captures])
