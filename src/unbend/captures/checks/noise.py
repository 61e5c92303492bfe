"""What in the output does not follow from the input: noise and spurs, but no model's misfit."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from unbend.captures.result import Finding, frequency_text
from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.regression import FARTHEST, Regression, Term
from unbend.captures.sync.stimulus import Stimulus
from unbend.errors import UnbendError
from unbend.measure.blocks import decibels
from unbend.signals import Samples

NOISY_DB = -30.0
TOO_NOISY_DB = -7.0
_ECHOES = tuple(Term(lag) for lag in range(-24, 57))
_SEGMENT = 64
_LESS_NOISE = "Raise the level at the receiver, or record more repeats of the waveform to average."


def signal_power(rows: Samples) -> float:
    """The power that counts as signal. A carrier does, and the bias of a real signal does not."""
    return float(np.mean(abs(rows) ** 2) if np.iscomplexobj(rows) else rows.var())


def spurs(
    recording: Recording, rows: Samples, sample_rate: float | None, removed: bool
) -> Iterator[Finding]:
    """Name each spur by its frequency on the input's axis, and its level."""
    for spur in recording.spurs:
        cycles = (spur.frequency - recording.frequency) * recording.step
        where = frequency_text(cycles if recording.is_complex else abs(cycles), sample_rate)
        power = abs(spur.amplitude) ** 2 / (1 if recording.is_complex else 2)
        level = decibels(power / signal_power(rows))
        text = f"A spur at {where}, {level:.1f} dB relative to the output, is not from the input"
        if removed:
            yield Finding("spur", "corrected", f"{text} and was left out.")
        else:
            yield Finding("spur", "warning", f"{text} and was left in.")


def noise(
    x: Stimulus,
    rows: Samples,
    excerpts: Excerpts,
    repeats: int,
    floor_db: float | None,
    refuse: bool,
) -> Iterator[Finding]:
    """Judge the noise that is left after averaging. `floor_db` is what repeats showed in one."""
    left = excerpts.regression.residual(rows)
    sent = x.excerpts(excerpts.starts, excerpts.length)
    total = signal_power(rows)
    unexplained = left.var() / total * rows.size / (rows.size - len(excerpts.regression.terms))
    if decibels(unexplained) < NOISY_DB and floor_db is None:
        return
    if unexplained > 0.01 and refuse and rows.size > 2000:
        # Long echoes, and an image with memory, are the device's and can be learned.
        few = slice(None, None, 1 + rows.size // 16384)
        echoes = Regression.on(x, excerpts.starts[few], excerpts.length, _ECHOES)
        rest = left[few] - echoes.predict(left[few])
        rest -= echoes.predict(rest.conj()).conj()
        unexplained *= rest.var() / left[few].var()
    if floor_db is not None:
        floor = 10 ** (floor_db / 10)
        level, unexplained = floor / repeats, unexplained - floor + floor / repeats
    elif unexplained > 0.01 and not _follows_level(sent - x.mean * np.isrealobj(sent), left):
        level = unexplained
    else:
        level = min(unexplained, _floor(rows, left) / total)
    if refuse and decibels(max(level, unexplained)) > TOO_NOISY_DB:
        in_band = _in_band(sent, left, rows)
        if (level_db := decibels(level * in_band)) > TOO_NOISY_DB:
            raise UnbendError(
                "The output has too much noise: in the signal's band, what does not follow from "
                f"the input is only {-level_db:.0f} dB below it, and a model would learn "
                f"that. {_LESS_NOISE}"
            )
        if decibels(unexplained * in_band) > TOO_NOISY_DB:
            yield Finding(
                "misfit",
                "warning",
                f"A small model of the device misses {min(1, unexplained):.0%} of the output, "
                "and noise is not the cause. Check the drive level, and that the device is stable.",
            )
    if (level_db := decibels(level)) > NOISY_DB:
        text = f"The noise is about {-level_db:.0f} dB below the output, which limits any model."
        yield Finding("noise", "warning", f"{text} {_LESS_NOISE}")


def _follows_level(sent: Samples, left: Samples) -> bool:
    """Whether `left` grows near the input's peaks or nulls, or their echoes, as misfit does."""
    level, power = abs(sent).reshape(-1), abs(left).reshape(-1) ** 2
    lines = fft.rfft(power / power.mean())
    low, high = np.quantile(level, [0.1, 0.9])
    lags = np.arange(-FARTHEST, FARTHEST + 1)
    # Noise is as strong there as anywhere, to within 20 % even in a short capture.
    return any(
        fft.irfft(lines * fft.rfft(there).conj(), len(level)).take(lags, mode="wrap").max()
        > 1.5 * there.sum()
        for there in (level <= low, level >= high)
    )


def _floor(rows: Samples, left: Samples) -> float:
    """The power of the white noise that could lie under both, at all times and frequencies."""
    size = min(_SEGMENT, rows.shape[1])
    taper = np.hanning(size + 2)[1:-1]
    both = np.array([rows, left])[..., : rows.shape[1] // size * size].reshape(2, -1, size)
    cells = abs(fft.fft(both * taper)) ** 2 / np.sum(taper**2)
    # Distortion gathers at the peaks and around the signal. Noise has a median of ln 2.
    return float(np.quantile(np.median(cells, axis=1).min(axis=0), 0.1) / np.log(2))


def _in_band(sent: Samples, left: Samples, rows: Samples) -> float:
    """By what factor the part of `rows` that is `left` changes if only the input's band counts."""
    window = np.hanning(sent.shape[1])
    wanted, noise, total = (
        np.sum(abs(np.fft.fft((v - v.mean()) * window)) ** 2, axis=0) for v in (sent, left, rows)
    )
    band = wanted > 0.1 * np.average(wanted, weights=wanted)
    return float(noise[band].sum() / noise.sum() * total.sum() / total[band].sum())
