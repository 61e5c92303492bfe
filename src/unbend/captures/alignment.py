"""Find and remove delay, gain and phase."""

import numpy as np
from scipy import fft

from unbend.captures.result import Aligned, Finding, Receiver
from unbend.errors import UnbendError
from unbend.signals import Capture, Channel


def align(
    capture: Capture,
    *,
    channel: Channel | None = None,
    correct: bool = True,
    receiver_faults: bool = True,
) -> Aligned:
    """Match a capture's output to its input, sample for sample."""
    x, y = capture.x, capture.y
    for name, samples in (("input", x), ("output", y)):
        if len(samples) < 256:
            raise UnbendError(f"The {name} has too few samples. Record at least 256.")
        if (samples == samples[0]).all():
            raise UnbendError(f"The {name} is silent. Check the cables and the trigger.")
    size = fft.next_fast_len(len(x) + len(y))
    cross = fft.fft(y - y.mean(), size) * fft.fft(x - x.mean(), size).conj()
    power = abs(fft.ifft(cross))
    lag = int(power.argmax())
    if power[lag] < 0.3 * min(len(x), len(y)) * x.std() * y.std():
        raise UnbendError("The input and the output are unrelated. Check the pair of files.")
    lag = (lag - size if lag > len(y) else lag) if correct else 0
    start, stop = max(0, -lag), min(len(x), len(y) - lag)
    x, y = x[start:stop], y[start + lag : stop + lag]
    gain = (np.vdot(x, y) / np.vdot(x, x)).item()
    if not correct:
        return Aligned(x, y, capture.sample_rate, Receiver(gain=abs(gain)))
    found = (Finding("delay", "corrected", f"The output is {lag} samples late."),) if lag else ()
    y = y * (abs(gain) / gain)
    return Aligned(x, y, capture.sample_rate, Receiver(gain=gain), start, lag, findings=found)
