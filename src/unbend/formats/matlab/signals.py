"""MATLAB `.mat` files of every version, with Keysight's and Rohde & Schwarz's variables."""

import re
from pathlib import Path

import numpy as np

from unbend.formats.arrays import Array, scalars_in, signals_in, vectors_in, with_rates
from unbend.formats.binary import Stretch
from unbend.formats.matlab import mat5
from unbend.formats.rohde import analysers as rohde
from unbend.formats.source import Source
from unbend.formats.writing import Waveform, Written
from unbend.signals import Samples

_MAX_VERSION_5_SAMPLES = 2**23  # SciPy writes that version from memory.


def read(path: Path) -> list[Source]:
    head = (file := Stretch.whole(path)).part(0, min(file.size, 128)).header()
    if 0 in head[:4]:
        variables = mat5.version_4(file)
    elif head[124:128] in (b"\0\2IM", b"\2\0MI"):
        from unbend.formats.matlab import mat73

        variables = mat73.variables(path)
    else:
        variables = mat5.version_5(file)
    arrays = {name: value for name, value in variables.items() if isinstance(value, Array)}
    if "Ch1_Data" not in arrays:
        return signals_in(arrays)
    texts = {name: value for name, value in variables.items() if isinstance(value, str)}
    data = [name for name in arrays if re.fullmatch(r"Ch\d{1,4}_Data", name)]
    channels = vectors_in({name: arrays[name] for name in sorted(data, key=lambda n: int(n[2:-5]))})
    numbers = scalars_in(arrays)
    return with_rates(rohde.described(channels, texts, numbers), numbers)


def write(path: Path, waveform: Waveform) -> Written:
    """Write the samples as `Y`, with the variables of a Keysight 89600 recording."""

    def scalars(samples: Samples) -> dict[str, float]:
        zoom, rate = float(np.iscomplexobj(samples)), waveform.sample_rate or 0
        stated = {"InputZoom": zoom, "InputCenter": 0.0, "XStart": 0.0, "XDomain": 2.0}
        # The 89600 shows a band of the rate over 1.28.
        band = {"FreqValidMax": rate / 2.56, "FreqValidMin": -zoom * rate / 2.56}
        return stated | band | {"XDelta": 1 / rate} if rate else stated

    if waveform.length > _MAX_VERSION_5_SAMPLES:
        from unbend.formats.matlab import mat73

        mat73.write(path, waveform, scalars)
    else:
        from scipy.io import savemat

        y = np.concatenate(list(waveform))
        savemat(path, {"Y": y, "XUnit": "Sec", "YUnit": "V"} | scalars(y), False, oned_as="column")
    return Written(path)
