"""Finding the coefficients of a given equation."""
