"""The output power within ACLR -45 dBc and EVM 3.5 %, judged by the plant on fresh signals.

python benchmarks/spec.py [PLANT ...]
"""

import sys
import time
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np
from yardstick_cases import PLANTS, Case

import unbend
from unbend import waveforms
from unbend.measure.blocks import limited, rms

FRESH, SEARCHED, BUDGET, NOISE_DB = 20, 3, 60, -55
SENT = waveforms.nr(20e6, order=256)
X, RATE, CHANNEL = SENT.samples, SENT.sample_rate, SENT.channel
FREQUENCY = np.fft.fftfreq(X.size, 1 / RATE)


class Device(Case):
    """A plant of the yardstick, at this waveform's rate and length."""

    offset = cached_property(lambda self: FREQUENCY / 20e6)
    rng = cached_property(lambda self: self.draw(7))

    def recorded(self, drive):
        y = self.plant(drive)
        noise = self.rng.normal(size=(y.size, 2)) @ [1, 1j] / 2**0.5
        return y + rms(y) * 10 ** (NOISE_DB / 20) * noise

    def judged(self, drive, x):
        """The output's power and its excess over the spec in dB, by the loop's spectral lines."""
        y = self.plant(drive)
        lines, sent = np.fft.fft(y), np.fft.fft(x)
        low, own, high = (abs(lines[abs(FREQUENCY - f) < 9.54e6]) ** 2 for f in (-20e6, 0, 20e6))
        aclr_db = 10 * np.log10(max(low.sum(), high.sum()) / own.sum())
        # One gain and one delay, from the slope of the phase.
        inside = abs(FREQUENCY) <= 10e6
        lines, sent, f = lines[inside], sent[inside], FREQUENCY[inside] / RATE
        for _ in range(3):
            cross = lines * sent.conj()
            turn = np.polyfit(f, np.angle(cross / cross.sum()), 1, w=abs(sent))
            lines = lines * np.exp(-1j * turn[0] * f)
        sent = sent * np.vdot(sent, lines) / np.vdot(sent, sent)
        evm = np.linalg.norm(lines - sent) / np.linalg.norm(sent)
        return 20 * np.log10(rms(y)), max(aclr_db + 45, 20 * np.log10(evm / 0.035))


@lru_cache
def fresh(seed, papr_db=None):
    """Another waveform at the same power, if asked for clipped and filtered offline."""
    waveform = waveforms.nr(20e6, order=256, seed=seed)
    x = (waveforms.reduce_crest(waveform, papr_db) if papr_db else waveform).samples
    return x * (rms(X) / rms(x))


def exhaustive(device, model, seed):
    """The most power of any PAPR and gain, in hindsight for this signal, by this predistorter."""
    model = replace(model, cfr=None)
    best, top = -np.inf, model.scaling.input_limit
    for papr_db in np.arange(7.1, 7.95, 0.1):
        reduced = fresh(seed, papr_db)
        # From 1 dB past the gain that lets every peak through, down.
        for past_db in np.arange(1, -0.51, -0.05):
            wanted = limited(reduced * (top / abs(reduced).max() * 10 ** (past_db / 20)), top)
            if 20 * np.log10(model.gain * rms(wanted)) < best - 0.1:
                break
            power, excess = device.judged(model.limited(wanted, periodic=True), fresh(seed))
            if excess <= 0:
                best = max(best, power)
                break
    return best


def main(names):
    spec, signal = unbend.Spec(aclr_db=-45, evm_percent=3.5), unbend.Signal(X, RATE)
    print("dB over the default, an exhaustive search and that for the hardest; failed; worst dB")
    for name in names or [*PLANTS][:8]:
        device, results = Device([*PLANTS].index(name)), {}
        capture, probed = (
            unbend.Capture(x, device.recorded(x), RATE, CHANNEL) for x in (X, unbend.probe(X))
        )
        # The default gain lets the waveform's peak just reach the device's.
        plain = unbend.fit(capture, unbend.MPM(range(-1, 3), 5, "all")).model
        default, _ = device.judged(plain(X, periodic=True), X)
        ways = {
            "loop": partial(unbend.linearize, device.recorded, signal, channel=CHANNEL),
            "fit": partial(unbend.fit, probed, wanted=X),
        }
        for how, learn in ways.items():
            start = time.process_time()
            try:
                results[how] = learn(spec=spec, budget=BUDGET), time.process_time() - start
            except unbend.UnbendError as error:
                print(f"{name}, {how}: {error}")
        model = results["loop"][0].model if "loop" in results else plain
        searched = np.mean([exhaustive(device, model, seed) for seed in range(1, SEARCHED + 1)])
        hardest = None
        for how, (result, seconds) in results.items():
            signals = map(fresh, range(1, FRESH + 1))
            judged = [device.judged(result.model(x, periodic=True), x) for x in signals]
            powers, excesses = np.transpose(judged)
            # No one setting that holds for all fresh signals gives more than the hardest allows.
            hardest = hardest or exhaustive(device, model, 1 + int(excesses.argmax()))
            print(
                f"{name}, {how}: {powers.mean() - default:.2f} {powers.mean() - searched:.2f} "
                f"{powers.mean() - hardest:.2f} {(excesses > 0).sum()} {excesses.max():.1f}; "
                f"{result.model.cost}, "
                f"{len(result.rounds)} measurements, {seconds:.0f} s of CPU",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
