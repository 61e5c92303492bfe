"""The model file: versioned JSON, checked in full when it is read."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from unbend.captures import Receiver
from unbend.captures.blind.signature import Signature
from unbend.errors import UnbendError
from unbend.files import PathLike, write_text
from unbend.models.cfr import Cfr
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.models.network import Equation, Network
from unbend.models.scaling import Scaling
from unbend.models.structure import FAMILIES
from unbend.models.wiring import PLAIN, Wiring
from unbend.options import Role
from unbend.signals import Channel

VERSION = 2
_SINCE_VERSION_2: dict[tuple[str, ...], object] = {
    ("structure", "signed"): False,
    ("channel", "centre"): 0.0,
    ("channel", "layout"): [],
    ("cfr",): None,
    ("blind",): None,
    ("wiring",): None,
}
"""The path of each optional field, and the value for which it is left out of the file.

A model that leaves all of them out is saved as version 1, which older releases read too.
"""
MAX_BYTES = 8 << 20
_PARTS: tuple[Any, ...] = (Scaling, Conditions)

# Within these bounds no step of a model leaves float32's range.
_Scale = Annotated[float, Field(ge=1e-20, le=1e20)]
_Value = Annotated[float, Field(ge=-1e9, le=1e9)]
_Pair = tuple[
    Annotated[float, Field(ge=-1e20, le=1e20)], Annotated[float, Field(ge=-1e20, le=1e20)]
]


class _Strict(pydantic.BaseModel, extra="forbid", strict=True, allow_inf_nan=False):
    pass


class _Header(pydantic.BaseModel):
    format: Literal["unbend-model"]
    version: int


class _Receiver(_Strict):
    mirrored: bool
    dc: _Pair
    image: _Pair
    gain: _Pair


class _File(_Strict):
    format: Literal["unbend-model"]
    version: Literal[1, 2]
    family: str
    structure: dict[str, Any]
    role: Role
    is_complex: bool
    sample_rate: _Scale | None
    channel: Channel | None
    input_limit: _Scale
    input_rms: _Scale
    output_scale: _Scale
    peak: _Scale | None
    gain: _Scale | None
    receiver: _Receiver | None
    blind: Signature | None = None
    modulator: bool
    cfr: Cfr | None = None
    wiring: Wiring | None = None
    parameters: int
    coefficients: dict[str, _Value]
    input_spectrum_db: Annotated[
        tuple[Annotated[float, Field(ge=-300, le=0)], ...], Field(min_length=1, max_length=4096)
    ]


def save(model: Model, path: PathLike) -> None:
    """Write `model` to `path`, whole or not at all."""
    content = {
        "format": "unbend-model",
        "version": VERSION,
        "family": model.structure.family,
        "parameters": len(model.coefficients),
        "structure": model.structure,
        "is_complex": model.is_complex,
        "modulator": model.network.equation.corrects_iq,
        "receiver": None,
        "cfr": model.cfr,
        "blind": model.blind,
        "wiring": None if model.wiring == PLAIN else model.wiring,
        **vars(model.scaling),
        **vars(model.conditions),
        "coefficients": dict(model.coefficients),
    }
    if model.receiver is not None:
        numbers = {name: complex(getattr(model.receiver, name)) for name in ("dc", "image", "gain")}
        pairs = {name: (number.real, number.imag) for name, number in numbers.items()}
        content["receiver"] = {"mirrored": bool(model.receiver.mirrored), **pairs}
    ordered = {name: content[name] for name in _File.model_fields}
    plain = json.loads(json.dumps(ordered, default=_plain))
    write_text(path, json.dumps(_in_oldest_version(plain), indent=1) + "\n")


def _in_oldest_version(content: dict[str, Any]) -> dict[str, Any]:
    """`content` without the optional fields that it does not use."""
    version = 1
    for (*parents, name), unused in _SINCE_VERSION_2.items():
        holder = content
        for parent in parents:
            holder = holder.get(parent) or {}
        if holder.get(name, unused) == unused:
            holder.pop(name, None)
        else:
            version = 2
    return content | {"version": version}


def _plain(value: Any) -> Any:
    """A dataclass or a NumPy number, as JSON takes it."""
    return value.item() if hasattr(value, "item") else dataclasses.asdict(value)


def load(path: PathLike) -> Model:
    """Read a model file."""
    try:
        with Path(path).open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UnbendError(f"It is larger than the limit of {MAX_BYTES >> 20} MiB.")
        return _model(text.decode("utf-8-sig"))
    except OSError as error:
        raise UnbendError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}."
    except (UnbendError, UnicodeError) as error:
        cause = str(error)
    raise UnbendError(
        f"{path} is not a usable model file. {cause[:400]} Use a model.json that Unbend wrote."
    )


def _model(text: str) -> Model:
    version = _Header.model_validate_json(text).version
    if version > VERSION:
        raise UnbendError(
            f"Its version is {version}, and this Unbend reads up to {VERSION}: upgrade."
        )
    file = _File.model_validate_json(text)
    if file.family not in FAMILIES:
        raise UnbendError(f"Its family {file.family!r} is none of {', '.join(FAMILIES)}.")
    family = FAMILIES[file.family]
    if set(file.structure) - {field.name for field in dataclasses.fields(family)}:
        raise UnbendError(f"Its structure has sizes that {family.__name__} does not take.")
    if (file.role == "predistorter") != (file.peak is not None):
        raise UnbendError("A predistorter has a peak, and no other model does.")
    if file.cfr and file.role != "predistorter":
        raise UnbendError("Only a predistorter has crest-factor reduction.")
    if file.blind and (file.role != "equalizer" or file.receiver is None):
        raise UnbendError("Only an equalizer with a receiver has a blind one.")
    wiring = file.wiring or PLAIN
    if (wiring != PLAIN and file.receiver) or (wiring.kind and not file.is_complex):
        raise UnbendError("Ports are for complex samples, and an equalizer has no ports or states.")
    receiver = None
    if file.receiver is not None:
        pairs = (file.receiver.dc, file.receiver.image, file.receiver.gain)
        dc, image, gain = (complex(*pair) if file.is_complex else pair[0] for pair in pairs)
        if abs(gain) < 1e-20:
            raise UnbendError("Its receiver's gain is zero.")
        receiver = Receiver(mirrored=file.receiver.mirrored, dc=dc, image=image, gain=gain)
    structure = pydantic.TypeAdapter(family).validate_python(file.structure)
    equation = Equation.in_role(structure, file.role, file.is_complex, file.modulator, wiring)
    if unknown := set(file.coefficients) - set(equation.starts()):
        raise UnbendError(f"Its structure has no coefficient {min(unknown)!r}.")
    if len(file.coefficients) != file.parameters:
        raise UnbendError(f"It holds {len(file.coefficients)} of {file.parameters} coefficients.")
    scaling, conditions = (
        part(**{field.name: getattr(file, field.name) for field in dataclasses.fields(part)})
        for part in _PARTS
    )
    return Model(
        Network(equation, file.coefficients), scaling, conditions, receiver, file.cfr, file.blind
    )
