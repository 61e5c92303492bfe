"""Strict stand-ins for SCPI instruments on this computer's loopback, around a virtual amplifier."""

from unbend.instruments.virtual.bench import VirtualBench

__all__ = ["VirtualBench"]
