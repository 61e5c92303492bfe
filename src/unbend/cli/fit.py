"""`unbend fit`."""

from pathlib import Path
from typing import Annotated

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish, with_waveform
from unbend.options import FitOptions, SpecOptions


def fit(
    input: str,
    output: str | None = None,
    /,
    *,
    out: Path,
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
    """Learn a predistorter, an equalizer or a behavioural model from a capture.

    Args:
        input: What was sent, or a file or folder that holds both signals.
        output: What was received. FILE:NAME picks one of several signals.
        out: The folder for model.json, metrics.json and report.html.
    """
    import unbend
    from unbend.cli._spec import spec_from, with_input_evm
    from unbend.report.terminal import progress_bar

    check_folder(out, [input, output, like])
    choice, spec = option.choice_from(model, like), spec_from(limits)
    capture = option.capture_from(
        input, output, sample_rate, output_rate, bandwidth, carriers, carrier_frequency, sample_type
    )
    options = with_input_evm(options, input, capture.x)
    with progress_bar() as progress:
        result = unbend.fit(capture, choice, spec=spec, progress=progress, **vars(options))
    names = " and ".join(Path(path).name for path in (input, output) if path)
    publish(with_waveform(result, input, sample_type), out, f"Unbend: {names}", json, "fit")
