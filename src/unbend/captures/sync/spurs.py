"""Tones in the output that the input does not explain, such as a receiver's spurs."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d, median_filter

from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Recording, Spur
from unbend.captures.sync.refinement import NEGLIGIBLE
from unbend.captures.sync.search import vertex
from unbend.captures.sync.stimulus import Stimulus
from unbend.captures.sync.tracking import Run
from unbend.signals import Samples

_MOST = 8
_STRETCH = 16384
# A line of noise exceeds k times the median line with the chance 2^-k. So chance makes no spur
# in millions of captures, and hides one in a few hundred behind a line of the device's own.
_SPUR, _OWN = 40, 12
_WEAKEST = 1e-8  # -80 dB, which is the interpolator's own error
_LOBE = 3  # lines on each side of a tone that a Hann window spreads it to


def without_spurs(x: Stimulus, run: Run, excerpts: Excerpts) -> Recording:
    """The run's recording, from which steady tones that are not the device's are subtracted."""
    recording = run.recording
    # Within one pass a modulated signal's distortion has no lines, and in many, tones stand apart.
    for length in sorted({min(len(run), _STRETCH, n) for n in (max(len(x), 1024), _STRETCH)}):
        middle = int(excerpts.starts[len(excerpts.starts) // 2])
        start = int(np.clip(middle - length // 2, run.start, run.stop - length))
        stretch = Run(recording, start, start + length)
        near = excerpts if length == len(run) else Excerpts.of(x, stretch)
        while len(recording.spurs) < _MOST and (found := _strongest(x, recording, near)):
            if (spur := _fitted(recording, excerpts, found, 1 / length)) is None:
                break
            recording = replace(recording, spurs=(*recording.spurs, spur))
    return recording


def _strongest(x: Stimulus, recording: Recording, near: Excerpts) -> float | None:
    """The strongest foreign line in what the regression leaves, in cycles per input sample."""
    index = near.index
    size = int(np.ptp(index)) + 1
    taper = np.hanning(size)[index - index.min()]
    if recording.is_complex:
        # A receiver's tone is steady before the phase is corrected, not after.
        times = recording.time(index)
        taper = taper * np.exp(2j * np.pi * (recording.phase(times) - recording.frequency * times))

    def lines(rows: Samples, prominence: float) -> tuple[Samples, Samples]:
        """The power at every fourth of a line, and where it is so far above the lines around."""
        placed = np.zeros(4 * fft.next_fast_len(size), complex)
        placed[index - index.min()] = rows * taper
        power = abs(fft.fft(placed) * 2 / index.size) ** 2
        # At the edge of a band, the lines on its higher side count.
        middle = median_filter(power[::4], 65, mode="wrap")
        around = np.repeat(np.maximum(np.roll(middle, 32), np.roll(middle, -32)), 4)
        return power, power > prominence * around

    rows = near.read(recording)
    left, total = near.regression.residual(rows), np.mean(abs(rows) ** 2)
    power, found = lines(left, _SPUR)
    found &= power == maximum_filter1d(power, 3, mode="wrap")
    found &= power > max(NEGLIGIBLE * left.var(), _WEAKEST * total)
    frequencies = fft.fftfreq(len(power))
    for known in (0, *(spur.frequency for spur in recording.spurs)):  # 0 is the DC offset
        found &= abs(frequencies - (known - recording.frequency) * recording.step) > _LOBE / size
    for distorted in _distortions(x, x.excerpts(near.starts, near.length)) if found.any() else ():
        own, there = lines(distorted / np.sqrt(np.mean(abs(distorted) ** 2)), _OWN)
        # The device's line lies on one of theirs, and no filter lifts it 20 dB above that.
        found &= 100 * maximum_filter1d(own * there, 3, mode="wrap") < power / total
    if not found.any():
        return None
    line = int((power * found).argmax())
    between = vertex(np.log(power.take([line - 1, line, line + 1], mode="wrap")))
    return float(frequencies[line] + between / len(power))


def _distortions(x: Stimulus, sent: Samples) -> list[Samples]:
    """Harsh distortions of the input. Where a device can make a line, so does one of these."""
    is_complex = np.iscomplexobj(sent)
    level = abs(sent) if is_complex else sent
    turn = level / np.sqrt(x.power + is_complex * abs(x.mean) ** 2)
    carrier = np.sign(sent) if is_complex else 1
    return [sent, sent.conj(), *(carrier * np.exp(1j * k * turn) for k in (1, 4, 12))]


def _fitted(
    recording: Recording, excerpts: Excerpts, frequency: float, resolution: float
) -> Spur | None:
    """The tone at about `frequency` that fits all excerpts, if it lasts through them."""
    raw_frequency = frequency / recording.step + recording.frequency
    regression = excerpts.regression
    left = regression.residual(excerpts.read(recording))
    times = recording.time(excerpts.index)

    def tone(at: Samples) -> Samples:
        return np.exp(2j * np.pi * (raw_frequency * at - recording.phase(at)))

    # The tone's phase in each excerpt gives its frequency, to the precision that their span needs.
    phasors, centres = np.vecdot(tone(times), left), times.mean(axis=1)
    if len(centres) > 1:
        reach, step = 0.5 * resolution / recording.step, 0.1 / np.ptp(centres)
        offsets = np.arange(-reach, reach + step, step)
        sums = np.array([abs(phasors @ np.exp(-2j * np.pi * f * centres)) for f in offsets])
        raw_frequency += offsets[sums.argmax()]
        # Of a tone that comes and goes, or wanders, no steady one takes out the most.
        if sums.max() < 0.5 * abs(phasors).sum():
            return None
    # Gauss-Newton steps on the frequency, beside the terms, which take up some of a tone.
    since = (times - times.mean()) / np.ptp(times)
    for _ in range(3):
        shapes = [tone(times), since * tone(times)]
        if not recording.is_complex:
            shapes = [part for shape in shapes for part in (shape.real, -shape.imag)]
        columns = np.array([regression.residual(shape).reshape(-1) for shape in shapes])
        sizes = np.linalg.lstsq(columns.T, left.reshape(-1))[0]
        amplitude, change = sizes.view(complex)
        spur = Spur(float(raw_frequency), complex(amplitude))
        raw_frequency += (change / amplitude).imag / (2 * np.pi * np.ptp(times))
    return spur
