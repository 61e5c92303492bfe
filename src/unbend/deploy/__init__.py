"""From a fitted model to fixed point, C, Verilog and coefficient tables."""

from unbend.deploy.exporting import Exported, export
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.quantization.quantizing import quantize
from unbend.deploy.quantization.word_length import Precision, shortest, word_lengths

__all__ = ["Exported", "FixedModel", "Precision", "export", "quantize", "shortest", "word_lengths"]
