import numpy as np
import pytest

import unbend
from unbend.models.conditions import Conditions
from unbend.models.network import Equation, Network
from unbend.models.scaling import Scaling


@pytest.fixture(scope="session")
def noise():
    """Samples of magnitude below 1."""

    def noise(length, is_complex=True, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-0.7, 0.7, (length, 2)) @ [1, 1j]
        return x if is_complex else x.real

    return noise


@pytest.fixture(scope="session")
def draw(changed):
    """A model with random values and no scaling."""

    def draw(structure, role="behavioral", is_complex=True, corrects_iq=False, **fields):
        rng = np.random.default_rng(1)
        equation = Equation.in_role(structure, role, is_complex, corrects_iq)
        values = {name: 0.5 * float(rng.normal()) for name in equation.starts()}
        if role == "predistorter":
            fields = {"peak": 0.8, "gain": 1.0} | fields
        model = unbend.Model(Network(equation, values), Scaling(), Conditions(role, input_rms=0.5))
        return changed(model, **fields)

    return draw
