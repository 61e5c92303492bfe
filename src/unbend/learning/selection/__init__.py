"""Choosing the family, the lags and the coefficients that are worth keeping."""
