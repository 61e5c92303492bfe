"""MATLAB `.mat` files of every version, with Keysight's and Rohde & Schwarz's variables."""

import re
from pathlib import Path

import numpy as np

from unbend.formats.arrays import Array, scalars_in, signals_in, vectors_in, with_rates
from unbend.formats.binary import Stretch
from unbend.formats.matlab import mat5
from unbend.formats.rohde import channels as rohde
from unbend.formats.source import Source
from unbend.formats.waveform import Waveform, Written

_MAX_VERSION_5_SAMPLES = 2**23  # SciPy writes that version from memory.


def read(path: Path) -> list[Source]:
    file = Stretch.whole(path)
    head = file.part(0, min(file.size, 128)).header()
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
    """Write the samples as `Y` and the time between them as `XDelta`, as Keysight does."""
    scalars = {"XDelta": 1 / waveform.sample_rate} if waveform.sample_rate else {}
    if waveform.length > _MAX_VERSION_5_SAMPLES:
        from unbend.formats.matlab import mat73

        mat73.write(path, waveform, scalars)
    else:
        from scipy.io import savemat

        savemat(path, {"Y": np.concatenate(list(waveform)), **scalars}, False, oned_as="column")
    return Written(path)
