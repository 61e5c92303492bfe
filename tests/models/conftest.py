import numpy as np
import pytest

import unbend
from unbend.models.equation import Equation


@pytest.fixture(scope="session")
def noise():
    """Samples of magnitude below 1."""

    def noise(length, is_complex=True, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-0.7, 0.7, (length, 2)) @ [1, 1j]
        return x if is_complex else x.real

    return noise


@pytest.fixture(scope="session")
def draw():
    """A model with random values and no scaling."""

    def draw(structure, role="behavioral", is_complex=True, **fields):
        rng = np.random.default_rng(1)
        names = Equation(structure, is_complex, modulator=fields.get("modulator", False)).starts()
        values = {name: 0.5 * float(rng.normal()) for name in names}
        if role == "predistorter":
            fields = {"peak": 0.8, "gain": 1.0} | fields
        return unbend.Model(structure, values, role, is_complex, 1.0, 1.0, 0.5, **fields)

    return draw
