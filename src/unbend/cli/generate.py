"""`unbend generate`."""

import re
from pathlib import Path
from typing import Literal

from unbend.cli._options import Carriers, Json, OptionalHertz, SampleType, Seed, channel_from
from unbend.errors import UnbendError

_CARRIER_WIDTH = 20e6
_SAMPLES_PER_PAM_SYMBOL = 4


def _order(text: str) -> int:
    match = re.fullmatch(r"qpsk|(?:[qp]am-?)?(\d+)(?:[- ]?[qp]am)?", text.lower())
    if match is None:
        raise UnbendError("Choose QPSK, 16QAM, 64QAM, 256QAM, 1024QAM, 4096QAM or PAM4.")
    return int(match[1] or 4)


def generate(
    out: Path,
    /,
    *,
    kind: Literal["ofdm", "nr", "wifi", "qam", "pam", "multitone"] | None = None,
    bandwidth: OptionalHertz = None,
    carriers: Carriers = "1",
    sample_rate: OptionalHertz = None,
    oversampling: float | None = None,
    modulation: str | None = None,
    papr: float | None = None,
    carrier_frequency: OptionalHertz = None,
    length: int | None = None,
    subcarriers: int | None = None,
    duration_ms: float | None = None,
    subcarrier_spacing: OptionalHertz = None,
    frequency_range: Literal[1, 2] | None = None,
    test_model: str | None = None,
    duplex: Literal["fdd", "tdd"] | None = None,
    guard_interval_us: float | None = None,
    rolloff: float | None = None,
    symbol_rate: OptionalHertz = None,
    tones: int | None = None,
    phases: Literal["random", "newman", "equal"] | None = None,
    seed: Seed = 0,
    sample_type: SampleType = None,
    json: Json = False,
) -> None:
    """Write a test waveform that is spectrally clean and loops without a seam.

    Its settings go to OUT.recipe.json, which lets `unbend measure` demodulate it.

    Args:
        out: The file to write. Its suffix names the format.
        kind: Plain OFDM (the default), 5G NR, 802.11ax-like OFDM, single-carrier QAM, PAM or tones.
        bandwidth: Total width of all carriers, as 100MHz. By default 20 MHz for each.
        sample_rate: By default 30.72 MS/s times a power of two, at least 4.5 times the bandwidth.
        oversampling: The sample rate as a multiple of the bandwidth, or of PAM's symbol rate.
        modulation: QPSK, 16QAM, 64QAM (the default), 256QAM, 1024QAM or 4096QAM; or PAM2, PAM4,
            PAM8 or PAM16.
        papr: Reduce the crest factor to this PAPR, in dB.
        carrier_frequency: Write a real passband waveform at this frequency.
        length: Samples in the loop, by default 65,536 or more. Not for nr and wifi.
        subcarriers: For ofdm, in each carrier. By default up to 600.
        duration_ms: For nr (in steps of 0.5) and wifi. By default 0.5, or a test model's own.
        subcarrier_spacing: For nr. By default 30kHz in FR1 and 120kHz in FR2.
        frequency_range: For nr. By default FR1 where it has such a carrier.
        test_model: An NR test model of FR1: TM1.1, TM3.1, TM3.1a or TM3.1b.
        duplex: For a test model. By default fdd.
        guard_interval_us: For wifi: 0.8 (the default), 1.6 or 3.2.
        rolloff: For qam, of the root-raised-cosine filter. By default 0.22, and for pam 0.3.
        symbol_rate: For qam. By default as high as the bandwidth allows. PAM needs it, and by
            default has four samples a symbol.
        tones: For multitone, how many. By default 2.
        phases: For multitone: random (the default), newman for a low PAPR, or equal for a high one.
    """
    from unbend import formats, measure
    from unbend.files import sparing
    from unbend.report.measurement import measurement
    from unbend.report.measurement_page import figures_table
    from unbend.report.terminal import as_json, show, tell
    from unbend.signals import Signal
    from unbend.waveforms.pulses import ROLLOFF
    from unbend.waveforms.recipe import Recipe, recipe_path, write_recipe

    formats.target_files(out)
    is_pam = kind == "pam" or "pam" in (modulation or "").lower()
    if is_pam:
        if symbol_rate is None or bandwidth or kind not in (None, "pam"):
            raise UnbendError("PAM takes a --symbol-rate, and no --bandwidth or other --kind.")
        bandwidth = symbol_rate * (1 + (ROLLOFF if rolloff is None else rolloff))
        oversampling = oversampling or (None if sample_rate else _SAMPLES_PER_PAM_SYMBOL)
    count = int(carriers) if carriers.isdecimal() else None
    if bandwidth is None and count is not None:
        bandwidth = _CARRIER_WIDTH * max(count, 1)
    channel = channel_from(bandwidth, carriers, None)
    assert channel is not None
    if oversampling is not None:
        if sample_rate is not None:
            raise UnbendError("--sample-rate and --oversampling set the same thing. Give one.")
        sample_rate = oversampling * ((is_pam and symbol_rate) or channel.reach)
    recipe = Recipe(
        kind or ("pam" if is_pam else "nr" if test_model else "ofdm"),
        channel.bandwidth,
        sample_rate,
        seed,
        papr_db=papr,
        carrier=carrier_frequency,
        length=length,
        duration=None if duration_ms is None else duration_ms / 1e3,
        order=None if modulation is None else _order(modulation),
        carriers=None if count == 1 else count,
        layout=None if count else tuple((c.centre, c.width) for c in channel.each),
        subcarriers=subcarriers,
        subcarrier_spacing=subcarrier_spacing,
        frequency_range=frequency_range,
        rolloff=rolloff,
        symbol_rate=symbol_rate,
        tones=tones,
        phases=phases,
        test_model=test_model,
        duplex=duplex,
        guard_interval=None if guard_interval_us is None else guard_interval_us / 1e6,
    )
    plain = recipe.baseband()
    reduced = recipe.reduced(plain)
    waveform = recipe.moved(reduced)
    signal = Signal(waveform.samples, waveform.sample_rate)
    result = measurement(signal, waveform=waveform)
    crest = None
    if papr is not None:
        before, after = measure.papr_db(plain.samples), measure.papr_db(reduced.samples)
        found = result.demodulated
        cost = found.evm_percent if found else measure.evm_percent(reduced.samples, plain.samples)
        crest = {"papr_before_db": before, "papr_db": after, "evm_percent": cost}
        result.notes.append(
            f"Crest-factor reduction took the envelope's PAPR from {before:.2f} to {after:.2f} dB, "
            f"at a cost of {cost:.2f} % EVM."
        )
    with sparing(out.parent, "generate", out.name) as staging:
        staged = staging.folder / out.name
        written = formats.write_signal(staged, signal, sample_type=sample_type)
        write_recipe(staged, recipe)
    tell(*staging.notes)
    result.notes.extend(written.notes)
    if json:
        print(as_json({**result.figures(), "crest_factor_reduction": crest}))
    else:
        show(figures_table(result, f"Wrote {out} and {recipe_path(out).name}"))
