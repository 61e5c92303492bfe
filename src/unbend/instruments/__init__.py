"""Signal generators, analysers and radios as a plant. No driver here has met hardware yet."""

from unbend.instruments.interfaces import Analyzer, Generator, Level, Setup
from unbend.instruments.session import Session, connect

__all__ = ["Analyzer", "Generator", "Level", "Session", "Setup", "connect"]
