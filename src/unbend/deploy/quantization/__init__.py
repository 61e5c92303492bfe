"""Fitting a model into words of a given length."""
