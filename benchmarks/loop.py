"""How soon the closed loop converges, judged by the plant, and what a round costs of our own time.

python benchmarks/loop.py [--seeds 3]
"""

import argparse
import time

import numpy as np

import unbend
from unbend.instruments import connect
from unbend.instruments.virtual import VirtualBench
from unbend.measure import aclr
from unbend.plants.amplifiers import AMPLIFIERS, amplifier

RATE, CHANNEL = 122.88e6, unbend.Channel(20e6)
OPTIONS = {"budget": 60, "sample_rate": RATE, "channel": CHANNEL}


def convergence(name, seed):
    """The ACLR from 8 and from up to 30 measurements, with the noise and without, and the count."""
    x = unbend.waveforms.ofdm(16384, RATE, CHANNEL.bandwidth, seed=seed).samples
    few, many = (
        unbend.linearize(amplifier(name, seed=seed), x, "gmp", measurements=most, **OPTIONS)
        for most in (8, 30)
    )
    devices = amplifier(name, seed=99), amplifier(name, noise_db=None)
    outputs = [device(result.model(x)) for device in devices for result in (few, many)]
    return *(aclr(y, RATE, CHANNEL).worst_db for y in outputs), len(many.rounds)


def rounds(plant, x, counted):
    """This thread's processor time between the starts of rounds that learn the drive."""
    starts, outside = [], 0.0

    def timed(drive):
        nonlocal outside
        starts.append((now := time.thread_time()) - outside)
        recording = plant(drive)
        outside += 0 if counted else time.thread_time() - now
        return recording

    result = unbend.linearize(timed, x, unbend.MPM(), sample_rate=RATE)
    pairs = zip(np.diff(starts), result.rounds[1:], strict=True)
    return [seconds for seconds, following in pairs if "model" not in following.purpose]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    for name in AMPLIFIERS if (seeds := parser.parse_args().seeds) else ():
        *figures, made = np.transpose([convergence(name, seed) for seed in range(seeds)])
        print(f"{name}, 8 against {made.mean():.0f} measurements:", end="")
        for few, many in (figures[:2], figures[2:]):
            print(f"  {few.mean():.1f}, {many.mean():.1f} dBc ({max(few - many):+.1f})", end="")
        print(flush=True)
    x = unbend.waveforms.ofdm(100_000, RATE, CHANNEL.bandwidth).samples
    times = {"a function": rounds(amplifier(), x, counted=False)}
    settings = {"frequency": 3.5e9, "level": -20, "max_level": -18, "output_loss": 30, "settle": 0}
    with (
        VirtualBench() as bench,
        connect(unbend.Signal(x, RATE), **bench.addresses, **settings) as plant,
    ):
        times["SCPI, drivers included"] = rounds(plant, x, counted=True)
    for name, seconds in times.items():
        print(f"{name}: {np.median(seconds):.3f} s a round, at most {max(seconds):.3f} s")


if __name__ == "__main__":
    main()
