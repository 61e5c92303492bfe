from dataclasses import dataclass, replace

import numpy as np
import pytest

import unbend
from unbend.captures import Receiver
from unbend.graph.expression import ONE, Complex, constant
from unbend.graph.ports import State
from unbend.models.cfr import Cfr
from unbend.models.conditions import Conditions
from unbend.models.network import Equation, Network
from unbend.models.scaling import Scaling
from unbend.models.structure import FAMILIES, Structure
from unbend.models.wiring import PLAIN, Wiring

LOW_PASS_DB = (-60.0,) * 12 + (0.0,) * 8 + (-60.0,) * 12


@dataclass(frozen=True)
class Stranger(Structure):
    """A family that no exporter has seen, with the primitives that the others leave out."""

    def build(self, x, w):
        gate = (x.envelope.delay(2) - constant(0.3)).apply("step")
        soft = (ONE + x.power * w.real("a") * w.real("a")).apply("reciprocal")
        return x.delay(-1) * soft + w.complex("b") * x * gate + Complex(-x.power * x.power)

    @classmethod
    def candidates(cls, space):
        yield cls()


Stranger.family = "stranger"  # named only now, so that it stays out of the searches


def drawn(
    structure,
    role="predistorter",
    is_complex=True,
    unit=1.0,
    most=None,
    corrects_iq=False,
    wiring=PLAIN,
    **known,
):
    """A model with random values, for a band-limited input whose full scale is `unit`."""
    rng, equation = (
        np.random.default_rng(0),
        Equation.in_role(structure, role, is_complex, corrects_iq, wiring),
    )
    starts = equation.starts()
    names = [str(name) for name in rng.permutation([*starts])[:most]]
    return unbend.Model(
        Network(equation, {name: starts[name].mean + 0.5 * float(rng.normal()) for name in names}),
        Scaling(unit, 0.9 * unit, 0.7 * unit if role == "predistorter" else None),
        Conditions(role, input_rms=0.3 * unit, input_spectrum_db=LOW_PASS_DB, **known),
    )


SMALL = {
    "mpm": lambda: drawn(unbend.MPM([-1, 0, 3], 3, "all")),
    "gmp": lambda: drawn(unbend.GMP(3, 3, 1, 2, [-2], [0], constant=True), most=30),
    "agmpnn": lambda: drawn(unbend.AGMPNN([-1, 2], 2, 3)),
    "rvftdnn": lambda: drawn(unbend.RVFTDNN([-1, 2], (3, 2))),
}


def equalizer():
    receiver = Receiver(True, 2e-4 - 1e-4j, 0.05j, 300 * np.exp(1j))
    model = replace(drawn(unbend.RVFTDNN(2, (3,)), "equalizer", unit=1e-5), receiver=receiver)
    return replace(model, conditions=replace(model.conditions, input_rms=0.3 * model.full_scale))


MODELS = {
    **{name: SMALL.get(name, lambda new=new: drawn(new())) for name, new in FAMILIES.items()},
    "stranger": lambda: drawn(Stranger()),
    "real, in counts": lambda: drawn(unbend.AGMPNN(2, 2, 2), is_complex=False, unit=32767.0),
    "I/Q correction": lambda: drawn(unbend.MPM(2, 2), corrects_iq=True),
    "crest-factor reduction": lambda: replace(
        drawn(unbend.MPM(2, 2), unit=100.0),
        cfr=Cfr(60.0, ((1.0, 0.0), (0.6, 0.1), (0.2, -0.1)), (0.4, 0.8), 140.0),
    ),
    "states, in counts": lambda: drawn(
        unbend.MPM([-1, 0], 1), unit=2000.0, most=20, wiring=Wiring((State(1, 8), State(5, 5)))
    ),
    "equalizer, in microvolts": equalizer,
}


@pytest.fixture(params=MODELS, scope="session")
def model(request):
    """Every family, and the roles, units and kinds of sample that change a program's shape."""
    return MODELS[request.param]()


@pytest.fixture(scope="session")
def draw():
    return drawn
