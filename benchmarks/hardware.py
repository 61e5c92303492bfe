"""Exported code against Python: the same bits on 100,000 samples, and the speed of the C.

Run as `taskset -c 0 python benchmarks/hardware.py [MODEL.json ...]`. Without files it fits a
250-parameter model of every family to a virtual amplifier. `--speed` skips the slow bit-for-bit
checks, and `--synth` adds Yosys and `--pnr` nextpnr. It needs make, a C compiler and Verilator.
"""

import argparse
import ctypes
import re
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import unbend
from unbend.measure import nmse_db
from unbend.models.structure import FAMILIES

VECTORS, TIMED = 100_000, 1 << 20


def fitted() -> Iterator[unbend.Model]:
    waveform = unbend.waveforms.ofdm(20_000, 491.52e6, 100e6)
    x = waveform.samples
    capture = unbend.Capture(x, unbend.plants.amplifier()(x), waveform.sample_rate)
    for family in FAMILIES:
        yield unbend.fit(capture, family, budget=250).model


def make(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["make", "-sC", folder, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def rates(*jobs: Callable[[], object]) -> np.ndarray:
    """Megasamples a second, in the best of 30 runs. The jobs take turns, to share any noise."""
    times = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(30)]
    return TIMED / np.min(times, axis=0) / 1e6


def speed(model: unbend.Model, bits: int, folder: Path) -> str:
    fixed = unbend.export(model, "c", folder, bits).fixed
    sources = "unbend_float.c unbend_fixed.c"
    make(folder, "--eval", f"so:; $(CC) $(STRICT) $(CFLAGS) -shared -fPIC {sources} -o c.so", "so")
    library, state = ctypes.CDLL(str(folder / "c.so")), ctypes.create_string_buffer(1 << 22)

    def in_c(kind: str, samples: np.ndarray) -> np.ndarray:
        out = np.empty_like(samples)
        library[f"unbend_{kind}_init"](state, None)
        library[f"unbend_{kind}_process"](state, samples.ctypes, out.ctypes, ctypes.c_size_t(TIMED))
        return out

    x = model.typical_input(TIMED).astype(np.complex64 if model.is_complex else np.float32)
    words = fixed.encode(x).astype(np.int16 if bits <= 16 else np.int32)
    error_db = nmse_db(in_c("float", x)[fixed.latency :], model(x)[: TIMED - fixed.latency])
    python, floating, integer = rates(
        lambda: model(x), lambda: in_c("float", x), lambda: in_c("fixed", words)
    )
    return (
        f"library {python:.0f} MS/s, float C {floating:.0f} MS/s at {error_db:.0f} dB NMSE, "
        f"integer C {integer:.1f} MS/s"
    )


def checks(model: unbend.Model, bits: int, folder: Path, targets: list[str]) -> Iterator[str]:
    for to, options in (("c", ()), ("verilog", ("SIMULATOR=verilator",))):
        unbend.export(model, to, folder / to, bits, vectors=VECTORS)
        yield from re.findall("PASS.*", make(folder / to, "test", *options))
    for target in targets:
        yield make(folder / "verilog", target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--speed", action="store_true")
    for target in ("synth", "pnr"):
        parser.add_argument(f"--{target}", action="append_const", const=target, dest="targets")
    options = parser.parse_args()
    for model in map(unbend.load, options.models) if options.models else fitted():
        print(f"{model.structure.family}, {model.cost}", flush=True)
        try:
            bits = unbend.quantize(model).bits
        except unbend.UnbendError as refusal:
            bits = 24
            print(f"  {refusal}\n  Going on with {bits} bits.")
        with tempfile.TemporaryDirectory() as folder:
            print(" ", speed(model, bits, Path(folder)), flush=True)
            for line in (
                () if options.speed else checks(model, bits, Path(folder), options.targets or [])
            ):
                print(" ", line, flush=True)


if __name__ == "__main__":
    main()
