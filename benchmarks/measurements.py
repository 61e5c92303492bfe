"""Time and extra memory of each measurement on a long capture.

python benchmarks/measurements.py [--samples 10000000]
"""

import argparse
import timeit
import tracemalloc

import numpy as np

from unbend import measure, waveforms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000_000)
    waveform = waveforms.nr(100e6)
    rate, channel = waveform.sample_rate, waveform.channel
    x = np.resize(waveform.samples.astype(np.complex64), parser.parse_args().samples)
    y = x / np.sqrt(1 + np.abs(x) ** 2)
    jobs = {
        "aclr": lambda: measure.aclr(y, rate, channel),
        "nmse_db": lambda: measure.nmse_db(y, x),
        "evm_percent": lambda: measure.evm_percent(y, x, rate, channel),
        "ccdf": lambda: measure.ccdf(y),
        "estimate_channel": lambda: measure.estimate_channel(y, rate),
        "transfer_curve": lambda: measure.transfer_curve(x, y),
    }
    print(f"{x.size:,} complex64 samples")
    for name, job in jobs.items():
        seconds = min(timeit.repeat(job, number=1, repeat=3))
        tracemalloc.start()
        job()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"{name:18}{seconds:6.2f} s {peak / 1e6:6.0f} MB")


if __name__ == "__main__":
    main()
