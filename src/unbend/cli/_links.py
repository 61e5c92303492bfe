"""The virtual fiber link that a command's options describe."""

from pathlib import Path
from typing import TYPE_CHECKING

from unbend.errors import UnbendError

if TYPE_CHECKING:
    from unbend.plants import Link


def link_from(
    name: str,
    curve: Path | None,
    bias: float | None,
    depth: float | None,
    fiber_km: float | None,
    amplifier: str | None,
    seed: int,
) -> "Link":
    from unbend import plants

    if curve and name != "laser":
        raise UnbendError("A light-current curve describes a static laser. Use --plant laser.")
    given = {
        "curve": curve and plants.read_light_current(curve),
        "bias": bias if bias is None or name == "mzm" else bias * 1e-3,
        "depth": depth,
    }
    return plants.Link(
        plants.catalog.TRANSMITTERS[name](**{k: v for k, v in given.items() if v is not None}),
        plants.Fiber(plants.catalog.FIBER_KM if fiber_km is None else fiber_km),
        amplifier=plants.amplifier(amplifier, seed=seed + 1) if amplifier else None,
    )
