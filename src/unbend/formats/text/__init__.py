"""Signals in text tables."""
