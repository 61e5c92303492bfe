"""Rohde & Schwarz's formats."""
