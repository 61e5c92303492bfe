"""`unbend cfr`."""

from pathlib import Path

from unbend.cli import _options as option


def cfr(
    input: str,
    output: Path,
    /,
    *,
    papr: float | None = None,
    max_evm: float | None = None,
    save_model: Path | None = None,
    periodic: bool = True,
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Reduce the crest factor of any waveform, and keep the error within its carriers.

    Args:
        input: The waveform.
        output: The file to write, in the same units. Its extension picks the format.
        papr: The PAPR to reach, in dB.
        max_evm: In place of that, the in-band EVM to spend, in per cent.
        save_model: A model.json to write as well, for `apply` and `export`.
        periodic: Take the signal as a loop.
    """
    import unbend
    from unbend import formats, measure
    from unbend.files import refuse_overwriting, sparing
    from unbend.report.table import Table
    from unbend.report.terminal import as_json, show, tell

    targets = [*formats.target_files(output), *([save_model] if save_model else [])]
    refuse_overwriting(formats.source_files(input), targets)
    source = formats.open_signal(input, sample_rate, sample_type=sample_type)
    x, rate = source.read(), source.sample_rate
    channel = option.channel_from(bandwidth, carriers, carrier_frequency, source.channel)
    model = unbend.cfr(x, papr_db=papr, evm_percent=max_evm, sample_rate=rate, channel=channel)
    y, channel = model(x, periodic=periodic), model.channel
    paprs = [measure.papr_db(v) for v in (x, y)]
    leakage = [measure.aclr(v, rate or 1, channel).worst_db for v in (x, y)]
    evm = measure.evm_percent(y, x, rate or 1, channel)
    with sparing(output.parent, "cfr", output.name) as out:
        path = out.folder / output.name
        written = formats.write_blocks(
            path, lambda: iter([y]), y.size, rate, markers=source.markers
        )
    tell(*out.notes)
    if save_model:
        with sparing(save_model.parent, "cfr", save_model.name) as out:
            model.save(out.folder / save_model.name)
        tell(*out.notes)
    if json:
        names = ("papr_before_db", "papr_db", "aclr_before_db", "aclr_db", "evm_percent")
        figures = dict(zip(names, (*paprs, *leakage, evm), strict=True))
        print(as_json(figures | {"operations": model.cost.operations, "notes": written.notes}))
        return
    rows = [
        ("PAPR", *(f"{db:.2f} dB" for db in paprs)),
        ("Worst ACLR", *("not covered" if db is None else f"{db:.1f} dBc" for db in leakage)),
        ("EVM, in band", "", f"{evm:.2f} %"),
    ]
    show(Table(f"Wrote {output}", ("", "Before", "After"), rows, " ".join(written.notes)))
