"""OpenDPD's DPD Arena as a black box: its plant, its data and its score."""

import json
import math

import numpy as np
from opendpd.core import arena_engine as engine
from opendpd.core.arena_metrics import quality_db
from opendpd.core.polynomial import to_complex
from scipy.signal.windows import tukey

import unbend

CONDITION = engine.Condition("apa-200mhz-b", "cpu")
RATE, CHANNEL = 983.04e6, unbend.Channel(200e6, 5)
OPTIONS = {"gain": CONDITION.gain, "peak": 1.0, "align": False, "channel": CHANNEL}
CAPTURE = unbend.Capture(*(to_complex(CONDITION.data[f"{s}_train"]) for s in "xy"), RATE)


def faded(x):
    """A part with soft ends. The parts are not contiguous, and a jump would fill the spectrum."""
    return x * tukey(len(x), 128 / len(x))


KNOWN = np.concatenate([faded(to_complex(CONDITION.data[f"x_{p}"])) for p in ("train", "val")])


def pairs(samples):
    return np.stack([samples.real, samples.imag], axis=-1).astype(np.float32)


def plant(drive):
    return to_complex(engine.pa_output(CONDITION.teacher, engine.limit_array(pairs(drive), 1.0)))


def score(predistorter, cost):
    """The Arena's figures on its test input, which nothing else here reads."""
    output = plant(predistorter(to_complex(CONDITION.data["x_test"])))
    metrics = CONDITION.metrics(pairs(output), "test")
    q = quality_db(metrics, CONDITION.baseline_metrics()["pa"])
    size = cost.parameters / 1000 * cost.operations / 2000
    return metrics | {"q": q, "fom": q - 5 * math.log10(size)}


def entries():
    """The name, parameters, operations and q of every entry on the Arena's board."""
    board = json.loads((engine.arena.ASSETS / "reference-results-v6-apa-b.json").read_text())
    return [
        (row["display_name"], entry["parameters"], entry["ops"], entry["quality_db"])
        for row in board["rows"]
        for entry in row["budgets"]
        if entry["available"]
    ]
