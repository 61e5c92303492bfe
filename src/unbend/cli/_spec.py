"""What `fit` and `loop` make of the flags for a spec, and of a waveform's recipe."""

from dataclasses import replace
from typing import Any, TypeVar

from unbend import formats
from unbend.measure import Spec, evm_percent
from unbend.options import Options, SpecOptions
from unbend.signals import Samples
from unbend.waveforms.recipe import recipe_of

AnyOptions = TypeVar("AnyOptions", bound=Options)


def spec_from(flags: SpecOptions) -> Spec | None:
    if flags == SpecOptions():
        return None
    given: dict[str, Any] = {
        "aclr_db": flags.max_aclr,
        "evm_percent": flags.max_evm,
        "mask": None if flags.mask is None else formats.read_mask(flags.mask),
        "margin_db": flags.margin_db,
    }
    named = {} if flags.spec is None else vars(Spec.named(flags.spec))
    return Spec(**named | {name: value for name, value in given.items() if value is not None})


def with_input_evm(options: AnyOptions, path: str, samples: Samples) -> AnyOptions:
    """The options, with the EVM of the crest-factor reduction that `generate` gave the input."""
    recipe = recipe_of(formats.locate(path)[0], lambda: samples)
    if options.input_evm_percent is not None or recipe is None or recipe.papr_db is None:
        return options
    plain = recipe.moved(recipe.baseband())
    evm = evm_percent(samples, plain.samples, plain.sample_rate, plain.channel)
    return replace(options, input_evm_percent=evm or None)
