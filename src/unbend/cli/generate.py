from pathlib import Path

from unbend.cli._options import Hertz, Seed


def generate(
    out: Path,
    *,
    bandwidth: Hertz = 20e6,
    sample_rate: Hertz = 122.88e6,
    length: int = 65536,
    seed: Seed = 0,
) -> None:
    """Write a test waveform.

    Args:
        out: The file to write. Its extension picks the format.
        bandwidth: Width of the channel.
        sample_rate: As 122.88e6 or 122.88MHz.
        length: Samples in the loop.
    """
    from unbend.formats import write_signal
    from unbend.signals import Signal
    from unbend.waveforms import ofdm

    waveform = ofdm(length, sample_rate, bandwidth, seed=seed)
    write_signal(out, Signal(waveform.samples, sample_rate))
