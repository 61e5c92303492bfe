"""The settings that make a waveform, kept beside its file so that it can be demodulated later."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

from unbend.errors import UnbendError
from unbend.files import PathLike, write_text
from unbend.signals import Channel, Samples
from unbend.waveforms.crest import reduce_crest
from unbend.waveforms.multicarrier import ofdm
from unbend.waveforms.new_radio import default_rate, nr
from unbend.waveforms.nr_test_models import Duplex
from unbend.waveforms.passband import require_carrier
from unbend.waveforms.pulses import pam
from unbend.waveforms.single_carrier import qam
from unbend.waveforms.tones import Phases, multitone
from unbend.waveforms.waveform import MAX_LENGTH, Waveform
from unbend.waveforms.wlan import wifi

_DEFAULT_LENGTH = 1 << 16
_OPTIONS = {
    "ofdm": ("length", "order", "carriers", "layout", "subcarriers"),
    "nr": (
        "duration",
        "order",
        "carriers",
        "layout",
        "subcarrier_spacing",
        "frequency_range",
        "test_model",
        "duplex",
    ),
    "wifi": ("duration", "order", "guard_interval"),
    "qam": ("length", "order", "carriers", "layout", "rolloff", "symbol_rate"),
    "pam": ("length", "order", "rolloff", "symbol_rate"),
    "multitone": ("length", "tones", "phases"),
}


@dataclass(frozen=True)
class Recipe:
    """The arguments of `ofdm`, `nr`, `wifi`, `qam`, `pam` or `multitone`; None is a default.

    `papr_db` is the target of `reduce_crest`, and `carrier` the frequency of `at_carrier`.
    `layout` gives each carrier's centre and width, in place of `bandwidth` and `carriers`.
    """

    kind: Literal["ofdm", "nr", "wifi", "qam", "pam", "multitone"]
    bandwidth: float
    sample_rate: float | None = None
    seed: int = 0
    papr_db: float | None = None
    carrier: float | None = None
    length: int | None = None
    duration: float | None = None
    order: int | None = None
    carriers: int | None = None
    subcarriers: int | None = None
    subcarrier_spacing: float | None = None
    frequency_range: int | None = None
    rolloff: float | None = None
    symbol_rate: float | None = None
    tones: int | None = None
    phases: Phases | None = None
    test_model: str | None = None
    duplex: Duplex | None = None
    guard_interval: float | None = None
    layout: tuple[tuple[float, float], ...] | None = None

    @property
    def channel(self) -> Channel:
        """The band at baseband."""
        return (
            Channel.of(self.layout) if self.layout else Channel(self.bandwidth, self.carriers or 1)
        )

    @property
    def rate(self) -> float:
        """The sample rate. By default it is high enough to hold a carrier's third harmonic."""
        if self.sample_rate is not None:
            return self.sample_rate
        return default_rate(self.channel.reach + 1.5 * max(self.carrier or 0, 0))

    def make(self) -> Waveform:
        """The waveform. The same recipe always gives the same one."""
        return self.moved(self.reduced(self.baseband()))

    def baseband(self) -> Waveform:
        """The waveform before crest-factor reduction and the move to a carrier."""
        options = {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) is not None
            and any(field.name in names for names in _OPTIONS.values())
        }
        if foreign := sorted(options.keys() - _OPTIONS[self.kind]):
            raise UnbendError(
                f"A waveform of the kind {self.kind} takes no {foreign[0].replace('_', ' ')}. "
                f"It takes: {', '.join(_OPTIONS[self.kind]).replace('_', ' ')}."
            )
        band: Any = self.channel if options.pop("layout", None) else self.bandwidth
        rate = self.rate
        if self.carrier is not None:
            require_carrier(self.carrier, rate, self.bandwidth)
        if self.kind in ("nr", "wifi"):
            timed: Callable[..., Waveform] = nr if self.kind == "nr" else wifi
            return timed(band, rate, seed=self.seed, **options)
        # A narrow band at a high rate needs more samples to hold as many symbols.
        length = options.pop("length", _DEFAULT_LENGTH)
        while self.length is None and length < MAX_LENGTH and length * self.bandwidth < 2048 * rate:
            length *= 2
        if self.kind == "pam":
            return pam(length, rate, options.pop("symbol_rate", 0), seed=self.seed, **options)
        make = ofdm if self.kind == "ofdm" else qam if self.kind == "qam" else multitone
        return make(length, rate, band, seed=self.seed, **options)

    def reduced(self, waveform: Waveform) -> Waveform:
        """After crest-factor reduction, if the recipe has any."""
        return waveform if self.papr_db is None else reduce_crest(waveform, self.papr_db)

    def moved(self, waveform: Waveform) -> Waveform:
        """At the carrier frequency, if the recipe has one."""
        return waveform if self.carrier is None else waveform.at_carrier(self.carrier)


def recipe_path(waveform_file: PathLike) -> Path:
    """Where the recipe of a waveform file lies."""
    return Path(f"{waveform_file}.recipe.json")


def write_recipe(waveform_file: PathLike, recipe: Recipe) -> None:
    """Save `recipe` beside the file that was made from it, with that file's hash."""
    stated = pydantic.TypeAdapter(Recipe).dump_python(recipe, mode="json", exclude_none=True)
    stated["sha256"] = _sha256(waveform_file)
    write_text(recipe_path(waveform_file), json.dumps(stated, indent=2) + "\n")


def read_recipe(waveform_file: PathLike) -> Recipe | None:
    """The recipe beside a waveform file, or None if it has none."""
    path = recipe_path(waveform_file)
    try:
        return pydantic.TypeAdapter(Recipe).validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, pydantic.ValidationError) as error:
        raise UnbendError(
            f"{path} is no readable waveform recipe. Delete it, or generate the waveform again."
        ) from error


def recipe_of(waveform_file: PathLike, read: Callable[[], Samples]) -> Recipe | None:
    """The recipe beside a file, if the file holds what it makes. `read` gives the file's samples.

    The hash vouches for an exact copy. Without it, the waveform is made again and compared.
    """
    try:
        if (recipe := read_recipe(waveform_file)) is None:
            return None
        stated = json.loads(recipe_path(waveform_file).read_bytes())
        if stated.get("sha256") == _sha256(waveform_file):
            return recipe
        made, found = recipe.make().samples, read().astype(complex)
    except (UnbendError, ValueError, OverflowError, OSError):
        return None
    # Rounding to 8 bits or another crest-factor reduction leaves more, and another seed far less.
    least = 0.9 * np.linalg.norm(made) * np.linalg.norm(found)
    return recipe if made.size == found.size and abs(np.vdot(made, found)) > least else None


def _sha256(file: PathLike) -> str:
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
