"""`unbend sweep`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from unbend.cli import _options as option
from unbend.cli._links import link_from
from unbend.errors import UnbendError

_Several = Parameter(consume_multiple=True)


def sweep(
    waveform: Path,
    /,
    *recordings: str,
    equalizer: Path | None = None,
    powers: Annotated[list[float] | None, _Several] = None,
    report: Path | None = None,
    plant: Literal["laser", "dfb", "mzm"] | None = None,
    curve: Path | None = None,
    bias: float | None = None,
    depth: float | None = None,
    fiber_km: float | None = None,
    carrier: option.OptionalHertz = None,
    seed: option.Seed = 0,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Show EVM and bit errors against received optical power, with and without an equalizer.

    Args:
        waveform: What was sent, from `unbend generate`. Use another than the equalizer learned.
        recordings: One for each of --powers. Without them, --plant is simulated.
        equalizer: A model.json. It gets no reference.
        powers: In dBm at the photodiode. A simulation by default falls 20 dB from the link's own.
        report: An HTML file to write, with the curves.
        plant: The link to simulate, with the next five options as for `unbend simulate`.
    """
    import unbend
    from unbend import formats
    from unbend.files import refuse_overwriting
    from unbend.report import optical
    from unbend.report.terminal import as_json, show
    from unbend.studies import sensitivity
    from unbend.waveforms.recipe import recipe_of

    if (plant is None) != bool(recordings):
        raise UnbendError("Give either recordings and their --powers, or a --plant to simulate.")
    if recordings and len(recordings) != len(powers or ()):
        raise UnbendError(f"There are {len(recordings)} recordings. Give as many --powers.")
    files = [file for path in (str(waveform), *recordings) for file in formats.source_files(path)]
    refuse_overwriting([*files, *filter(None, (equalizer, curve))], [report] if report else [])
    source = formats.open_signal(waveform, sample_type=sample_type)
    if (recipe := recipe_of(files[0], source.read)) is None:
        raise UnbendError(f"No recipe tells the symbols in {waveform}. Use `unbend generate`.")
    sent, model = recipe.make(), unbend.load(equalizer) if equalizer else None
    if plant is None:
        rate = sent.sample_rate
        signals = (formats.read_signal(path, rate, sample_type=sample_type) for path in recordings)
        heard = zip(powers or (), (signal.samples for signal in signals), strict=True)
        points, basis = sensitivity.sweep(heard, sent, model), "measured"
    else:
        link = link_from(plant, curve, bias, depth, fiber_km, None, seed)
        simulated = sensitivity.attenuated(link, sent, powers or (), carrier=carrier, seed=seed)
        points, basis = sensitivity.sweep(simulated, sent, model, looped=True), "simulated"
    if report is not None:
        optical.write_sweep(report, f"Power sweep of {waveform.name}", points, basis)
    if json:
        print(as_json({"basis": basis, "points": optical.sweep_figures(points)}))
    else:
        show(optical.sweep_table(points, basis), *([f"Wrote {report}."] if report else []))
