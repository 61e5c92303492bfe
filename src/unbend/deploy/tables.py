"""Named coefficients and look-up tables, as CSV and for MATLAB."""

import csv
import dataclasses
import io
from typing import Any

import numpy as np

from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.models.model import Model
from unbend.models.polynomial import Monomial, Polynomial
from unbend.models.wiring import PLAIN

Columns = dict[str, list[Any]]


def csv_files(fixed: FixedModel, entries: int) -> dict[str, str]:
    settings = _settings(fixed)
    values = [" ".join(map(str, v)) if isinstance(v, tuple) else v for v in settings.values()]
    tables = {"settings": {"name": [*settings], "value": values}, **_tables(fixed)}
    if lookup := _lookup(fixed.model, entries):
        gains, magnitudes = lookup.pop("gain"), lookup.pop("magnitude")
        tables["lookup"] = {
            **{name: np.repeat(column, entries).tolist() for name, column in lookup.items()},
            "magnitude": magnitudes * len(gains),
            **_parts(np.ravel(gains).tolist()),
        }
    return {f"{name}.csv": _csv(columns) for name, columns in tables.items()}


def mat_file(fixed: FixedModel, entries: int) -> bytes:
    from scipy.io import savemat

    def matlab(value: Any) -> Any:
        array = np.asarray(value)
        if array.dtype.kind == "U":
            return np.array(value, object) if array.ndim else value
        return array.astype(np.result_type(array, float))  # MATLAB's integers make sums saturate

    structs = {"settings": _settings(fixed), **_tables(fixed, split=False)}
    if lookup := _lookup(fixed.model, entries):
        structs["lookup"] = lookup
    content = {name: {k: matlab(v) for k, v in fields.items()} for name, fields in structs.items()}
    savemat(buffer := io.BytesIO(), content, oned_as="column")
    return buffer.getvalue()


def _csv(columns: Columns) -> str:
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return buffer.getvalue()


def _parts(values: list[complex]) -> Columns:
    return {"real": [v.real for v in values], "imag": [v.imag for v in values]}


def _settings(fixed: FixedModel) -> dict[str, Any]:
    model = fixed.model
    settings = {"family": model.structure.family, **dataclasses.asdict(model.structure)}
    settings |= {name: getattr(model, name) for name in ("role", "is_complex", "sample_rate")}
    settings |= {**vars(model.scaling), "gain": model.gain}
    settings |= {"bits": fixed.bits, "input_lsb": fixed.input_lsb, "output_lsb": fixed.output_lsb}
    if model.cfr:
        real, imag = zip(*model.cfr.pulse, strict=True)
        settings |= {"cfr_threshold": model.cfr.threshold, "cfr_steps": model.cfr.steps}
        settings |= {"cfr_pulse_real": real, "cfr_pulse_imag": imag}
    if states := model.wiring.states:
        settings["state_attacks"], settings["state_releases"] = zip(*states, strict=True)
    if model.wiring.kind:
        settings |= {"ports": model.wiring.kind, "port_levels": model.wiring.levels}
    numbers = {}
    if model.receiver:
        settings["receiver_mirrored"] = model.receiver.mirrored
        numbers = {f"receiver_{n}": getattr(model.receiver, n) for n in ("dc", "image", "gain")}
    if isinstance(model.structure, Polynomial):
        offset = 0 if model.network.equation.silent else _learned(model).get("constant", 0)
        numbers["offset"] = offset * model.scaling.output_scale
    for name, number in numbers.items():
        settings |= {f"{name}_real": float(number.real), f"{name}_imag": float(number.imag)}
    return {name: value for name, value in settings.items() if value is not None}


def _learned(model: Model) -> dict[str, complex]:
    """The coefficients, with the two parts of a complex one joined."""
    joined: dict[str, complex] = {}
    for name, value in model.coefficients.items():
        whole = name[:-3] if name.endswith((".re", ".im")) else name
        joined[whole] = joined.get(whole, 0j) + value * (1j if name.endswith(".im") else 1)
    return joined


def _tables(fixed: FixedModel, split: bool = True) -> dict[str, Columns]:
    def values(numbers: list[complex]) -> Columns:
        return _parts(numbers) if split else {"value": numbers}

    learned, structure = _learned(fixed.model), fixed.model.structure
    tables = {
        "coefficients": {"name": [*learned], **values([*learned.values()])},
        "words": {
            "address": [*range(len(fixed.words))],
            "name": fixed.names,
            "word": [*fixed.words],
            "exponent": [fixed.integer.stages[i].exponent for i in fixed.integer.coefficients],
        },
    }
    if isinstance(structure, Polynomial) and fixed.model.wiring == PLAIN:
        terms = [term for term in structure.monomials() if term.name in learned]
        tables["terms"] = {
            **{field: [getattr(term, field) + 0 for term in terms] for field in _fields(terms)},
            **values([learned[term.name] for term in terms]),
        }
    return tables


def _fields(terms: list[Monomial]) -> list[str]:
    """The columns that describe terms. Those that few models need are left out if all zero."""
    used = {name for name in ("knot", "signed") if any(getattr(term, name) for term in terms)}
    return [name for name in Monomial._fields if name in used or name not in ("knot", "signed")]


def _lookup(model: Model, entries: int) -> Columns:
    """The gain of each x[n - lag] against |x[n - envelope_lag]|, in the capture's units."""
    if not isinstance(model.structure, Polynomial) or model.wiring != PLAIN:
        return {}
    learned, envelope = _learned(model), np.linspace(0, 1, entries)
    gains: dict[tuple[int, int, bool, bool], Any] = {}
    for term in model.structure.monomials():
        if term.name in learned:
            key = (term.lag, term.envelope_lag, term.conjugate, term.signed)
            shape = np.maximum(envelope - term.knot, 0) ** term.power
            gains[key] = gains.get(key, 0) + learned[term.name] * shape
    return {
        **{
            name: [int(key[i]) for key in gains]
            for i, name in enumerate(("lag", "envelope_lag", "conjugate", "signed"))
            if name != "signed" or any(key[i] for key in gains)
        },
        "magnitude": (envelope * model.scaling.input_limit).tolist(),
        "gain": [
            gain * model.scaling.output_scale / model.scaling.input_limit for gain in gains.values()
        ],
    }
