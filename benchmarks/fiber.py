"""Radio over fiber in service.

python benchmarks/fiber.py blind          an equalizer with no reference, as the link changes
python benchmarks/fiber.py turnover       the 15 dBm link, for five seeds
python benchmarks/fiber.py predistorter   real passband signals, judged by the links' output
"""

import sys
import time
from dataclasses import replace

import numpy as np
from captures import DATA, cut, score

import unbend
from unbend import measure, plants, waveforms
from unbend.measure.matching import matched


def equalizer(x, y, **options):
    return unbend.fit(unbend.Capture(x, y), role="equalizer", **options).model


def optical_power(name, link, make, rate, carrier=None):
    seen, fresh = make(0), make(3)
    x = fresh.samples * seen.samples.std() / fresh.samples.std()

    def through(drive, db):
        fiber = replace(link.fiber, attenuator_db=6 - db)
        return replace(link, fiber=fiber).plant(rate, carrier, seed=6 + db)(drive)

    model = equalizer(seen.samples, through(seen.samples, 0), budget=120)
    for db in (-6, 0, 1, 6):
        y = through(x, db)
        outputs = y, model(y, periodic=True), model.limited(y / 10 ** (db / 10), periodic=True)
        evms = (f"{measure.demodulate(output, fresh).evm_percent:.2f}" for output in outputs)
        print(name, f"{db:+} dB: EVM % bare, blind, with the gain known:", *evms, flush=True)


def blind():
    modulator = plants.MachZehnder(depth=1.3, peak_power=40e-3)
    link = plants.Link(modulator, plants.Fiber(20))

    def envelope(seed):
        return waveforms.ofdm(16384, 1.2e9, 300e6, carriers=3, seed=seed)

    optical_power("Mach-Zehnder", link, envelope, 1.2e9, 3.5e9)
    optical_power("Passband DFB", LINKS["DFB, 20 km"], radio, RATE)

    loud, quiet = (
        unbend.read_capture(f"{DATA}/rof/TX_{dbm}_6MHz", f"{DATA}/rof/RX_{dbm}_6MHz")
        for dbm in (10, 5)
    )
    model = equalizer(loud.x, loud.y, model="filters", budget=120)
    for name, y in (
        ("bare", quiet.y),
        ("blind", model(quiet.y)),
        ("reference", unbend.equalize(model, quiet)),
    ):
        aligned = unbend.captures.align(unbend.Capture(quiet.x, y))
        errors = score(matched(y, quiet.x), quiet.x), score(aligned.y / aligned.gain, aligned.x)
        print(f"10 dBm used at 5, {name}: NMSE after one gain, and aligned:", *np.round(errors, 1))

    link = plants.Link(plants.RateEquationLaser(depth=0.8), plants.Fiber(15)).plant(20e9)
    seen, x = (waveforms.pam(32768, 20e9, 10e9, seed=seed).samples for seed in (0, 1))
    model, y = equalizer(seen, link(seen), budget=120), link(x)
    late = np.fft.irfft(np.fft.rfft(y) * np.exp(-1j * np.pi * np.fft.rfftfreq(len(y))))
    outputs = model.limited(late), model(late), model.limited(y)
    ratios = (-score(matched(output[::2], x[::2]), x[::2]) for output in outputs)
    print("PAM-4, half a sample late: SNR fixed, blind, on time:", *(f"{r:.1f}" for r in ratios))

    both = f"{DATA}/rof/10km_16QAM_28_3.mat:dataToSave"
    x, y = (unbend.read_signal(f"{both}:{column}").samples for column in (2, 1))
    model, x, y = equalizer(x[:30000], y[:30000], budget=250), x[70000:80000], y[70000:80000]
    turned = y * np.exp(1j * np.radians(30))
    outputs = model.limited(turned), model(turned), model.limited(y)
    errors = (f"{score(matched(output, x), x):.1f}" for output in outputs)
    print("28 GHz, turned by 30 degrees: NMSE fixed, blind, not turned:", *errors)


def turnover():
    x, y, x_test, y_test = cut("rof/TX_15_6MHz", "rof/RX_15_6MHz")
    for seed in range(5):
        start = time.process_time()
        model = equalizer(x, y, budget=500, align=False, seed=seed)
        seconds = time.process_time() - start
        print(f"Seed {seed}: {score(model(y_test), x_test):.1f} dB, {seconds:.0f} s", flush=True)


RATE = 16e9
FLAT = plants.Photodiode(bandwidth=None)
LINKS = {
    "DFB, 20 km": plants.Link(plants.RateEquationLaser(), plants.Fiber(20), FLAT),
    "DFB, 40 km": plants.Link(plants.RateEquationLaser(), plants.Fiber(40), FLAT),
    "Laser curve": plants.Link(plants.Laser(depth=1.1), plants.Fiber(5), FLAT),
    "Mach-Zehnder": plants.Link(plants.MachZehnder(), plants.Fiber(20), FLAT),
}


def radio(seed):
    return waveforms.ofdm(32768, RATE, 800e6, subcarriers=64, seed=seed).at_carrier(2.2e9)


def predistorter():
    seen, fresh = radio(0), radio(1)
    for name, link in LINKS.items():
        plant, x = link.plant(RATE), fresh.samples
        result = unbend.fit(unbend.Capture(seen.samples, plant(seen.samples), RATE))
        bare, output = plant(x), plant(result.model(x, periodic=True))
        level = np.sqrt(
            np.divide(*(measure.spectrum(y, RATE).power(2.2e9, 800e6) for y in (output, bare)))
        )
        print(name, result.choice, f"Output {20 * np.log10(level):.1f} dB", sep=" | ")
        for label, y in ("bare", bare), ("backed off", plant(level * x)), ("predistorted", output):
            aligned = unbend.captures.align(unbend.Capture(x, y, RATE))
            print(
                f"  {label}: demodulated EVM {measure.demodulate(y, fresh).evm_percent:.2f} %,",
                f"in band {measure.evm_percent(aligned.y, aligned.x, RATE, fresh.channel):.2f} %,",
                f"{measure.aclr(y, RATE, fresh.channel).worst_db:.1f} dBc",
            )
        said = result.metrics["signals"][-1]
        print("  predicted:", said["evm_percent"], said["aclr_lower_db"], said["aclr_upper_db"])


if __name__ == "__main__":
    {"blind": blind, "turnover": turnover, "predistorter": predistorter}[sys.argv[1]]()
