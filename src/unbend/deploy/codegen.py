"""What generated C and Verilog share: templates, safe comments and golden vectors."""

import re
from functools import cache

import jinja2
import numpy as np

from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.errors import UnbendError
from unbend.graph.fixed.tables import Words
from unbend.graph.ports import Ports, lanes, to_lanes
from unbend.signals import Samples


def check_name(name: str) -> str:
    """`name`, if it can begin an identifier in C and in Verilog, and a file name in make."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise UnbendError(
            f"{name!r} cannot name generated code. Use a letter, then up to 39 letters, digits "
            "or underscores."
        )
    return name


def comment(text: object) -> str:
    """`text` without any character that could end a comment, or a line, in C or Verilog."""
    return re.sub(r"[^-A-Za-z0-9 _.,:=()\[\]<>|^*+']", "_", str(text))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unbend.deploy"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["comment"] = comment
    return environment


def render(template: str, fixed: FixedModel, **values: object) -> str:
    """A template, filled in for `fixed`."""
    page = _environment().get_template(f"{template}.jinja")
    ins, outs = map(lane_names, (fixed.model.program.given, fixed.model.program.outputs))
    return page.render(fixed=fixed, name=fixed.design.name, ins=ins, outs=outs, **values)


def lane_names(ports: Ports) -> list[str]:
    return [f"{'IQ'[part]} of " * ports[n].is_complex + ports[n].name for n, part in lanes(ports)]


def lane_bits(fixed: FixedModel) -> int:
    """I and Q each travel in whole bytes."""
    return -(fixed.bits // -8) * 8


def address_bits(fixed: FixedModel) -> int:
    return max((len(fixed.words) - 1).bit_length(), 1)


def golden_words(fixed: FixedModel, x: Samples) -> tuple[Words, Words]:
    """Input words for `x`, over-range ones up to the ends of their lanes, and the output words."""
    end = 2 ** (lane_bits(fixed) - 1)
    counts = to_lanes(x, fixed.model.program.given) / fixed.input_lsb
    words = np.clip(np.rint(counts), -end, end - 1).astype(np.int64)
    return words, fixed.run(words)


def rows(table: Samples, form: str) -> str:
    """A line of text for each row."""
    line = " ".join([form] * table.shape[1]) + "\n"
    return (line * len(table)) % tuple(table.ravel().tolist())
