"""Model families, the fitted model and its file. Importing a family here registers it."""

from unbend.models import agmpnn, ann, aompm, cascade, filters, gmp, mpm, rvftdnn, spline

__all__ = ["agmpnn", "ann", "aompm", "cascade", "filters", "gmp", "mpm", "rvftdnn", "spline"]
